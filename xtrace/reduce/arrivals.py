"""Times each execution of a collective: how long it took, and how much of that compute hid."""

from __future__ import annotations

from operator import attrgetter

import numpy as np

from xtrace.arrays import Ints, flags, group_rows, rows_where
from xtrace.backends.model import Timeline
from xtrace.intervals import Spans
from xtrace.reduce.model import Arrivals, Steps


def find_arrivals(timeline: Timeline, steps: Steps) -> tuple[Arrivals, Ints]:
    """The arrivals, and for each the exposed time that no earlier one covers."""
    is_collective = flags(map(attrgetter("collective"), timeline.ops))
    events = rows_where(timeline.op, is_collective)
    time = timeline.self_time[events]
    exposed = first_exposed = time
    if timeline.serial_window is None and len(events):
        is_compute = flags(
            not (op.collective or op.is_copy or op.is_control_flow) for op in timeline.ops
        )[timeline.op]
        start, end = timeline.start[is_compute], (timeline.start + timeline.span)[is_compute]
        compute = Spans(start, end).union()
        start = timeline.start[events]
        end = start + timeline.span[events]
        exposed = np.minimum(time, end - start - compute.overlap(start, end))
        start = np.clip(np.append(start[0], np.maximum.accumulate(end)[:-1]), start, end)
        first_exposed = end - start - compute.overlap(start, end)
    step = steps.of_events(events).astype(np.int32)
    return Arrivals(
        timeline.op[events], step, time, exposed, _in_flight(timeline, events)
    ), first_exposed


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
