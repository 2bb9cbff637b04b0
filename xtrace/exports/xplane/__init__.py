"""A repaired logdir for XProf: one file per host, with names that it can split into scopes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from xtrace.exports.about import About
from xtrace.exports.xplane.host_file import HostFile
from xtrace.inputs import manifest
from xtrace.store.merge.model import Merged
from xtrace.trace import Trace, view_of

_LONGEST_FILE_NAME = 100


def write(trace: Trace, about: About, folder: Path) -> None:
    view = view_of(trace)
    merged = view.merged
    hosts = _hosts(merged)
    about.notes += _notes(merged, hosts)
    run = folder / "plugins" / "profile" / _file_name(merged.run.rpartition("/")[2], "xtrace")
    run.mkdir(parents=True)
    stems: set[str] = set()
    warnings = list(_warnings(about))
    for hostname, captures in hosts.items():
        stem = _file_name(hostname, "host")
        while stem.lower() in stems:
            stem += "_"
        stems.add(stem.lower())
        with (run / f"{stem}.xplane.pb").open("wb") as file:
            host = HostFile(view, captures, file)
            host.write_planes()
            changes = list(host.changes())
            host.write_messages([*warnings, *(f"note: {change}" for change in changes)])
        about.notes += [change for change in changes if change not in about.notes]
        # A manifest stands for one process, so merged ones would read as absent ranks.
        if len(hosts) == len(merged.captures) and (own := merged.captures[captures[0]].manifest):
            (run / (stem + manifest.SUFFIX)).write_bytes(own.to_bytes())


def _hosts(merged: Merged) -> dict[str, list[int]]:
    """The captures of each host, in the order of their cores."""
    lowest = {core.capture: core.id for core in reversed(merged.cores)}
    hosts = defaultdict(list)
    for index in sorted(range(len(merged.captures)), key=lambda i: lowest.get(i, float("inf"))):
        hosts[merged.captures[index].hostname].append(index)
    return hosts


def _file_name(name: str, default: str) -> str:
    """Names come from the capture, and must not lead out of the folder."""
    return re.sub(r"[^A-Za-z0-9_.-]", "_", name)[:_LONGEST_FILE_NAME].strip(".") or default


def _warnings(about: About) -> Iterator[str]:
    for finding in about.findings:
        yield f"{finding.severity} {finding.code}: {finding.message} {finding.remedy}"
    for note in about.notes:
        yield f"note: {note}"


def _notes(merged: Merged, hosts: dict[str, list[int]]) -> Iterator[str]:
    if len(hosts) < len(merged.captures):
        yield (
            "The processes of a host share one file, in which their devices are renumbered. "
            "Only core_details keeps the original ordinals."
        )
    if any(core.summary.device.kind == "cpu" for core in merged.cores):
        yield (
            "XProf times no CPU ops, so xtrace added a plane for each CPU core. Its name begins "
            "with /device:TPU only so that XProf reads it; XProf's peaks and rates do not apply."
        )
    if any(capture.format != "xplane" or capture.is_continuous for capture in merged.captures):
        yield (
            "This XSpace is rebuilt from JSON, a legacy trace or Riegeli records. It has every event, "
            "but of their arguments only those that xtrace reads."
        )
