"""FLOP/s and bytes/s against the core's peaks, for ops whose cost the capture records."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xtrace.arrays import Flags, Floats, ratio
from xtrace.merge.view import View

_PS_PER_S = 1e12


class Effort(NamedTuple):
    """An amount of work, and the time of the ops that state it."""

    amount: Floats
    seconds: Floats


class Work(NamedTuple):
    flops: Effort
    bytes: Effort
    hbm_bytes: Effort

    def summed(self, add_up: Callable[[Floats], Floats]) -> Work:
        """From the work of each op to that of groups of them."""
        return Work(*(Effort(add_up(part.amount), add_up(part.seconds)) for part in self))


def work(view: View) -> Work:
    """Of all executions of each op."""
    times, ops = view.times, view.merged.ops
    seconds = times.total / _PS_PER_S
    is_credible: Flags = np.ones(len(ops), bool)
    if peak := _common({core.summary.device.peak_flops for core in view.cores}):
        # A kernel states its own cost, often without what masks skip. Past the peak it is untrue.
        is_past_peak = ops.flops * times.executions > peak * seconds
        is_credible = ~(is_past_peak & ops.category.equals("custom-call"))

    def effort(cost: Floats) -> Effort:
        counts = is_credible & (cost >= 0)
        return Effort(np.where(counts, cost * times.executions, 0), np.where(counts, seconds, 0))

    return Work(effort(ops.flops), effort(ops.bytes), effort(ops.hbm_bytes))


def leaf_work(view: View) -> Work:
    """`work` without loops and other containers, whose costs include those of their bodies."""
    is_leaf = (view.times.self_time == view.times.total) & ~view.merged.ops.is_control_flow
    return work(view).summed(lambda per_op: np.where(is_leaf, per_op, 0))


def rates(view: View, done: Work) -> dict[str, Any]:
    devices = [core.summary.device for core in view.cores]
    flops = ratio(*done.flops)
    of_flops = ratio(flops, _common({device.peak_flops for device in devices}))
    of_bandwidth = ratio(ratio(*done.hbm_bytes), _common({d.peak_hbm_bytes for d in devices}))
    bound = np.where(of_flops >= of_bandwidth, "compute", "memory").astype(object)
    bound[~(of_flops + of_bandwidth > 0)] = None
    return {
        "flops_per_s": flops,
        "bytes_per_s": ratio(*done.bytes),
        "peak_flops_share": of_flops,
        "peak_bandwidth_share": of_bandwidth,
        "bound": bound,
    }


def _common(peaks: set[float | None]) -> float:
    return (peaks.pop() or 0.0) if len(peaks) == 1 else 0.0
