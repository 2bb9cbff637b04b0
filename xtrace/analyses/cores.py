"""Busy and idle time per core, and the causes of the idle time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from xtrace.analyses.frames import frame_of_rows
from xtrace.analyses.steps import idle_by_step
from xtrace.arrays import Flags, Floats, sum_by
from xtrace.merge.model import Core
from xtrace.merge.view import View
from xtrace.reduce.idle import UNEXPLAINED
from xtrace.reduce.model import SELF, Cause
from xtrace.tables import TABLES


def _busy_idle_lost(view: View, core: Core) -> tuple[int, int, int]:
    summary = core.summary
    if view.selection.steps is None:
        return summary.busy, summary.window - summary.busy, summary.lost
    steps, chosen = summary.steps, view.step_mask(core)
    idle = idle_by_step(core)
    idle[-1:] = (steps.end - steps.start - steps.busy - steps.lost)[-1:].clip(0)
    return int(steps.busy[chosen].sum()), int(idle[chosen].sum()), int(steps.lost[chosen].sum())


def cores(view: View) -> pd.DataFrame:
    rows = []
    for core, times in zip(view.cores, view.core_times, strict=True):
        summary, self_time = core.summary, times.op_times[:, SELF]
        busy, idle, lost = _busy_idle_lost(view, core)
        communication = self_time[view.merged.is_collective[core.op_rows]].sum()
        exposed = summary.exposed
        if view.selection.steps is not None:
            exposed = int(summary.steps.communication[view.step_mask(core)].sum())
        rows.append(
            {
                "core": core.id,
                "host": core.host,
                "kind": summary.device.kind,
                "busy": busy,
                "idle": idle,
                "window": busy + idle,
                "lost": lost,
                "compute": self_time.sum() - communication,
                "communication": communication,
                "exposed": min(exposed, busy),
                "launches": view.in_steps(core, summary.launch_step).sum(),
                "steps": (summary.steps.complete & view.step_mask(core)).sum(),
                "computed": core.computed,
                "device": summary.device.model,
                "plane": summary.device.label,
                "capture": view.merged.captures[core.capture].blob.name,
            }
        )
    return frame_of_rows(TABLES["cores"], rows)


def _by_cause(core: Core, chosen: Flags, idle: float) -> Floats:
    """The core's charged gaps, brought to a sum of `idle`. `chosen` selects rows of them."""
    charged = core.summary.idle
    times = sum_by(charged.cause[chosen], charged.time[chosen], len(charged.causes)).astype(float)
    if times.sum() > idle:  # gaps are in the host's clock, and a TPU's idle time in its own
        times *= idle / times.sum()
    else:  # the rest is in gaps too short to list, or between a step line's ends and the ops
        times[0] += idle - times.sum()
    return times


def idle_per_step(view: View, among: Sequence[Core]) -> dict[Cause, float]:
    """Mean per core over the complete steps that have a period, in picoseconds."""
    sums: dict[Cause, float] = defaultdict(float)
    counted = 0
    for core in among:
        idle = idle_by_step(core)
        timed = core.summary.steps.complete & view.step_mask(core) & ~np.isnan(idle)
        if timed.any():
            chosen = np.append(timed, False)[core.summary.idle.step]
            times = _by_cause(core, chosen, idle[timed].sum()) / timed.sum()
            for cause, time in zip(core.summary.idle.causes, times.tolist(), strict=True):
                sums[cause] += time
            counted += 1
    return {cause: time / counted for cause, time in sums.items()}


def idle_in_all(view: View, among: Sequence[Core]) -> dict[Cause, float]:
    sums: dict[Cause, float] = defaultdict(float)
    for core in among:
        chosen = view.in_steps(core, core.summary.idle.step)
        times = _by_cause(core, chosen, _busy_idle_lost(view, core)[1])
        for cause, time in zip(core.summary.idle.causes, times.tolist(), strict=True):
            sums[cause] += time
    return sums


def idle(view: View) -> pd.DataFrame:
    sums, per_step = idle_in_all(view, view.cores), idle_per_step(view, view.cores)
    absent = 0.0 if UNEXPLAINED in per_step else np.nan
    rows = [
        {
            "cause": cause.name,
            "kind": cause.kind,
            "idle": time,
            "per_step": per_step.get(cause, absent),
            "share": time / sum(sums.values()),
        }
        for cause, time in sorted(sums.items(), key=lambda item: -item[1])
        if time > 0
    ]
    return frame_of_rows(TABLES["idle"], rows)
