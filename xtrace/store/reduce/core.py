"""Reduces one core's timeline."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

import numpy as np

from xtrace.base import intervals
from xtrace.base.arrays import (
    MISSING,
    Array,
    Flags,
    Ints,
    flags,
    group_rows,
    ints,
    rows_where,
    sum_by,
)
from xtrace.base.intervals import Spans, Sweep, Tally
from xtrace.base.notes import Note
from xtrace.hlo.identity import NO_PROGRAM
from xtrace.store.backends.host import Host
from xtrace.store.backends.model import Timeline
from xtrace.store.reduce.activity import HostActivity
from xtrace.store.reduce.arrivals import find_arrivals, find_host_waits
from xtrace.store.reduce.idle import BETWEEN_OPS, HostWaits, charge
from xtrace.store.reduce.issuing import Issuing, find_issuing, link, surroundings
from xtrace.store.reduce.loops import tally_loops
from xtrace.store.reduce.model import Arrivals, CoreSummary, FoundBy, Idle, StalledExecution, Steps
from xtrace.store.reduce.origins import find_origins
from xtrace.store.reduce.stages import sum_stages
from xtrace.store.reduce.steps import completeness, find_steps, opening_times
from xtrace.store.reduce.turns import has_loops, places

SHORTEST_GAP_PS = 1_000_000  # shorter ones are the device's own, and too many to list
_NOTEWORTHY_IDLE_SHARE = 0.03
_LEAST_STALL_SHARE = 0.01  # of all op time
_STALL_RATIO = 8  # to the mean of an op's other executions
_SUMMED_EVENTS = Note(
    "summed-events",
    "Some ops are in the capture only as sums. They count for ops and modules, "
    "but not for steps, idle time or timelines.",
)
_CLOCKS_DISAGREE = Note(
    "clock-skew",
    "The device's clock and the host's disagree, so idle time is not charged to the host.",
)
_CLOCK_IS_BEHIND = Note(
    "clock-skew",
    "The device's clock is behind the host's: launches seem to run before they are issued. "
    "Idle time is charged to host work after correcting for that, so its causes are approximate.",
)


def reduce_core(timeline: Timeline, activity: HostActivity, renaming: Spans) -> CoreSummary:
    """`renaming` is when the host may have compiled only because xtrace named the ops."""
    host, launches, size = activity.host, timeline.launches, len(timeline.start)
    linked = link(timeline, host)
    origins = find_origins(host, launches, linked.origin)
    steps = find_steps(timeline, host, origins)
    issuing = find_issuing(timeline, activity, linked.issued, steps)
    arrivals, waits = find_arrivals(timeline, steps), find_host_waits(timeline)
    bounds = np.unique(np.concatenate([[0, size], steps.first_event, steps.end_event]))
    swept = intervals.sweep(timeline.start, timeline.span, bounds, SHORTEST_GAP_PS)
    if len(steps):
        opened = opening_times(timeline, steps, host, origins, issuing.skew)
        _time_steps(timeline, steps, opened, bounds, swept, arrivals, waits)
        _leave_out_first_compiles(steps, renaming.shifted(-(issuing.skew or 0)))

    ranges = _ranges(timeline, steps)
    tallies = {name: tally_events(timeline, rows) for name, rows in ranges.items()}
    op_times = reduce(Tally.plus, tallies.values())
    averaged = {name: own for name, own in tallies.items() if name is not None}
    first, last = (int(timeline.start[0]), int(swept.reach[-1])) if size else (0, 0)
    lost_within = int(timeline.lost.overlap(*swept.gaps).sum())
    occupied, window = int(swept.busy.sum()), last - first - lost_within
    if timeline.serial_window is not None:
        occupied = int(op_times.self_time.sum())
        window = max(timeline.serial_window - lost_within, occupied)
    busy = max(occupied - int(waits.time.sum()), 0)
    if timeline.untimed is not None:
        op_times = op_times.plus(timeline.untimed)
        timeline.notes.append(_SUMMED_EVENTS)
    launch_step = steps.of_events(np.searchsorted(timeline.start, launches.start))
    return CoreSummary(
        device=timeline.device,
        op_times=op_times,
        averaged_self_time={name: own.self_time for name, own in averaged.items()},
        averaged_executions={
            name: own.executions.astype(np.int32) for name, own in averaged.items()
        },
        launches=replace(launches, link=ints()),
        launch_step=launch_step.astype(np.int32),
        issued=issuing.issued,
        skew=issuing.skew,
        uploads=issuing.uploads,
        stalled=_stalled(timeline, steps, op_times),
        cut_launches=_cut_launches(timeline),
        steps=steps,
        arrivals=arrivals,
        idle=_charge_idle(timeline, swept.gaps, waits, steps, activity, issuing),
        launching_annotations=origins.launching,
        busy=busy,
        exposed=min(int(arrivals.exposed.sum()), busy),
        window=window,
        lost=int((timeline.lost.end - timeline.lost.start).sum()),
        has_dropped=timeline.has_dropped,
        first=first,
        last=last,
        loops=dict(zip(ranges, tally_loops(list(ranges.values()), timeline), strict=True)),
        kernels=sum_stages(timeline),
    )


def charge_gaps(timeline: Timeline, host: Host, steps: Steps, gaps: Spans) -> Idle:
    """The causes of some of a core's gaps, as the reduction charged them."""
    activity = HostActivity(host)
    issuing = find_issuing(timeline, activity, link(timeline, host).issued, steps)
    around = surroundings(timeline, activity, issuing)
    return charge(gaps, around, HostWaits(ints(), ints(), ints()), steps)


