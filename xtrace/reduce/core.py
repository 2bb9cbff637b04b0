"""Reduces one core's timeline."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from xtrace import intervals
from xtrace.arrays import MISSING, Flags, Ints, flags, ints, sum_by
from xtrace.backends.host import Host
from xtrace.backends.host_links import HostLinks
from xtrace.backends.model import Timeline
from xtrace.intervals import Spans
from xtrace.notes import Note
from xtrace.programs.identity import NO_PROGRAM
from xtrace.reduce.arrivals import find_arrivals
from xtrace.reduce.idle import HostCauses
from xtrace.reduce.model import SELF, CoreSummary, Idle, Steps
from xtrace.reduce.steps import completeness, find_steps

_SHORTEST_GAP_PS = 1_000_000  # shorter ones are the device's own, and too many to list
_LEAST_SKEW_PS = 50_000_000
_NOTEWORTHY_IDLE_SHARE = 0.03


def reduce_core(timeline: Timeline, links: HostLinks, causes: HostCauses) -> CoreSummary:
    launches, size = timeline.launches, len(timeline.start)
    linked = links.link(launches, timeline.device.ordinal)
    if timeline.device.kind == "cpu" and (linked.mark == MISSING).all():
        linked = links.link_by_order(launches)
    steps = find_steps(timeline, linked)
    arrivals, exposed = find_arrivals(timeline, steps)

    bounds = np.unique(np.concatenate([[0, size], steps.first_event, steps.end_event]))
    swept = intervals.sweep(timeline.start, timeline.span, bounds, _SHORTEST_GAP_PS)
    if len(steps):
        segment = np.searchsorted(bounds, steps.first_event)
        steps.start = timeline.start[steps.first_event]
        steps.end, steps.busy = swept.reach[segment], swept.busy[segment]
        # Summing one row further lets NO_STEP, which is -1, land there.
        in_collectives = sum_by(arrivals.step, arrivals.time, len(steps) + 1)[:-1]
        steps.compute = np.add.reduceat(timeline.self_time, bounds[:-1])[segment] - in_collectives
        steps.communication = sum_by(arrivals.step, exposed, len(steps) + 1)[:-1]
        steps.lost = timeline.lost.overlap(steps.start, np.append(steps.start[1:], steps.end[-1]))
        steps.complete = completeness(_op_counts(timeline, steps), steps.lost > 0)

    op_times = tally_events(timeline, 0, size)
    step_self_time = op_times[:, SELF].copy()
    for begin, end in event_ranges(steps, steps.complete, size, inside=False):
        step_self_time -= tally_events(timeline, begin, end)[:, SELF]

    first, last = (int(timeline.start[0]), int(swept.reach[-1])) if size else (0, 0)
    lost = int(timeline.lost.overlap(*swept.gaps).sum())
    busy, window = int(swept.busy.sum()), last - first - lost
    if timeline.serial_window is not None:
        busy = int(op_times[:, SELF].sum())
        window = max(timeline.serial_window - lost, busy)
    if timeline.untimed is not None:
        op_times += timeline.untimed
        timeline.notes.append(
            Note(
                "summed-events",
                "Some ops are in the capture only as sums. They count for ops and modules, "
                "but not for steps, idle time or timelines.",
            )
        )

    first_events = np.searchsorted(timeline.start, launches.start)
    return CoreSummary(
        timeline.device,
        timeline.ops,
        op_times,
        step_self_time,
        replace(launches, link=ints()),
        steps.of_events(first_events),
        steps,
        arrivals,
        _charge_idle(timeline, swept.gaps, steps, linked.issued, causes),
        busy,
        min(int(exposed.sum()), busy),
        window,
        lost,
        int((timeline.lost.end - timeline.lost.start).sum()),
        timeline.has_dropped,
        first,
        last,
    )


def _op_counts(timeline: Timeline, steps: Steps) -> Ints:
    """Without copies outside programs: a step's input arrives while the step before it counts."""
    counts = steps.end_event - steps.first_event
    if timeline.device.kind == "gpu":
        is_input = flags(op.is_copy and op.program == NO_PROGRAM for op in timeline.ops)
        inputs = np.flatnonzero(is_input[timeline.op])
        counts -= np.searchsorted(inputs, steps.end_event)
        counts += np.searchsorted(inputs, steps.first_event)
    return counts


def tally_events(timeline: Timeline, begin: int, end: int) -> Ints:
    columns = (timeline.op[begin:end], timeline.self_time[begin:end], timeline.duration[begin:end])
    return intervals.tally(*columns, len(timeline.ops))


def event_ranges(steps: Steps, chosen: Flags, size: int, inside: bool = True) -> list[list[int]]:
    """The events of the chosen steps, or all others, as few ranges."""
    edges = np.stack(Spans(steps.first_event[chosen], steps.end_event[chosen]).union(), 1).ravel()
    if not inside:
        edges = np.concatenate([[0], edges, [size]])
    ranges: list[list[int]] = edges.reshape(-1, 2).tolist()
    return ranges


def _charge_idle(
    timeline: Timeline, gaps: Spans, steps: Steps, issued: Ints, causes: HostCauses
) -> Idle:
    """No launch runs before the host issues it. If one seems to, the clocks differ by that much."""
    launches, known = timeline.launches, issued != MISSING
    skew = int((issued[known] - launches.start[known]).max(initial=0))
    note = ""
    if timeline.device.kind == "cpu" or skew < _LEAST_SKEW_PS:
        skew = 0
        if timeline.device.kind != "cpu" and not known.any() and causes.contradicts(steps):
            causes = HostCauses(Host())
            note = "The device's clock and the host's disagree, so idle time is not charged to the host."
    else:
        note = (
            "The device's clock is behind the host's: launches seem to run before they are issued. "
            "Idle time is charged to host work after correcting for that, so its causes are approximate."
        )
    in_programs = Spans(launches.start, launches.end).union()
    idle = causes.charge(gaps, in_programs, timeline.lost, steps, skew)
    if note and idle.time[idle.cause > 0].sum() > _NOTEWORTHY_IDLE_SHARE * timeline.self_time.sum():
        timeline.notes.append(Note("clock-skew", note))
    return idle
