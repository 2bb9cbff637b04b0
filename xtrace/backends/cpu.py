"""The CPU client, whose ops are host events. A thread is not a device: `device_ordinal` is."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from xtrace import intervals
from xtrace.arrays import MISSING, Flags, distinct, flags, group_rows
from xtrace.backends.launches import find_launches
from xtrace.backends.model import Device, Timeline
from xtrace.backends.ops import OpCatalog, link_pairs
from xtrace.intervals import Spans
from xtrace.notes import Note
from xtrace.readers.model import Events, Line, Plane

_NUMBERS = ("program_id", "run_id", "device_ordinal", "correlation_id")
_TEXTS = ("hlo_op", "hlo_module")
_SELF_TIME = "<self>"
_END_MARKER = "end: "
_LATE_SHARE = 0.01


def holds_ops(plane: Plane, has_device_planes: bool) -> bool:
    """GPU runtimes put `hlo_op` on their launch events too, but write no end markers."""
    labels = plane.labels(np.arange(plane.kind_count))
    if any(label.startswith(_END_MARKER) for label in labels):
        return True
    return not has_device_planes and not any("GpuExecutable" in label for label in labels)


def read(
    plane: Plane,
    catalog: OpCatalog,
    each: Callable[
        [Callable[[Line], tuple[Events, int]], list[Line]], Iterable[tuple[Events, int]]
    ],
) -> tuple[list[Timeline], Flags]:
    """The timelines, and which kinds are ops. `each` maps over lines, in parallel if it likes."""
    labels = plane.labels(np.arange(plane.kind_count))
    is_marker = flags(label.startswith(_END_MARKER) for label in labels)
    keep = flags(not label.startswith(("$", "ThreadpoolListener::")) for label in labels)
    threads = list(each(lambda line: _thread(plane, line, keep, is_marker), plane.lines))
    events = Events.join([events for events, _ in threads])
    late_markers = sum(late for _, late in threads)
    del threads
    is_op = np.zeros(plane.kind_count, bool)
    is_op[events.kind] = True
    timelines = [
        _timeline(plane, events.take(rows), catalog)
        for rows in group_rows(events.stat("device_ordinal"))
    ]
    if late_markers > _LATE_SHARE * len(events) > 0:
        timelines[0].notes.append(
            Note(
                "async-cpu-ops",
                "Some CPU ops went on in other threads after their event ended, so their times are "
                "too low. Times are exact for one device on one core (`taskset -c 0`).",
                "some CPU ops ran for longer than their events show",
            )
        )
    return timelines, is_op


def _thread(plane: Plane, line: Line, keep: Flags, is_marker: Flags) -> tuple[Events, int]:
    """The ops of one thread, nested there, and the number of ops that ended outside their event."""
    events = plane.events(line, _NUMBERS, _TEXTS, keep)
    markers = events.start[is_marker[events.kind]]
    is_op = (events.stat("hlo_op") != MISSING) & (events.stat("correlation_id") == MISSING)
    ops = events.take(np.flatnonzero(is_op & ~is_marker[events.kind]))
    ops = ops.take(intervals.time_order(ops.start, ops.duration))
    ops.stats[_SELF_TIME] = intervals.self_times(ops.start, ops.duration)
    spans = Spans(ops.start, np.maximum.accumulate(ops.start + ops.duration))
    return ops, int((spans.holding(markers) < 0).sum())


def _timeline(plane: Plane, events: Events, catalog: OpCatalog) -> Timeline:
    events = events.take(intervals.time_order(events.start, events.duration))
    ordinal = int(events.stat("device_ordinal")[0])
    if ordinal == MISSING:
        timeline = Timeline(Device("cpu", plane.name, model="CPU"))
    else:
        timeline = Timeline(
            Device("cpu", f"{plane.name} device {ordinal}", ordinal, ordinal, "CPU")
        )
    identity = [events.stat(stat) for stat in ("program_id", "hlo_module", "hlo_op")]
    timeline.op, first = distinct(*identity)
    ops = [
        catalog.from_hlo(None if key == MISSING else key, plane.string(program), plane.string(op))
        for key, program, op in zip(*(column[first].tolist() for column in identity), strict=True)
    ]
    timeline.ops = link_pairs(ops)
    timeline.start, timeline.self_time = events.start, events.stat(_SELF_TIME)
    timeline.span = timeline.duration = events.duration
    copies = {key: len(ids) for key, ids in catalog.assigned_devices.items() if ordinal == MISSING}
    timeline.launches = find_launches(
        timeline, timeline.op, events.stat("run_id"), "run_id", copies
    )
    return timeline
