"""The time in which a core is within a program, but runs no op."""

from __future__ import annotations

import numpy as np

from xtrace.analysis.idle import idle_per_step
from xtrace.analysis.split import working_cores
from xtrace.base.arrays import PS_PER_US
from xtrace.base.memo import remembered
from xtrace.diagnosis.causes.op_profile import OpGroup, OpProfile
from xtrace.diagnosis.causes.workload import FLOPS_PER_BYTE
from xtrace.store.merge.view import View
from xtrace.store.reduce.idle import BETWEEN_OPS


@remembered
def between_ops_us(view: View) -> float:
    """Per step. A filter on ops leaves it out, since it is no op's."""
    by_cause = {} if view.selection.filters_ops else idle_per_step(view, working_cores(view))
    return by_cause.get(BETWEEN_OPS, 0) / PS_PER_US


def with_gaps(profile: OpProfile, copies: OpGroup) -> float:
    """A CPU hands a large copy to other threads, and most of its time shows as a gap after it."""
    if profile.device != "cpu" or not profile.has_times:
        return copies.weight
    each = np.fmax(profile.ops.bytes, profile.ops.flops / FLOPS_PER_BYTE)
    work = np.nan_to_num(each * profile.view.op_executions) * ~profile.ops.is_control_flow
    share = work[copies.rows].sum() / max(work.sum(), 1)
    return copies.weight + float(share) * between_ops_us(profile.view)
