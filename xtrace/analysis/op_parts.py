"""The step's busy time, divided among the ops."""

from __future__ import annotations

import numpy as np

from xtrace.analysis.collectives import exposed_by_op
from xtrace.analysis.split import compute_scale
from xtrace.base.arrays import PS_PER_US, Floats
from xtrace.base.memo import remembered
from xtrace.store.merge.view import View


@remembered
def op_parts_us(view: View) -> Floats:
    """Each selected op's part of the step's busy time. For a collective, its exposed time.

    Compute ops that run side by side share the time that passes. One that never ran has no part.
    """
    computing, exposed = view.op_time * compute_scale(view), exposed_by_op(view) * view.op_share
    return np.nan_to_num(np.where(view.merged.ops.is_compute, computing, exposed) / PS_PER_US)
