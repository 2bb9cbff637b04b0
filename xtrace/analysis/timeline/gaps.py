"""Where on the timeline a cause of idle time can be seen."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace.analysis.timeline.lanes import IDLE_LANE
from xtrace.analysis.timeline.spans import Place
from xtrace.analysis.timeline.store import Built
from xtrace.base.arrays import Floats, flags, weigh
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View


class IdleStep(NamedTuple):
    """From a step's start to the next one's, in the run's clock."""

    capture: int
    core: int
    begin: int
    end: int


def idle_step(view: View, cause: str) -> IdleStep | None:
    """A step that is typical of a cause, on the core that loses most to it. Needs no events.

    `cause` is a name or a kind of the table `idle`. Any other text stands for all idle time.
    """
    for wanted in (cause, None):
        by_core = {core: _idle_by_step(view, core, wanted) for core in view.cores}
        core = max(by_core, key=lambda core: by_core[core].sum(), default=None)
        if core is not None and (times := by_core[core]).any():
            # The median by time, since a rare pause is absent from the median step.
            order = np.argsort(times, kind="stable")
            at = order[np.searchsorted(np.cumsum(times[order]), times.sum() / 2)]
            edges = np.hstack([core.summary.first, core.summary.steps.start, core.summary.last])
            return IdleStep(core.capture, core.id, *(edges[at : at + 2] + core.offset).tolist())
    return None


def _idle_by_step(view: View, core: Core, cause: str | None) -> Floats:
    """The time before the first step comes first."""
    idle = core.summary.idle
    is_meant = flags(cause in (None, each.name, each.kind) for each in idle.causes)[idle.cause]
    is_meant &= view.in_steps(core, idle.step)
    return weigh(idle.last_step[is_meant] + 1, idle.time[is_meant], len(core.step_numbers) + 1)


def longest_gap(built: Built, begin: int, end: int) -> Place | None:
    """Of those that start between these times of the run's clock."""
    if built.idle is None:
        return None
    offset = built.group.offset
    rows = np.arange(*np.searchsorted(built.idle.start, [begin - offset, end - offset]))
    if not len(rows):
        return None
    return Place(built.group.id, IDLE_LANE, int(rows[built.idle.length(rows).argmax()]))
