"""Each op's FLOPs and bytes against the core's peaks: rates, shares of peak, and floors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xtrace.analysis.hierarchy import hierarchy
from xtrace.analysis.split import compute_scale
from xtrace.base.arrays import Array, Flags, Floats, ratio
from xtrace.base.memo import remembered
from xtrace.hlo.cost import Peaks
from xtrace.store.merge.view import View

PS_PER_S = 1e12
_ROUNDING = 1e-9


class Effort(NamedTuple):
    """An amount, and the time of the ops for which it is known, in picoseconds."""

    amount: Floats
    time: Floats


class Work(NamedTuple):
    """Sums that add up from ops to modules. Those before the floors are what rates are made of."""

    flops: Effort
    bytes: Effort
    # In the rest, the amount is a time too.
    known: Effort  # the time of the ops whose cost is known, against that of all ops
    compute: Effort  # what the FLOPs would take at peak, without the ops that beat the peak
    memory: Effort  # what the HBM traffic would take at peak, likewise
    # The same two with those ops, each of which counts for no more than its measured time.
    compute_need: Effort
    memory_need: Effort
    past_peak: Effort  # the time of the ops that beat a peak, against that of all ops
    floor: Effort
    floor_per_step: Effort
    flops_per_step: Effort

    def summed(self, add_up: Callable[[Floats], Floats]) -> Work:
        """From the work of each op to that of groups of them."""
        return Work(*(Effort(add_up(part.amount), add_up(part.time)) for part in self))

    def as_array(self) -> Floats:
        """With a row for each op or group. Rows can be added and subtracted."""
        return np.stack([column for part in self for column in part], axis=-1)

    @classmethod
    def of_array(cls, rows: Floats) -> Work:
        return cls(*map(Effort, rows.T[::2], rows.T[1::2]))


class OpCosts(NamedTuple):
    """Of one event of each op, which on GPU is one of its kernels. NaN where unknown or untrue."""

    flops: Floats
    bytes: Floats
    compute: Floats  # picoseconds at peak, as are the next two
    memory: Floats
    floor: Floats
    passes_flops: Flags  # it ran faster than its FLOPs allow
    passes_bandwidth: Flags


@remembered
def peaks(view: View) -> Peaks:
    """Cores of different kinds have none, except those that the user gave."""
    devices = {core.summary.device.peaks for core in view.cores}
    return (devices.pop() if len(devices) == 1 else Peaks()).replaced_by(view.merged.given_peaks)


@remembered
def peak_flops(view: View) -> Floats:
    """The FLOP/s that each op is held against. NaN where unknown."""
    ops = view.merged.ops
    by_type = np.array([peaks(view).flops_in(dtype) for dtype in ops.dtype.values], np.float64)
    rates: Floats = by_type[ops.dtype.codes] * ops.speedup
    return rates


@remembered
def op_costs(view: View) -> OpCosts:
    times, ops, peak = view.times, view.merged.ops, peaks(view)
    flops, size, in_hbm = (
        np.where(cost >= 0, cost, np.nan) / ops.kernels
        for cost in (ops.flops, ops.bytes, ops.hbm_bytes)
    )
    compute = PS_PER_S * flops / peak_flops(view)
    memory = PS_PER_S * in_hbm / (peak.bandwidth or np.nan)
    mean = ratio(times.total, times.executions)
    passes_flops, passes_bandwidth = (least > mean * (1 + _ROUNDING) for least in (compute, memory))
    # A kernel states its own cost, often without what masks skip. Past the peak it is untrue.
    is_kernel = ops.category.equals("custom-call")
    is_stated = is_kernel & ~(ops.has_computed_cost & ops.dtype.where(bool))
    for column in (flops, size, compute, memory):
        column[is_stated & passes_flops] = np.nan
    memory[is_stated & passes_bandwidth] = np.nan
    floor = np.fmax(compute, memory)
    return OpCosts(flops, size, compute, memory, floor, passes_flops, passes_bandwidth)


@remembered
def is_leaf(view: View) -> Flags:
    """False for loops and other containers, whose stated costs include those of their bodies."""
    times, ops = view.times, view.merged.ops
    leaves: Flags = (times.self_time == times.total) & (
        ops.has_computed_cost | ~ops.is_control_flow
    )
    return leaves


def has_only_a_floor(view: View) -> Flags:
    """Kernels of which only the least bytes are known. A rate from those would be too low."""
    ops = view.merged.ops
    return ops.has_computed_cost & np.isnan(ops.flops)


@remembered
def op_floor(view: View) -> Floats:
    """Each op's floor on the basis: a part of `view.op_time`. NaN where it has none."""
    return _floor(view, view.op_executions, view.op_time)