def tally_events(timeline: Timeline, rows: Spans) -> Tally:
    size = len(timeline.ops)
    return intervals.tally(timeline.op, timeline.self_time, timeline.duration, size, rows)


def _time_steps(
    timeline: Timeline,
    steps: Steps,
    opened: Ints,
    bounds: Ints,
    swept: Sweep,
    arrivals: Arrivals,
    waits: HostWaits,
) -> None:
    """`swept` has a segment for each step, and for each stretch of events between steps."""

    def by_step(step: Array, time: Ints) -> Ints:
        return sum_by(step[step >= 0], time[step >= 0], len(steps))

    segment = np.searchsorted(bounds, steps.first_event)
    start = timeline.start[bounds[:-1]]
    # A step can open before its first op, but only once the work before it is done.
    earliest = np.append(start[0], swept.reach[:-1])[segment]
    start[segment] = np.minimum(start[segment], np.maximum(opened, earliest))
    steps.start, steps.end, following = start[segment], swept.reach[segment], start[1:]
    steps.period = np.append(np.diff(start), [MISSING])[segment]
    is_one_launch = len(steps) == 1 and (
        len(timeline.launches) == 1 or steps.series[0].found_by is FoundBy.ONLY_LAUNCH
    )
    steps.period[-1] = steps.end[-1] - steps.start[-1] if is_one_launch else MISSING
    # An op that is still running when the next step starts keeps the core busy in that step.
    overhang = np.maximum(swept.reach[:-1] - following, 0)
    occupied = (swept.busy - np.append(overhang, [0]) + np.append([0], overhang))[segment]
    wait_step = steps.of_events(waits.event)
    steps.busy = np.maximum(occupied - by_step(wait_step, waits.time), 0)
    steps.communication = np.minimum(by_step(arrivals.step, arrivals.exposed), steps.busy)
    steps.compute_ops = (
        np.add.reduceat(timeline.self_time, bounds[:-1])[segment]
        - by_step(arrivals.step, arrivals.time)
        - by_step(wait_step, timeline.self_time[waits.event])
    )
    steps.lost = timeline.lost.overlap(steps.start, steps.stop)
    steps.complete = completeness(
        steps, *_event_counts(timeline, Spans(steps.first_event, steps.end_event))
    )
    steps.complete |= is_one_launch & (steps.lost == 0)


