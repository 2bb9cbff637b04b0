"""Finds the cores that their peers wait for, step after step."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from xtrace.analysis.hierarchy import hierarchy
from xtrace.base.arrays import Array, Flags, Floats, join, sum_by
from xtrace.base.layers import any_layer
from xtrace.base.memo import remembered
from xtrace.store.merge.groups import peers
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View

LEAST_EXCESS = 0.10
LEAST_SHARE_OF_STEPS = 0.8
LEAST_STEPS = 3
_LEAST_EXCESS_OVER_NOISE = 3
_LEAST_SHARE_OF_WORST = 0.5


class Straggler(NamedTuple):
    """Times are those of the slowest of the cores, in picoseconds per step of the basis."""

    cores: list[Core]
    excess: float  # over the median of its peers, as a share of theirs
    cost: float
    steps: int
    of_steps: int
    module: str
    module_cost: float


def median_core(times: Array) -> Floats:
    """Along the first axis, the median of what is known; of two middle values the lower.

    So it is a time that some core has, and of two cores the slower is measured against the faster.
    """
    if not len(times):
        return np.full(times.shape[1:], np.nan)
    middle = np.maximum((~np.isnan(times)).sum(axis=0) - 1, 0) // 2
    found: Floats = np.take_along_axis(np.sort(times, axis=0), np.array([middle]), axis=0)[0]
    return found


@remembered
def straggler(view: View) -> Straggler | None:
    """The costliest among all sets of peers."""
    found = []
    for cores in peers(view.merged) if len(view.basis.averaged) > 1 else ():
        devices = defaultdict(list)
        for core in cores:
            if core in view.basis.averaged:
                devices[core.device_id].append(core)
        if len(devices) > 1 and (slow := _among(view, list(devices.values()))):
            found.append(slow)
    return max(found, key=lambda slow: slow.cost, default=None)


def _among(view: View, devices: list[list[Core]]) -> Straggler | None:
    compute = _compute_by_step(view, devices)
    compute = compute[:, (~np.isnan(compute)).sum(axis=0) >= 2]
    if compute.shape[1] < LEAST_STEPS:
        return None
    typical, steps = median_core(compute), (~np.isnan(compute)).sum(axis=1)
    needed = np.maximum(LEAST_SHARE_OF_STEPS * steps, LEAST_STEPS)
    is_late = (compute >= (1 + LEAST_EXCESS) * typical) & (typical > 0)
    delay = np.where(is_late.sum(axis=1) >= needed, median_core((compute - typical).T), 0)
    if not delay.max() > 0:
        return None
    is_slow: Flags = delay >= _LEAST_SHARE_OF_WORST * delay.max()
    if is_slow.all():
        return None
    # They must also be the last to arrive, or nobody waits for them.
    is_late &= compute >= np.fmax.reduce(compute[~is_slow], axis=0)
    is_slow &= is_late.sum(axis=1) >= needed
    # On shared CPUs, equal devices differ by more than 10% through scheduling alone.
    is_slow &= delay >= _LEAST_EXCESS_OVER_NOISE * _noise(compute[~is_slow])
    if not is_slow.any():
        return None

    by_module = np.array([_by_module(view, cores) for cores in devices])
    totals = by_module.sum(axis=1)
    worst, usual = int(np.where(is_slow, totals, -1).argmax()), float(median_core(totals))
    cost = float(totals[worst]) - usual
    if not (cost > 0 and usual > 0):
        return None
    module, module_cost = _where(view, by_module[worst] - median_core(by_module))
    return Straggler(
        cores=[core for row in np.flatnonzero(is_slow).tolist() for core in devices[row]],
        excess=cost / usual,
        cost=cost,
        steps=int(is_late[worst].sum()),
        of_steps=int(steps[worst]),
        module=module,
        # A core can lose more in one module than in all, if it is quicker in others.
        module_cost=min(module_cost, cost),
    )


def _compute_by_step(view: View, devices: list[list[Core]]) -> Floats:
    numbers = np.unique(join([core.step_numbers for cores in devices for core in cores]))
    compute = np.full((len(devices), len(numbers)), np.nan)
    for row, cores in enumerate(devices):
        for core in cores:
            steps = core.summary.steps
            chosen = steps.complete & view.step_mask(core) & core.in_series(view.basis.series)
            columns = np.searchsorted(numbers, core.step_numbers[chosen])
            compute[row, columns] = np.fmax(compute[row, columns], steps.compute_ops[chosen])
    return compute


def _noise(compute: Floats) -> float:
    """How far a device typically is from its peers in a step, or alone from its own median."""
    known = compute[:, ~np.isnan(compute).all(axis=0)]
    if not known.size:
        return 0.0
    reference = np.nanmedian(known, axis=0) if len(known) > 1 else np.nanmedian(known)
    return float(np.nanmedian(np.abs(known - reference)))


def _by_module(view: View, cores: list[Core]) -> Floats:
    """Each module's own compute per step, on the slower core of a device."""
    tree = hierarchy(view)
    times = (
        sum_by(
            tree.of_op[core.op_rows],
            view.times_of(core).per_step * view.merged.ops.is_compute[core.op_rows],
            len(tree),
        )
        for core in cores
    )
    return max(times, key=lambda time: float(time.sum()))


def _where(view: View, excess: Floats) -> tuple[str, float]:
    """The module in whose own ops the device loses most; `layer_*/mlp` if it does so in all alike."""
    paths = hierarchy(view).paths
    by_pattern: dict[str, float] = defaultdict(float)
    for module, time in zip(paths, excess.tolist(), strict=True):
        by_pattern[any_layer(module)] += time
    pattern = max(by_pattern, key=by_pattern.__getitem__)
    if by_pattern[pattern] > 2 * excess.max():
        return pattern, by_pattern[pattern]
    return paths[int(excess.argmax())], float(excess.max())
