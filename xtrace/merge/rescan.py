"""Goes back to the files for what the reduction did not keep: single events."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from xtrace import readers
from xtrace.backends import CaptureScan
from xtrace.backends.host import Host
from xtrace.backends.model import Timeline
from xtrace.backends.ops import WHOLE_PROGRAMS
from xtrace.errors import UnreadableError, XtraceError
from xtrace.merge.model import Core, Merged
from xtrace.readers.messages import BrokenBytes

Result = TypeVar("Result")


def map_timelines(
    merged: Merged, cores: Sequence[Core], use: Callable[[Core, Timeline], Result]
) -> list[Result]:
    """Call `use` on each core's events, with one capture open at a time."""
    kept = {
        c: merged.timelines[c.id] for c in cores if c.id in merged.timelines and not c.is_sparse
    }
    results = {core: use(core, timeline) for core, timeline in kept.items()}
    waiting: dict[int, list[Core]] = defaultdict(list)
    for core in cores:
        if core not in results:
            waiting[core.capture].append(core)
    for capture in sorted(waiting):
        results.update(_rescan(merged, capture, waiting[capture], use))
    return [results[core] for core in cores]


def host_of(merged: Merged, capture: int) -> Host:
    return merged.hosts[capture] if capture in merged.hosts else _open(merged, capture).host


def _rescan(
    merged: Merged, capture: int, cores: list[Core], use: Callable[[Core, Timeline], Result]
) -> dict[Core, Result]:
    by_device = {core.summary.device: core for core in cores}

    def visit(timeline: Timeline) -> dict[Core, Result]:
        core = by_device.get(timeline.device)
        untimed = 0 if timeline.untimed is None else timeline.untimed.executions.sum()
        sizes = len(timeline.ops), len(timeline.start) + untimed
        if core is None or sizes != (len(core.op_rows), core.summary.event_count):
            return {}
        if merged.keeps_events and not core.is_sparse:
            merged.timelines[core.id] = timeline
        return {core: use(core, timeline)}

    found = _open(merged, capture).run(visit, {device.label for device in by_device})
    results = {core: result for part in found for core, result in part.items()}
    if len(results) < len(cores):
        raise _changed(merged, capture)
    return results


def _open(merged: Merged, capture: int) -> CaptureScan:
    summary = merged.captures[capture]
    if summary.blob.has_changed():
        raise _changed(merged, capture)
    try:
        parsed, content = readers.read(summary.blob)
        if content.digest() != summary.digest:
            raise _changed(merged, capture)
        names = merged.names if merged.by_op else WHOLE_PROGRAMS
        scan = CaptureScan(parsed, merged.threads, names, merged.labels)
    except (UnreadableError, BrokenBytes) as error:
        raise _changed(merged, capture) from error
    if merged.keeps_events:
        merged.hosts[capture] = scan.host
    return scan


def _changed(merged: Merged, capture: int) -> XtraceError:
    name = merged.captures[capture].blob.name
    return XtraceError(f"{name}: the file has changed or gone since it was loaded. Load it again.")
