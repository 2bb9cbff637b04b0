"""Times each execution of an op that waits, for other cores or the host, and what hid it."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter

import numpy as np

from xtrace.base.arrays import Ints, flags, group_rows, ints, rows_where
from xtrace.base.intervals import Spans
from xtrace.store.backends.model import Op, Timeline
from xtrace.store.reduce.idle import HostWaits
from xtrace.store.reduce.model import Arrivals, Steps


def find_arrivals(timeline: Timeline, steps: Steps) -> Arrivals:
    events = rows_where(timeline.op, flags(map(attrgetter("collective"), timeline.ops)))
    alone, exposed = _unhidden(timeline, events, _is_work)
    step = steps.of_events(events).astype(np.int32)
    time = alone if timeline.serial_window is not None else timeline.self_time[events]
    start, in_flight = timeline.start[events], _in_flight(timeline, events)
    return Arrivals(timeline.op[events], step, start, time, alone, exposed, in_flight)


def find_host_waits(timeline: Timeline) -> HostWaits:
    waits = flags(map(attrgetter("waits_for_host"), timeline.ops))
    events = rows_where(timeline.op, waits) if waits.any() else ints()
    _, time = _unhidden(timeline, events, lambda op: not (op.waits_for_host or op.is_control_flow))
    return HostWaits(events, timeline.start[events], time)


def _is_work(op: Op) -> bool:
    return not (op.collective or op.is_copy or op.is_control_flow or op.waits_for_host)


def _unhidden(timeline: Timeline, events: Ints, hides: Callable[[Op], bool]) -> tuple[Ints, Ints]:
    """Each event's time with no hiding op beside it, and the part that no earlier event covers."""
    time = timeline.self_time[events]
    if timeline.serial_window is not None or not len(events):
        return time, time
    is_hiding = flags(map(hides, timeline.ops))[timeline.op]
    start = timeline.start[is_hiding]
    hiding = Spans(start, start + timeline.span[is_hiding]).union()
    start = timeline.start[events]
    end = start + timeline.span[events]
    alone = np.minimum(time, end - start - hiding.overlap(start, end))
    start = np.clip(np.append(start[0], np.maximum.accumulate(end)[:-1]), start, end)
    return alone, end - start - hiding.overlap(start, end)


def _in_flight(timeline: Timeline, events: Ints) -> Ints:
    in_flight = np.zeros(len(events), np.int64)
    if not any(
        timeline.ops[op].start_op for op in np.flatnonzero(np.bincount(timeline.op[events]))
    ):
        return in_flight
    executions = {}
    for rows in group_rows(timeline.op[events]):
        op = timeline.ops[timeline.op[events[rows[0]]]]
        executions[op.program, op.op] = (op, rows)
    begin = timeline.start[events]
    for done, done_rows in executions.values():
        if (done.program, done.start_op) in executions:
            start_rows = executions[done.program, done.start_op][1]
            before = np.searchsorted(start_rows, done_rows) - 1
            start_rows, done_rows = start_rows[before[before >= 0]], done_rows[before >= 0]
            start_end = begin[start_rows] + timeline.span[events[start_rows]]
            in_flight[start_rows] = np.maximum(begin[done_rows] - start_end, 0)
    return in_flight