def _floor(view: View, executions: Array, time: Floats) -> Floats:
    """Collectives and waits have none, since the core's peaks do not set their time."""
    ops = view.merged.ops
    has_floor = is_leaf(view) & ops.is_compute & ~ops.category.equals("copy-done")
    # Ops that overlap share the time that passes, or their floors could exceed the step.
    most = time * min(compute_scale(view), 1)
    return np.where(has_floor, np.minimum(op_costs(view).floor * executions, most), np.nan)


@remembered
def work(view: View) -> Work:
    """Of each op. One that only another series runs has the rates of all its executions."""
    if not view.is_one_of_several_series:
        return _work(view, False)
    return _work(view, view.op_executions > 0)


def _work(view: View, on_basis: Flags | bool) -> Work:
    """The rates of the ops that `on_basis` marks leave out their executions in other steps."""
    times, costs, leaves = view.times, op_costs(view), is_leaf(view)
    executions = np.where(on_basis, view.op_executions, times.executions)
    self_time = np.where(on_basis, view.op_time, times.self_time)
    nested = (times.total - times.self_time) * (executions / np.maximum(times.executions, 1))
    total, has_rates = self_time + nested, ~has_only_a_floor(view)

    def effort(amount: Floats, time: Floats, counts: Flags | bool = True) -> Effort:
        counts = counts & ~np.isnan(amount)
        return Effort(np.where(counts, amount, 0), np.where(counts, time, 0))

    def in_all(cost: Floats, counts: Flags | bool = True) -> Effort:
        return effort(cost * executions, total, has_rates & counts)

    def need(least: Floats) -> Effort:
        return effort(np.minimum(least * executions, total), total, has_rates)

    def floor(executions: Array, time: Floats) -> Effort:
        return effort(_floor(view, executions, time), time)

    is_known = leaves & has_rates & ~(np.isnan(costs.flops) & np.isnan(costs.bytes))
    passes = costs.passes_flops | costs.passes_bandwidth
    return Work(
        flops=in_all(costs.flops),
        bytes=in_all(costs.bytes),
        known=Effort(self_time * is_known, self_time),
        compute=in_all(costs.compute, ~costs.passes_flops),
        memory=in_all(costs.memory, ~costs.passes_bandwidth),
        compute_need=need(costs.compute),
        memory_need=need(costs.memory),
        past_peak=Effort(total * passes, total),
        floor=floor(times.executions, times.self_time),
        floor_per_step=floor(times.executions_per_step, times.per_step),
        flops_per_step=effort(costs.flops * times.executions_per_step, times.total, leaves),
    )


@remembered
def leaf_work(view: View) -> Work:
    """What can be summed: `work` without the costs of containers and the ops of other series."""
    every = _work(view, True) if view.is_one_of_several_series else work(view)
    leaves = is_leaf(view)
    return every.summed(lambda per_op: np.where(leaves, per_op, 0))._replace(known=every.known)


@remembered
def module_work(view: View) -> Work:
    """The work of each row of the hierarchy, with its submodules."""
    return leaf_work(view).summed(hierarchy(view).total)


def rates(view: View, done: Work) -> dict[str, Any]:
    """The columns on efficiency, for the ops or groups in `done`."""
    of_flops, of_bandwidth = (np.minimum(ratio(*part), 1) for part in (done.compute, done.memory))
    compute, memory = _known(done.compute_need), _known(done.memory_need)
    bound = np.where(compute >= memory, "compute", "memory").astype(object)
    bound[~(compute + memory > 0)] = None
    floor, floor_per_step = _known(done.floor), _known(done.floor_per_step)
    if view.basis.is_per_step:  # an op that runs in no averaged step has no time there either
        floor_per_step = np.where(np.isnan(floor), np.nan, done.floor_per_step.amount)
    return {
        "flops_per_s": PS_PER_S * ratio(*done.flops),
        "bytes_per_s": PS_PER_S * ratio(*done.bytes),
        "peak_flops_share": of_flops,
        "peak_bandwidth_share": of_bandwidth,
        "bound": bound,
        "floor": floor,
        "above_floor": np.maximum(done.floor.time - floor, 0),
        "floor_per_step": floor_per_step,
        "above_floor_per_step": np.maximum(done.floor_per_step.time - floor_per_step, 0),
        "flops_per_step": _known(done.flops_per_step),
        "cost_coverage": ratio(*done.known),
        "past_peak": done.past_peak.amount > 0,
    }


def cost_sources(view: View) -> Any:
    ops = view.merged.ops
    sources = np.where(ops.has_computed_cost, "computed", "capture").astype(object)
    sources[np.isnan(ops.flops) & np.isnan(ops.bytes)] = None
    return sources


def _known(part: Effort) -> Floats:
    return np.where(part.time > 0, part.amount, np.nan)
