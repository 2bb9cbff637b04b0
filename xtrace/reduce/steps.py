"""Finds where a core's steps begin: by linked host markers, its own step line, or repetition."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace import limits
from xtrace.arrays import MISSING, Flags, Ints, ints, sum_by
from xtrace.backends.host_links import Linked
from xtrace.backends.model import Launches, StepMarks, Timeline
from xtrace.readers.hlo import split_label
from xtrace.reduce.model import Steps

_LEAST_LINKED_SHARE = 0.5
_LEAST_CYCLE_SHARE = 0.01  # a program that takes less, such as logging, does not define a step
_LONGEST_LEAD = 4096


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
        or _from_repetition(timeline.launches)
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
    method = "the host's step markers"
    end = _until(launches, int(rows[-1]) + 1)
    return _Boundaries(launches.start[first], end, method, linked.step_number[first])


def _from_device_marks(marks: StepMarks | None, launches: Launches) -> _Boundaries | None:
    if marks is None:
        return None
    repeating = int((np.bincount(launches.program) > 1).sum())
    names = {split_label(label)[0] for label in launches.programs}
    if len(np.unique(marks.number)) >= len(launches) and min(repeating, len(names)) > 1:
        return None  # the runtime marked every launch, of programs that take turns within a step
    opens = np.append(True, (np.diff(marks.number) != 0) | (marks.number[1:] == MISSING))
    end = int(marks.spans.end.max())
    return _Boundaries(marks.spans.start[opens], end, "the device's step line", marks.number[opens])


def _from_repetition(launches: Launches) -> _Boundaries | None:
    """One step per cycle of the launch pattern around the heaviest program that repeats."""
    found = _main_program(launches)
    if found is None:
        return None
    identity, main, label = found
    anchors = np.flatnonzero(identity == main)
    anchors = _cycle_anchors(identity, launches.end - launches.start, anchors)
    # Launches that come before the anchor in every cycle, such as input preparation, open the step.
    lead, longest = 0, min(int(anchors[0]), int(np.diff(anchors).min()) - 1, _LONGEST_LEAD)
    while (
        lead < longest and (identity[anchors - lead - 1] == identity[anchors[0] - lead - 1]).all()
    ):
        lead += 1
    first = anchors - lead
    end = _until(launches, int(first[-1] + np.median(np.diff(first))))
    return _Boundaries(launches.start[first], end, f"repeated launches of {label}")


def _main_program(launches: Launches) -> tuple[Ints, int, str] | None:
    """Programs count as the same by id, or by name where one function was compiled many times."""
    if len(launches) < 2:
        return None
    names = [split_label(label)[0] for label in launches.programs]
    distinct_names = list(dict.fromkeys(names))
    name_rows = {name: row for row, name in enumerate(distinct_names)}
    by_id = launches.program.astype(np.int64)
    by_name = ints(map(name_rows.__getitem__, names))[by_id]
    time = launches.end - launches.start

    def repeated_time(identity: Ints) -> Ints:
        size = len(names)
        return np.where(
            np.bincount(identity, minlength=size) > 1, sum_by(identity, time, size) + 1, 0
        )

    id_time, name_time = repeated_time(by_id), repeated_time(by_name)
    if name_time.max() <= _LEAST_CYCLE_SHARE * time.sum():
        return None
    if 2 * id_time.max() > name_time.max():
        return by_id, int(id_time.argmax()), names[id_time.argmax()]
    return by_name, int(name_time.argmax()), distinct_names[name_time.argmax()]


def _cycle_anchors(identity: Ints, time: Ints, anchors: Ints) -> Ints:
    """If another program follows every k-th launch, as in gradient accumulation, k make a step."""
    weight = sum_by(identity, time, int(identity.max()) + 1)
    for program in np.argsort(-weight)[:8].tolist():
        if weight[program] < _LEAST_CYCLE_SHARE * weight[identity[anchors[0]]]:
            break
        before = np.searchsorted(anchors, np.flatnonzero(identity == program))
        between = np.diff(before)
        if len(between) and between.min() == between.max() > 1:
            cycle = int(between[0])
            if before[0] <= cycle and len(anchors) - before[-1] <= cycle:
                found = anchors[int(before[0]) % cycle :: cycle]
                return found if len(found) > 1 else anchors
    return anchors
