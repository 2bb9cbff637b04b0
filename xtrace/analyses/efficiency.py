"""FLOP/s and bytes/s against the core's peaks, for ops whose cost the capture records."""

from __future__ import annotations

from typing import Any

import numpy as np

from xtrace.analyses.frames import ratio
from xtrace.arrays import Floats, flags
from xtrace.merge.view import View, remembered
from xtrace.reduce.model import COUNT, SELF, TOTAL

_PS_PER_S = 1e12


@remembered
def costs(view: View) -> Floats:
    """Per op: flops, bytes and HBM bytes of one execution, or NaN."""
    stated = [(op.flops, op.bytes, op.hbm_bytes) for op in view.merged.ops]
    return np.array(stated, np.float64).reshape(-1, 3)


def work(view: View) -> Floats:
    """Per op: the three costs of all its executions, then the time that each of them took."""
    times, cost = view.times.op_times, costs(view)
    counts = ~np.isnan(cost) & (cost >= 0)
    seconds = times[:, TOTAL, None] / _PS_PER_S
    if peak := _common({core.summary.device.peak_flops for core in view.cores}):
        # A kernel states its own cost, often without what masks skip. Past the peak it is untrue.
        rows = np.flatnonzero(cost[:, 0] * times[:, COUNT] > peak * seconds[:, 0])
        untrue = [row for row in rows.tolist() if view.merged.ops[row].category == "custom-call"]
        counts[untrue] = False
    return np.hstack([np.where(counts, cost * times[:, COUNT, None], 0), counts * seconds])


def leaf_work(view: View) -> Floats:
    """`work` without loops and other containers, whose costs include those of their bodies."""
    times = view.times.op_times
    is_control_flow = flags(op.is_control_flow for op in view.merged.ops)
    is_leaf = (times[:, SELF] == times[:, TOTAL]) & ~is_control_flow
    return np.where(is_leaf[:, None], work(view), 0.0)


def rates(view: View, summed_work: Floats) -> dict[str, Any]:
    flops, accessed, hbm = ratio(summed_work[:, :3], summed_work[:, 3:]).T
    devices = [core.summary.device for core in view.cores]
    of_flops = ratio(flops, _common({device.peak_flops for device in devices}))
    of_bandwidth = ratio(hbm, _common({device.peak_hbm_bytes for device in devices}))
    bound = np.where(of_flops >= of_bandwidth, "compute", "memory").astype(object)
    bound[~(of_flops + of_bandwidth > 0)] = None
    return {
        "flops_per_s": flops,
        "bytes_per_s": accessed,
        "peak_flops_share": of_flops,
        "peak_bandwidth_share": of_bandwidth,
        "bound": bound,
    }


def _common(peaks: set[float | None]) -> float:
    return (peaks.pop() or 0.0) if len(peaks) == 1 else 0.0
