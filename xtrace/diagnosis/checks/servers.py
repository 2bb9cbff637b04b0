"""What to say of missing cores in a run that `capture` took: which servers, and which ports."""

from __future__ import annotations

from collections import Counter, defaultdict

from xtrace.analysis.census import Census
from xtrace.base.wording import count, ranges, some
from xtrace.inputs.manifest import FIRST_PORT, Failure, Request
from xtrace.store.merge.model import Merged

_MOST_CORES_PER_HOST = 8
_LEAST_CORES_OF_A_TPU_HOST = 4
_MOST_NAMED = 16
_NO_FILE = Failure(
    "its file is not here", "Copy every server's files into the folder, or capture again."
)


def request_of(merged: Merged) -> Request | None:
    return next((m.request for c in merged.captures if (m := c.manifest) and m.request), None)


def absent_servers(request: Request, tally: Census) -> Failure:
    """All of them, as one cause and one remedy."""
    alike = defaultdict(list)
    for rank, address in enumerate(request.servers):
        if rank in tally.absent_ranks:
            alike[request.failures.get(address, _NO_FILE)].append(address)
    causes = (
        f"There is no capture from {some(addresses, _MOST_NAMED)}: {failure.cause}."
        for failure, addresses in alike.items()
    )
    return Failure(" ".join(causes), " ".join({failure.remedy: None for failure in alike}))


def left_out(merged: Merged, request: Request, tally: Census) -> str:
    """A guess, from processes of equal size on consecutive ports. Empty if all were asked."""
    sizes = Counter(core.capture for core in merged.cores if core.computed)
    each = max(sizes.values(), default=1)
    processes = -(-(tally.expected or 0) // each)
    if processes <= len(request.servers):
        return ""
    asked = defaultdict(set)
    for address in request.servers:
        host, _, port = address.rpartition(":")
        asked[host].add(int(port))
    per_host = min(-(-processes // len(asked)), _most_per_host(merged, each))
    first = _first_port(merged, request, each, per_host, len(asked))
    guesses = defaultdict(list)
    unasked = processes - len(request.servers)
    for host, ports in asked.items():
        others = sorted(set(range(first, first + per_host)) - ports)
        if others := others[: max(min(per_host - len(ports), unasked), 0)]:
            guesses[ranges(others, None)].append(host)
            unasked -= len(others)
    places = [
        f"{hosts[0]}:{ports}" if len(hosts) == 1 else f"{ports} on each of {some(hosts)}"
        for ports, hosts in guesses.items()
    ]
    if unasked:
        places.append(f"{count(unasked, 'process', 'processes')} on other hosts")
    return (
        f"Probably left out: {' and '.join(places)}. Each process needs a server of its own, from "
        "xtrace.start_server(). Capture again with the addresses of all of them."
    )


def _most_per_host(merged: Merged, cores_each: int) -> int:
    if merged.cores[0].summary.device.kind == "tpu" and cores_each >= _LEAST_CORES_OF_A_TPU_HOST:
        return 1  # a process has either one chip or all of its host's
    return max(_MOST_CORES_PER_HOST // cores_each, 1)


def _first_port(merged: Merged, request: Request, each: int, per_host: int, hosts: int) -> int:
    ports = [int(address.rpartition(":")[2]) for address in request.servers]
    if FIRST_PORT <= min(ports) < FIRST_PORT + per_host:
        return FIRST_PORT
    core = merged.cores[0]
    manifest = merged.captures[core.capture].manifest
    if merged.has_global_ids and hosts == 1 and manifest and manifest.request == request:
        # Ports usually follow the order of the cores.
        return min(ports[manifest.rank] - core.id // each % per_host, *ports)
    return min(ports)
