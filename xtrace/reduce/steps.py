"""Finds where a core's steps begin: by linked host markers, its own step line, or repetition."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace import limits
from xtrace.arrays import MISSING, Flags, Ints
from xtrace.backends.host_links import Linked
from xtrace.backends.model import Launches, StepMarks, Timeline
from xtrace.reduce.model import Steps
from xtrace.reduce.repetition import find_cycle

HOST_MARKERS = "the host's step markers"
_LEAST_LINKED_SHARE = 0.5


class _Boundaries(NamedTuple):
    start: Ints
    last_end: int
    method: str
    number: Ints | None = None


def find_steps(timeline: Timeline, linked: Linked) -> Steps:
    """Steps with their numbers and event ranges. Their times are for the caller to fill in."""
    found = (
        _from_host_markers(timeline.launches, linked)
        or _from_device_marks(timeline.step_marks, timeline.launches)
        or _from_repetition(timeline)
    )
    if found is None:
        return Steps()
    bounds = np.maximum.accumulate(np.searchsorted(timeline.start, [*found.start, found.last_end]))
    has_ops = bounds[1:] > bounds[:-1]
    number = found.number
    if number is None or number.min() < 0 or (np.diff(number) <= 0).any():
        number, is_marked = np.arange(has_ops.sum()), False
    else:
        number, is_marked = number[has_ops], True
    return Steps(found.method, is_marked, number, bounds[:-1][has_ops], bounds[1:][has_ops])


def completeness(events: Ints, is_damaged: Flags) -> Flags:
    """The first and last step are complete if they ran as many ops as a step between them."""
    complete = ~is_damaged
    inner = events[1:-1][complete[1:-1]]
    if len(inner):
        complete &= events >= inner.min()
    else:
        complete &= len(events) > 1 and events[0] == events[-1]
    return complete


def _until(launches: Launches, row: int) -> int:
    return int(launches.start[row]) if row < len(launches) else 2 * limits.MAX_TIME_PS


def _from_host_markers(launches: Launches, linked: Linked) -> _Boundaries | None:
    rows = np.flatnonzero(linked.mark != MISSING)
    time = launches.end - launches.start
    if not len(rows) or time[rows].sum() < _LEAST_LINKED_SHARE * time.sum():
        return None
    latest = np.maximum.accumulate(linked.mark[rows])
    first = rows[np.append(True, latest[1:] > latest[:-1])]
    end = _until(launches, int(rows[-1]) + 1)
    return _Boundaries(launches.start[first], end, HOST_MARKERS, linked.step_number[first])


def _from_device_marks(marks: StepMarks | None, launches: Launches) -> _Boundaries | None:
    if marks is None:
        return None
    repeating = int((np.bincount(launches.program) > 1).sum())
    names = {label.name for label in launches.programs}
    if len(np.unique(marks.number)) >= len(launches) and min(repeating, len(names)) > 1:
        return None  # the runtime marked every launch, of programs that take turns within a step
    opens = np.append(True, (np.diff(marks.number) != 0) | (marks.number[1:] == MISSING))
    end = int(marks.spans.end.max())
    return _Boundaries(marks.spans.start[opens], end, "the device's step line", marks.number[opens])


def _from_repetition(timeline: Timeline) -> _Boundaries | None:
    cycle = find_cycle(timeline.launches, timeline.ops)
    if cycle is None:
        return None
    end = _until(timeline.launches, int(cycle.first[-1]) + cycle.length)
    return _Boundaries(timeline.launches.start[cycle.first], end, cycle.method)