def _leave_out_first_compiles(steps: Steps, compiling: Spans) -> None:
    """The recording itself made those steps slow, so they are no part of any mean."""
    for own in group_rows(steps.series.codes) if len(compiling.start) else ():
        first = own[:1]
        if len(own) > 2 and compiling.overlap(steps.start[first], steps.stop[first]).any():
            steps.complete[first] = False


def _ranges(timeline: Timeline, steps: Steps) -> dict[str | None, Spans]:
    """The rows of the events in each series' averaged steps, and under None all others."""
    names = steps.series.map(lambda series: series.name)
    chosen = {name: steps.averaged(names.equals(name)) for name in names.values}
    inside = steps.events(reduce(np.logical_or, chosen.values(), np.zeros(len(steps), bool)))
    outside = Spans(np.append([0], inside.end), np.append(inside.start, [len(timeline.start)]))
    return {None: outside, **{name: steps.events(own) for name, own in chosen.items()}}


def _cut_launches(timeline: Timeline) -> tuple[int, ...]:
    """The first and the last, if they ran fewer ops than any other launch of their program."""
    launches = timeline.launches
    rows = (np.searchsorted(timeline.start, times) for times in (launches.start, launches.end))
    events, _ = _event_counts(timeline, Spans(*rows))
    ends = sorted({0, len(launches) - 1}) if len(launches) else []

    def is_cut(row: int) -> bool:
        is_alike = launches.program == launches.program[row]
        inner = events[1:-1][is_alike[1:-1]]
        return bool(events[row] < (inner.min() if len(inner) else events[is_alike].max()))

    return tuple(filter(is_cut, ends))


def _event_counts(timeline: Timeline, rows: Spans) -> tuple[Ints, Ints]:
    """How many each range has, without and with those of loops whose turns may vary.

    A GPU's copies never count, since a step's input arrives during the step before it.
    """

    def count(is_chosen: Flags) -> Ints:
        chosen = rows_where(timeline.op, is_chosen) if is_chosen.any() else ints()
        return np.searchsorted(chosen, rows.end) - np.searchsorted(chosen, rows.start)

    is_copy = np.zeros(len(timeline.ops), bool)
    if timeline.device.kind == "gpu":
        is_copy = flags(op.is_copy and op.program == NO_PROGRAM for op in timeline.ops)
    events = rows.end - rows.start - count(is_copy)
    if not has_loops(timeline):
        return events, events
    return events - count(flags(own.may_vary for own in places(timeline)) & ~is_copy), events


def _stalled(timeline: Timeline, steps: Steps, op_times: Tally) -> list[StalledExecution]:
    least = _LEAST_STALL_SHARE * op_times.self_time.sum()
    events = np.flatnonzero(timeline.self_time > int(least))
    op, time = timeline.op[events], timeline.self_time[events]
    others = op_times.executions[op] - 1
    usual = (op_times.self_time[op] - time) // np.maximum(others, 1)
    is_stalled = (others >= 2) & (time > _STALL_RATIO * usual)
    columns = (
        column[is_stalled].tolist() for column in (op, steps.of_events(events), time - usual)
    )
    return list(map(StalledExecution, *columns))


def _charge_idle(
    timeline: Timeline,
    gaps: Spans,
    waits: HostWaits,
    steps: Steps,
    activity: HostActivity,
    issuing: Issuing,
) -> Idle:
    idle = charge(gaps, surroundings(timeline, activity, issuing), waits, steps)
    on_host = idle.time[idle.cause != idle.causes.index(BETWEEN_OPS)].sum()
    if issuing.skew != 0 and on_host > _NOTEWORTHY_IDLE_SHARE * timeline.self_time.sum():
        timeline.notes.append(_CLOCKS_DISAGREE if issuing.skew is None else _CLOCK_IS_BEHIND)
    return idle
