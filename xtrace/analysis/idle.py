"""The causes of idle time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from xtrace.analysis.cores import window
from xtrace.base.arrays import Flags, Floats, weigh
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View
from xtrace.store.reduce.idle import BETWEEN_OPS
from xtrace.store.reduce.model import Cause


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
