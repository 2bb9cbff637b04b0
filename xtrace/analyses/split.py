"""The mean step, or without steps the time of all cores, as three parts that add up to it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from xtrace.analyses.collectives import exposed_by_op
from xtrace.analyses.cores import window
from xtrace.analyses.efficiency import op_floor
from xtrace.analyses.steps import step_time
from xtrace.arrays import PS_PER_US, Floats
from xtrace.merge.model import Core
from xtrace.merge.view import View, remembered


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


@remembered
def op_parts_us(view: View) -> Floats:
    """Each selected op's part of the step's busy time. For a collective, its exposed time.

    Compute ops that run side by side share the time that passes.
    """
    ops, step = view.merged.ops, parts(view)
    scale = step.compute_us / (view.times.all_compute or 1) if step else 0
    exposed_us = exposed_by_op(view) * view.op_mask / PS_PER_US
    return np.where(ops.is_compute, view.op_time * scale, exposed_us)


@remembered
def floor_parts_us(view: View) -> Floats:
    """The part of those that FLOPs and bytes need at peak; NaN where it is not known."""
    return np.minimum(op_floor(view) / PS_PER_US, op_parts_us(view))


def working_cores(view: View) -> list[Core]:
    """A core that only copied is idle nearly always, which says nothing about the job."""
    return [core for core in view.cores if core.computed] or view.cores
