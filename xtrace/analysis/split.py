"""The mean step, or without steps the time of all cores, as three parts that add up to it."""

from __future__ import annotations

import math
from typing import NamedTuple

from xtrace.analysis.cores import window
from xtrace.analysis.steps import step_time
from xtrace.base.arrays import PS_PER_US
from xtrace.base.memo import remembered
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View


class Parts(NamedTuple):
    compute_us: float
    communication_us: float  # exposed
    idle_us: float  # NaN for a step without a period

    @property
    def length_us(self) -> float:
        idle_us = 0 if math.isnan(self.idle_us) else self.idle_us
        return self.compute_us + self.communication_us + idle_us


@remembered
def parts(view: View) -> Parts | None:
    if view.basis.is_per_step and (step := step_time(view)):
        found = Parts(*(time / PS_PER_US for time in (step.compute, step.communication, step.idle)))
    else:
        windows = [window(view, core) for core in working_cores(view)]
        communication = sum(own.exposed for own in windows) / PS_PER_US
        compute = sum(own.busy for own in windows) / PS_PER_US - communication
        found = Parts(compute, communication, sum(own.idle for own in windows) / PS_PER_US)
    return found if found.length_us > 0 else None


def compute_scale(view: View) -> float:
    """The time that passes for each unit of compute ops' time. Below 1 where they overlap."""
    step, op_time = parts(view), view.times.all_compute
    return step.compute_us * PS_PER_US / op_time if step and op_time else 1.0


def working_cores(view: View) -> list[Core]:
    """A core that only copied is idle nearly always, which says nothing about the job."""
    return [core for core in view.cores if core.computed] or view.cores
