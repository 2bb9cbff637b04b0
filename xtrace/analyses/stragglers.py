"""Finds the core that the others wait for, step after step."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from xtrace.arrays import PS_PER_US, Floats, join, sum_by
from xtrace.merge.model import Core, Merged
from xtrace.merge.view import View, remembered

LEAST_EXCESS = 0.10
LEAST_SHARE_OF_STEPS = 0.8
LEAST_STEPS = 3
_LEAST_EXCESS_OVER_NOISE = 3
_LEVEL_NUMBER = re.compile(r"(?<!\d)\d+(?=/|$)")


class Straggler(NamedTuple):
    cores: list[Core]  # several for a megacore chip or a host
    excess: float  # over the median of its peers, as a share of theirs
    cost_us: float  # per step
    steps: int
    of_steps: int
    module: str
    module_us: float


@remembered
def straggler(view: View) -> Straggler | None:
    """One device, or else all those of one host."""
    by_device, by_host = defaultdict(list), defaultdict(list)
    for core in _peers(view):
        by_device[core.device_id].append(core)
        by_host[core.host].append(core)
    single, whole_host = (_slowest(view, list(units.values())) for units in (by_device, by_host))
    return whole_host if whole_host and _all_are_slow(view, whole_host) else single


def _all_are_slow(view: View, slow: Straggler) -> bool:
    compute = np.nanmedian(_compute_by_step(view, [[core] for core in slow.cores]), axis=1)
    return bool(compute.max() - compute.min() < slow.cost_us * PS_PER_US / 2)


def _slowest(view: View, devices: list[list[Core]]) -> Straggler | None:
    if len(devices) < 2:
        return None
    compute = _compute_by_step(view, devices)
    compute = compute[:, (~np.isnan(compute)).sum(axis=0) >= 2]
    if compute.shape[1] < LEAST_STEPS:
        return None
    slowest = int(np.bincount(np.nanargmax(compute, axis=0)).argmax())
    compute = compute[:, ~np.isnan(compute[slowest])]
    own, others = compute[slowest], np.delete(compute, slowest, axis=0)
    typical = np.nanmedian(others, axis=0)
    is_late = (
        (own >= np.nanmax(others, axis=0)) & (own >= (1 + LEAST_EXCESS) * typical) & (typical > 0)
    )
    if is_late.sum() < max(LEAST_STEPS, LEAST_SHARE_OF_STEPS * len(own)):
        return None
    cost = float(np.median((own - typical)[is_late]))
    # On shared CPUs, equal devices differ by more than 10% through scheduling alone.
    if cost < _LEAST_EXCESS_OVER_NOISE * _noise(others):
        return None
    module, module_time = _where(view.merged, devices, slowest)
    excess = cost / float(np.median(typical[is_late]))
    counts = int(is_late.sum()), len(own)
    return Straggler(
        devices[slowest], excess, cost / PS_PER_US, *counts, module, module_time / PS_PER_US
    )


def _peers(view: View) -> list[Core]:
    """The cores whose steps are of the most common kind."""
    stepped = [core for core in view.cores if core.computed and core.summary.steps.complete.any()]
    methods = Counter(core.summary.steps.method for core in stepped).most_common(1)
    return [core for core in stepped if core.summary.steps.method == methods[0][0]]


def _compute_by_step(view: View, devices: list[list[Core]]) -> Floats:
    numbers = np.unique(join([core.step_numbers for cores in devices for core in cores]))
    compute = np.full((len(devices), len(numbers)), np.nan)
    for row, cores in enumerate(devices):
        for core in cores:
            chosen = core.summary.steps.complete & view.step_mask(core)
            columns = np.searchsorted(numbers, core.step_numbers[chosen])
            compute[row, columns] = np.fmax(
                compute[row, columns], core.summary.steps.compute[chosen]
            )
    return compute


def _noise(compute: Floats) -> float:
    """How far a device typically is from its peers in a step, or alone from its own median."""
    reference = np.nanmedian(compute, axis=0) if len(compute) > 1 else np.nanmedian(compute)
    return float(np.nanmedian(np.abs(compute - reference)))


def _where(merged: Merged, devices: list[list[Core]], slowest: int) -> tuple[str, float]:
    """The module in whose own ops the device loses most; `layer_*/mlp` if it does so in all alike."""

    def by_module(core: Core) -> Floats:
        summary = core.summary
        time = summary.step_self_time * ~merged.is_collective[core.op_rows]
        sums = sum_by(merged.op_module[core.op_rows], time, len(merged.modules))
        return sums / int(summary.steps.complete.sum())

    times = np.array([np.max([by_module(core) for core in cores], axis=0) for cores in devices])
    excess = times[slowest] - np.median(np.delete(times, slowest, axis=0), axis=0)
    by_series: dict[str, float] = defaultdict(float)
    for module, time in zip(merged.modules, excess.tolist(), strict=True):
        by_series[_LEVEL_NUMBER.sub("*", module)] += time
    series = max(by_series, key=by_series.__getitem__)
    if by_series[series] > 2 * excess.max():
        return series, by_series[series]
    return merged.modules[int(excess.argmax())], float(excess.max())
