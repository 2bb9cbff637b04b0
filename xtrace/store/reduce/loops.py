"""The time of each loop by turn and by place in the model, summed over its runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import Codes, Floats, Ints, ints, rows_where, weigh
from xtrace.base.intervals import Spans
from xtrace.store.backends.model import Timeline
from xtrace.store.reduce.turns import Turns, find_turns

MOST_LISTED_TURNS = 1000


class LoopTimes(NamedTuple):
    loops: tuple[str, ...]  # those around it, and last itself
    ops: Codes  # for each column, one of the core's ops with that module and phase
    time: Floats  # with a row for each turn, or one for all if they are too many
    runs: int
    turns: int  # in all runs
    fewest: int
    most: int
    before: int  # from the start of its launch to its own, in all runs


def tally_loops(ranges: Sequence[Spans], timeline: Timeline) -> list[list[LoopTimes]]:
    """For each set of event rows, the loops that run there. The sets must not overlap."""
    found: list[list[LoopTimes]] = [[] for _ in ranges]
    if every := find_turns(timeline):
        known: dict[object, int] = {}
        alike = ints(
            known.setdefault((op.program, op.module, op.phase, op.parts), row)
            for row, op in enumerate(timeline.ops)
        )
        own_ops = {(op.program, op.op): row for row, op in enumerate(timeline.ops)}
        for turns in every:
            program, loops = turns.key
            own_op = own_ops.get((program, loops[-1]))
            for at, times in _tally(timeline, turns, ranges, alike, own_op):
                found[at].append(times)
    return found


def _tally(
    timeline: Timeline, turns: Turns, ranges: Sequence[Spans], alike: Ints, own_op: int | None
) -> list[tuple[int, LoopTimes]]:
    """`alike` gives each op the first of its module and phase."""
    op, size = timeline.op[turns.events], len(timeline.ops)
    present = np.flatnonzero(np.bincount(op, minlength=size))
    ops = np.unique(alike[present if own_op is None else np.append(present, own_op)])
    opens = turns.number == 0
    run = np.cumsum(opens) - 1
    lengths, run_events = np.bincount(run), turns.events[turns.first[opens]]
    part = np.full(len(lengths), len(ranges))
    for at, (start, end) in enumerate(ranges):
        part[Spans(start, end - 1).holding(run_events) >= 0] = at
    rows = int(lengths.max()) if lengths.max() <= MOST_LISTED_TURNS else 1
    slot = (part[run] * rows + turns.number.clip(max=rows - 1)) * len(ops)
    cell = turns.of_events(slot)
    cell += np.searchsorted(ops, alike)[op]
    cells = (len(ranges) + 1) * rows * len(ops)
    times = weigh(cell, timeline.self_time[turns.events], cells).reshape(-1, rows, len(ops))
    own_events = ints() if own_op is None else rows_where(timeline.op, np.arange(size) == own_op)
    begun, launched = timeline.start[run_events], np.append([0], timeline.launches.start)
    before = begun - launched[np.searchsorted(launched[1:], begun, "right")]
    found = []
    for at in np.unique(part[part < len(ranges)]).tolist():
        own, (start, end) = lengths[part == at], ranges[at]
        time = times[at, : own.max()].copy()
        if own_op is not None:  # the loop's own time, between its ops, counts evenly for all turns
            inside = own_events[Spans(start, end - 1).holding(own_events) >= 0]
            reached = len(own) - np.searchsorted(np.sort(own), np.arange(len(time)), "right")
            between = timeline.self_time[inside].sum() * reached / reached.sum()
            time[:, np.searchsorted(ops, alike[own_op])] += between
        counts = (
            len(own),
            int(own.sum()),
            int(own.min()),
            int(own.max()),
            int(before[part == at].sum()),
        )
        found.append((at, LoopTimes(turns.key[1], ops.astype(np.int32), time, *counts)))
    return found
