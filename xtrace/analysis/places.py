"""Cores and captures as people know them: by rank and host."""

from __future__ import annotations

from collections.abc import Sequence

from xtrace.base.wording import numbered, some
from xtrace.store.merge.model import Core, Merged

_CPU_IDS_OF_A_RANK = 2048


def rank_of(merged: Merged, capture: int) -> int | None:
    manifest = merged.captures[capture].manifest
    return manifest.rank if manifest else None


def process_name(merged: Merged, capture: int) -> str:
    """`rank 1 on worker-0`, as far as that tells it from the others. Empty if it is the only one."""
    if len(merged.captures) < 2:
        return ""
    rank, host = rank_of(merged, capture), merged.captures[capture].hostname
    hosts = [each.hostname for each in merged.captures]
    if rank is not None:
        return f"rank {rank}" if len(set(hosts)) == 1 else f"rank {rank} on {host}"
    return f"host {host}" if hosts.count(host) == 1 else f"process {capture} on {host}"


def cores_name(merged: Merged, cores: Sequence[Core]) -> str:
    """`core 5`, `rank 1`, or `core 13 of host worker-1`."""
    names = []
    for capture in dict.fromkeys(core.capture for core in cores):
        own, process = [c for c in cores if c.capture == capture], process_name(merged, capture)
        if process and len(own) == sum(c.capture == capture and c.computed for c in merged.cores):
            names.append(process)
        elif process and own[0].summary.device.kind == "cpu":
            ids = (c.id % _CPU_IDS_OF_A_RANK for c in own)
            names.append(f"{numbered('device', ids)} of {process}")
        else:
            names.append(
                " of ".join(filter(None, (numbered("core", (c.id for c in own)), process)))
            )
    return some(names, 3)
