"""Goes back to the files for what the reduction did not keep: single events."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from xtrace import readers
from xtrace.backends import CaptureScan
from xtrace.backends.host import Host
from xtrace.backends.model import Timeline
from xtrace.errors import UnreadableError, XtraceError
from xtrace.merge.model import Core, Merged
from xtrace.readers.messages import BrokenBytes
from xtrace.reduce.model import COUNT

Result = TypeVar("Result")


def map_timelines(
    merged: Merged, cores: Sequence[Core], use: Callable[[Core, Timeline], Result]
) -> list[Result]:
    """Call `use` on each core's events, with one capture open at a time."""
    results = {c.id: use(c, merged.timelines[c.id]) for c in cores if c.id in merged.timelines}
    for capture in sorted({core.capture for core in cores if core.id not in results}):
        waiting = [core for core in cores if core.capture == capture and core.id not in results]
        results.update(_rescan(merged, capture, waiting, use))
    return [results[core.id] for core in cores]


def host_of(merged: Merged, capture: int) -> Host:
    return merged.hosts[capture] if capture in merged.hosts else _open(merged, capture).host


def _rescan(
    merged: Merged, capture: int, cores: list[Core], use: Callable[[Core, Timeline], Result]
) -> dict[int, Result]:
    def visit(timeline: Timeline) -> dict[int, Result]:
        untimed = 0 if timeline.untimed is None else timeline.untimed[:, COUNT].sum()
        for core in cores:
            summary = core.summary
            is_same = (
                summary.device == timeline.device
                and len(summary.ops) == len(timeline.ops)
                and summary.op_times[:, COUNT].sum() == len(timeline.start) + untimed
            )
            if is_same:
                timeline.ops = summary.ops
                if merged.keeps_events:
                    merged.timelines[core.id] = timeline
                return {core.id: use(core, timeline)}
        return {}

    found = _open(merged, capture).run(visit, {core.summary.device.label for core in cores})
    results = {core_id: result for part in found for core_id, result in part.items()}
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
        scan = CaptureScan(parsed, merged.threads)
    except (UnreadableError, BrokenBytes) as error:
        raise _changed(merged, capture) from error
    if merged.keeps_events:
        merged.hosts[capture] = scan.host
    return scan


def _changed(merged: Merged, capture: int) -> XtraceError:
    name = merged.captures[capture].blob.name
    return XtraceError(f"{name}: the file has changed or gone since it was loaded. Load it again.")
