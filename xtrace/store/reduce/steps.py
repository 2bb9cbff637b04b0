"""Finds a core's steps: by linked host markers, its own step line, annotations or repetition."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace.base import limits
from xtrace.base.arrays import MISSING, Flags, Ints, group_rows, sum_by
from xtrace.base.interned import Interned
from xtrace.base.intervals import Spans
from xtrace.store.backends.host import Host
from xtrace.store.backends.model import Launches, StepMarks, Timeline
from xtrace.store.reduce.model import FoundBy, Series, Steps
from xtrace.store.reduce.origins import NO_SPAN, Origins, span_names
from xtrace.store.reduce.repetition import Functions
from xtrace.store.reduce.series import MOST_SERIES, SeriesFinder

_UNNAMED = "step"
LEAST_STALL_SHARE = 0.25  # of the median step


class _Boundaries(NamedTuple):
    times: Spans
    series: Interned[Series]
    marker: Ints


def find_steps(timeline: Timeline, host: Host, origins: Origins) -> Steps:
    """Steps with their series and event ranges. Their times are for the caller to fill in."""
    found = _boundaries(timeline, host, origins)
    if found is None:
        return Steps()
    first, end = (
        np.maximum.accumulate(np.searchsorted(timeline.start, times)) for times in found.times
    )
    kept = np.flatnonzero(end > first)
    return Steps(found.series.take(kept), found.marker[kept], first[kept], end[kept])


def opening_times(
    timeline: Timeline, steps: Steps, host: Host, origins: Origins, skew: int | None
) -> Ints:
    """When each step opens: with its first op, or earlier with the host's span around it.

    The span counts for an annotation, and wherever there are several series. Otherwise the wait for a
    decode's first op would be charged to the prefill before it. Under any marker, a stall before the
    first op belongs to that marker's step.
    """
    first_op, launches = timeline.start[steps.first_event], timeline.launches
    if not len(launches):
        return first_op
    launch = (np.searchsorted(launches.start, first_op, "right") - 1).clip(0)
    is_annotated = steps.series.where(lambda series: series.found_by is FoundBy.ANNOTATION)
    span = np.where(is_annotated, origins.annotation[launch], origins.marker[launch])
    opened = np.where(span != NO_SPAN, np.append(host.start, [0])[span] - (skew or 0), first_op)
    if is_annotated.any() or len(steps.series.values) > 1:
        return opened
    if len(steps) < 3:
        return first_op
    earlier_work = np.append(launches.start[0], np.maximum.accumulate(launches.end))[launch]
    lead = np.maximum(first_op - np.maximum(opened, earlier_work), 0)
    stall = lead - int(np.median(lead[1:]))
    is_stall = stall > LEAST_STALL_SHARE * np.median(np.diff(first_op))
    return np.where(is_stall, first_op - stall, first_op)


def completeness(steps: Steps, regular: Ints, with_turns: Ints) -> Flags:
    """The first and last step are complete if they ran as many ops as another of their series.

    The events of loops that may vary count only if the steps between all have as many of them.
    """
    complete: Flags = steps.lost == 0
    is_inner = complete.copy()
    is_inner[[0, -1]] = False
    are_alike = len(steps) > 1 and steps.series[0] == steps.series[-1]
    ends_agree = are_alike and regular[0] == regular[-1]
    for edge in (0, -1):
        alike = is_inner & (steps.series.codes == steps.series.codes[edge])
        is_steady = alike.sum() > 2 and not np.ptp(with_turns[alike])
        events = with_turns if is_steady else regular
        complete[edge] &= bool(events[edge] >= events[alike].min() if alike.any() else ends_agree)
    return complete


def _boundaries(timeline: Timeline, host: Host, origins: Origins) -> _Boundaries | None:
    launches, marks = timeline.launches, timeline.step_marks
    if not len(launches):
        return _from_device_marks(marks, launches, Interned.of(())) if marks else None
    functions = Functions(launches, timeline.ops)
    finder = SeriesFinder(launches, functions, host, origins)
    if not finder.claim_markers() and marks and _groups_launches(marks, launches):
        return _from_device_marks(marks, launches, _launch_names(functions, host, origins))
    finder.claim_the_rest()
    steps = finder.steps()
    start = np.append(launches.start, 2 * limits.MAX_TIME_PS)
    return _Boundaries(Spans(start[steps.first], start[steps.end]), steps.series, steps.marker)


def _groups_launches(marks: StepMarks, launches: Launches) -> bool:
    """False if the runtime marked every launch, of programs that may take turns within a step."""
    repeating = int((np.bincount(launches.program) > 1).sum())
    names = {program.name for program in launches.programs}
    return len(set(marks.number.tolist())) < len(launches) or min(repeating, len(names)) < 2


def _launch_names(functions: Functions, host: Host, origins: Origins) -> Interned[str]:
    """For each launch, the annotation around it, or else its function."""
    annotated = np.flatnonzero(origins.annotation != NO_SPAN)
    both = functions.name.followed_by(span_names(host, origins.annotation[annotated]))
    rows = np.arange(len(functions.name))
    rows[annotated] = len(rows) + np.arange(len(annotated))
    return both.take(rows)


def _from_device_marks(marks: StepMarks, launches: Launches, names: Interned[str]) -> _Boundaries:
    opens = np.append(True, (np.diff(marks.number) != 0) | (marks.number[1:] == MISSING))
    start = marks.spans.start[opens]
    times = Spans(start, np.append(start[1:], marks.spans.end.max()))
    series = _step_names(times, launches, names).map(lambda n: Series(n, FoundBy.DEVICE_LINE))
    return _Boundaries(times, series, marks.number[opens])


def _step_names(times: Spans, launches: Launches, names: Interned[str]) -> Interned[str]:
    """Each step goes by the heaviest name among its launches."""
    weight = sum_by(names.codes, launches.end - launches.start, len(names.values))
    by_weight = np.argsort(-weight, kind="stable")
    step = times.holding(launches.start)
    rank = np.full(len(times.start), len(weight))
    np.minimum.at(rank, step[step >= 0], np.argsort(by_weight)[names.codes[step >= 0]])
    # A step that the capture cuts may lack its main program, and is no series for that.
    commonest = np.bincount(rank).argmax()
    for own in group_rows(rank):
        is_cut = own[0] in (0, len(rank) - 1) and own[-1] in (0, len(rank) - 1)
        if is_cut or rank[own[0]] >= min(len(weight), MOST_SERIES):
            rank[own] = commonest
    ranked = [names.values[code] for code in by_weight.tolist()]
    return Interned.of([*ranked, _UNNAMED]).take(rank)
