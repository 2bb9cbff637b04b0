"""The mean step, or without steps the mean core's time, as three parts that add up to it."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from xtrace.analysis.cores import window
from xtrace.analysis.steps import step_time
from xtrace.base.arrays import PS_PER_US
from xtrace.base.memo import remembered
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View

PART_LABELS = {"compute": "Compute", "communication": "Exposed communication", "idle": "Idle"}


class Part(NamedTuple):
    name: str  # "compute", "communication" or "idle"
    label: str
    time_us: float
    share: float


class Split(NamedTuple):
    is_per_step: bool
    compute_us: float
    communication_us: float  # exposed
    idle_us: float  # NaN for a step without a period, whose length is then its busy time

    @property
    def length_us(self) -> float:
        idle_us = 0 if math.isnan(self.idle_us) else self.idle_us
        return self.compute_us + self.communication_us + idle_us

    @property
    def parts(self) -> list[Part]:
        times = self.compute_us, self.communication_us, self.idle_us
        named = zip(PART_LABELS.items(), times, strict=True)
        return [Part(name, label, time, time / self.length_us) for (name, label), time in named]

    @property
    def whole(self) -> str:
        """What the shares are of, in words."""
        if not self.is_per_step:
            return "a core's time"
        return "the step's busy time" if math.isnan(self.idle_us) else "the mean step"

    def record(self) -> dict[str, Any]:
        times = {f"{p.name}_us": None if math.isnan(p.time_us) else p.time_us for p in self.parts}
        return {"per_step": self.is_per_step, "length_us": self.length_us, **times}


@remembered
def step_split(view: View) -> Split | None:
    """None if no time passes."""
    is_per_step = view.basis.is_per_step
    if is_per_step and (step := step_time(view)):
        found = Split(is_per_step, step.compute_us, step.communication_us, step.idle_us)
    else:
        windows = [window(view, core) for core in working_cores(view)]
        divisor = PS_PER_US * view.divisor
        communication = sum(own.exposed for own in windows) / divisor
        compute = sum(own.busy for own in windows) / divisor - communication
        idle = sum(own.idle for own in windows) / divisor
        found = Split(is_per_step, compute, communication, idle)
    return found if found.length_us > 0 else None


def compute_scale(view: View) -> float:
    """The time that passes for each unit of compute ops' time. Below 1 where they overlap."""
    step, op_time = step_split(view), view.times.all_compute
    return step.compute_us * PS_PER_US / op_time if step and op_time else 1.0


def working_cores(view: View) -> list[Core]:
    """A core that only copied is idle nearly always, which says nothing about the job."""
    return [core for core in view.cores if core.computed] or view.cores
