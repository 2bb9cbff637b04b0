"""The causes of idle time, and the long pauses among it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xtrace.analysis.cores import window
from xtrace.base.arrays import Flags, Floats, distinct, group_rows, weigh
from xtrace.base.memo import remembered
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View
from xtrace.store.reduce.idle import BETWEEN_OPS
from xtrace.store.reduce.model import Cause

# In steps, by the kind of cause. Compiles and slow dispatch are no pauses, and have findings.
_PAUSE_LENGTHS = {"annotation": 1, "python": 1, "transfer": 1, "unexplained": 3}
_LEAST_PAUSE_SHARE = 0.02  # of all the time, for all pauses of one cause together
_MOST_PAUSED_STEPS = 1 / 3  # what happens more often is a part of the step


class Pause(NamedTuple):
    """The long pauses of one cause, on the core that has most of them."""

    cause: Cause
    time: int
    after_steps: list[int]


def _by_cause(core: Core, chosen: Flags, idle: float) -> Floats:
    """The core's charged gaps, brought to a sum of `idle`. `chosen` selects rows of them."""
    charged = core.summary.idle
    times = weigh(charged.cause[chosen], charged.time[chosen], len(charged.causes))
    if times.sum() > idle:  # gaps are in the host's clock, and a TPU's idle time in its own
        times *= idle / times.sum()
    else:  # the rest is in gaps too short to list, or between a step line's ends and the ops
        times[charged.causes.index(BETWEEN_OPS)] += idle - times.sum()
    return times


def idle_per_step(view: View, among: Sequence[Core]) -> dict[Cause, float]:
    """The mean on the basis, in picoseconds. Empty where no step has a period."""
    sums: dict[Cause, float] = defaultdict(float)
    counted = [core for core in among if core in view.basis.averaged and view.basis.has_period]
    for core in counted:
        steps, charged = view.basis.averaged[core], core.summary.idle
        chosen = np.append(steps, False)[charged.step]
        times = _by_cause(core, chosen, core.summary.steps.idle[steps].sum()) / steps.sum()
        for cause, time in zip(charged.causes, times.tolist(), strict=True):
            sums[cause] += time
    return {cause: time / len(counted) for cause, time in sums.items()}


def idle_in_all(view: View, among: Sequence[Core]) -> dict[Cause, float]:
    sums: dict[Cause, float] = defaultdict(float)
    for core in among:
        chosen = view.in_steps(core, core.summary.idle.step)
        times = _by_cause(core, chosen, window(view, core).idle)
        for cause, time in zip(core.summary.idle.causes, times.tolist(), strict=True):
            sums[cause] += time
    return sums


def idle(view: View) -> Rows:
    sums, per_step = idle_in_all(view, view.cores), idle_per_step(view, view.cores)
    everything = sum(sums.values())
    records = [
        {
            "cause": cause.name,
            "kind": cause.kind,
            "idle": time,
            "per_step": per_step.get(cause, 0.0 if view.basis.has_period else np.nan),
            "share": time / everything,
        }
        for cause, time in sorted(sums.items(), key=lambda item: -item[1])
        if time > 0
    ]
    return Rows.of_records(TABLES["idle"], records)


@remembered
def pauses(view: View) -> list[Pause]:
    """Rare stretches between steps in which a core idles for longer than a step, longest first."""
    longest: dict[Cause, Pause] = {}
    for core in view.cores:
        for pause in _pauses_of(view, core) if len(core.step_numbers) > 2 else ():
            if pause.cause not in longest or pause.time > longest[pause.cause].time:
                longest[pause.cause] = pause
    return sorted(longest.values(), key=lambda pause: -pause.time)


def _pauses_of(view: View, core: Core) -> list[Pause]:
    steps, charged = core.summary.steps, core.summary.idle
    usual = np.zeros(len(steps))
    for own in group_rows(steps.series.codes):
        usual[own] = np.percentile((steps.stop - steps.start)[own], 50)
    rows = np.flatnonzero((charged.last_step >= 0) & (charged.last_step < len(steps) - 1))
    pair, first = distinct(charged.last_step[rows], charged.cause[rows])
    time = weigh(pair, charged.time[rows], len(first))
    step, cause = charged.last_step[rows[first]], charged.cause[rows[first]]
    lengths = [_PAUSE_LENGTHS.get(reason.kind, np.inf) for reason in charged.causes]
    long = np.flatnonzero(time >= np.array(lengths)[cause] * np.maximum(usual[step], 1))
    found = []
    for own in (long[group] for group in group_rows(cause[long])):
        is_rare = len(own) <= max(_MOST_PAUSED_STEPS * len(steps), 1)
        own, reason = own[view.step_mask(core)[step[own]]], charged.causes[cause[own[0]]]
        # A step that starts late under its own annotation is a slow step, not a pause.
        is_between = reason.name not in core.summary.launching_annotations
        if is_rare and is_between and time[own].sum() >= _LEAST_PAUSE_SHARE * core.summary.window:
            found.append(Pause(reason, int(time[own].sum()), core.step_numbers[step[own]].tolist()))
    return found
