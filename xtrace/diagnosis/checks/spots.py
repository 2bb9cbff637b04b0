"""The steps in which findings are best seen."""

from __future__ import annotations

import numpy as np

from xtrace.base.arrays import Flags, flags, sum_by
from xtrace.diagnosis.checks.finding import Spot
from xtrace.store.merge.model import Core


def in_usual_step(core: Core, chosen: Flags, text: str) -> Spot:
    """The one of median length among the chosen steps, or all the time if none is chosen."""
    steps, rows = core.summary.steps, np.flatnonzero(chosen)
    if not len(rows):
        return Spot(core.capture, core.id, None, text)
    row = rows[np.argsort((steps.stop - steps.start)[rows], kind="stable")[len(rows) // 2]]
    times = int(steps.start[row]) + core.offset, int(steps.stop[row]) + core.offset
    return Spot(core.capture, core.id, times, text)


def steps_idle_for(core: Core, kind: str, name: str = "") -> Flags:
    """The steps that idle for this cause at least as long as the mean step does."""
    idle = core.summary.idle
    is_cause = flags(cause.kind == kind and name in ("", cause.name) for cause in idle.causes)
    rows = is_cause[idle.cause] & idle.in_step
    waited = sum_by(idle.step[rows], idle.time[rows], len(core.summary.steps))
    found: Flags = (waited > 0) & (waited * len(waited) >= waited.sum())
    return found
