"""What only single events tell: the ops on a path, and how much of a faster op was not hidden.

These functions run on the workers, on one core's events. Times are in its own clock.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace.base import intervals
from xtrace.base.arrays import Flags, Floats, Ints, flags, ranges_of, sorted_distinct
from xtrace.base.intervals import Nesting, Spans
from xtrace.store.backends.model import Timeline
from xtrace.store.reduce.core import SHORTEST_GAP_PS

BETWEEN_OPS = -1


class Pieces(NamedTuple):
    stretch: Ints  # that each is a part of
    spans: Spans
    op: Ints  # of the core's own, or BETWEEN_OPS


def ops_in(stretches: Spans, timeline: Timeline) -> Pieces:
    """Tiles each stretch with the ops that kept the core busy. One that ran beside another is hidden."""
    is_loop = flags(op.is_control_flow for op in timeline.ops)[timeline.op]
    is_collective = flags(op.collective for op in timeline.ops)[timeline.op]
    end = timeline.start + timeline.span
    is_near = (stretches.union().overlap(timeline.start, end) > 0) & (timeline.span > 0)
    cuts = sorted_distinct(np.concatenate([*stretches, timeline.start[is_near], end[is_near]]))
    op = np.full(len(cuts), BETWEEN_OPS)
    for is_layer in (is_loop, is_collective, ~is_loop & ~is_collective):
        rows = np.flatnonzero(is_near & is_layer)
        if is_layer is not is_loop and timeline.serial_window is None:
            rows = rows[intervals.outermost(end[rows])]
        holder = Nesting(timeline.start[rows], end[rows]).at(cuts)
        op[holder >= 0] = timeline.op[rows[holder[holder >= 0]]]
    is_brief = (op[1:-1] == BETWEEN_OPS) & (np.diff(cuts)[1:] < SHORTEST_GAP_PS)
    op[1:-1][is_brief] = op[:-2][is_brief]
    is_kept = np.append(True, op[1:] != op[:-1]) | np.isin(cuts, np.concatenate(stretches))
    cuts, op = cuts[is_kept], op[is_kept]
    first, last = (np.searchsorted(cuts, times) for times in stretches)
    rows = ranges_of(first, last)
    stretch = np.repeat(np.arange(len(first)), last - first)
    return Pieces(stretch, Spans(cuts[rows], cuts[rows + 1]), op[rows])


def time_saved(stretches: Spans, share: Floats, timeline: Timeline) -> Floats:
    """Within each stretch, if each of the core's ops lost this share of its time."""
    rows = np.flatnonzero((share > 0)[timeline.op])
    if not len(rows):
        return np.zeros(len(stretches.start))
    start, saved = timeline.start[rows], share[timeline.op[rows]] * timeline.self_time[rows]
    if timeline.serial_window is not None:
        return _within(stretches, start + timeline.span[rows] // 2, saved)
    is_loop = flags(op.is_control_flow for op in timeline.ops)
    is_work = ~is_loop & ~flags(op.collective for op in timeline.ops)
    in_loops = _within(stretches, start, saved * is_loop[timeline.op[rows]])
    runs, others = (_busy(timeline, is_work & chosen) for chosen in (share > 0, share == 0))
    is_own = is_work[timeline.op[rows]] & (timeline.span[rows] > 0)
    run, size = runs.holding(start[is_own]), len(runs.start)
    summed = np.bincount(run, timeline.self_time[rows][is_own], size)
    length = runs.end - runs.start
    shrunk = length * np.bincount(run, saved[is_own], size) / np.maximum(summed, 1)
    gained = np.minimum(shrunk, length - others.overlap(*runs))
    # A collective may begin while an op runs, so a run can reach over several stretches.
    moments = np.column_stack(runs).ravel()
    so_far = np.repeat(np.append([0], np.cumsum(gained)), 2)[1:-1]
    if not size:
        return in_loops
    before, after = (
        np.interp(times - moments[0], moments - moments[0], so_far) for times in stretches
    )
    found: Floats = in_loops + after - before
    return found


def _busy(timeline: Timeline, is_chosen: Flags) -> Spans:
    """Ops that overlap are one span, and those that only touch are not."""
    rows = np.flatnonzero(is_chosen[timeline.op] & (timeline.span > 0))
    found = Spans(timeline.start[rows], timeline.start[rows] + timeline.span[rows] - 1).union()
    return Spans(found.start, found.end + 1)


def _within(stretches: Spans, times: Ints, amounts: Floats) -> Floats:
    order = np.argsort(times, kind="stable")
    so_far = np.append([0], np.cumsum(amounts[order]))
    before, after = (so_far[np.searchsorted(times[order], each)] for each in stretches)
    found: Floats = after - before
    return found
