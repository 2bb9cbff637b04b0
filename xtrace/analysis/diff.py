"""Compares two runs by module and phase, so that renumbered ops change nothing."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from xtrace.analysis.hierarchy import Hierarchy
from xtrace.analysis.noise import Sample, noise_of_modules
from xtrace.base.arrays import Floats, flags
from xtrace.base.interned import Interned
from xtrace.base.rows import Rows
from xtrace.base.tables import DIFF
from xtrace.hlo.scopes import PHASES
from xtrace.inputs.figures import Module, Modules, Spread

ROUNDING = 1e-9
ABSENT = Module()


class Compared(NamedTuple):
    modules: Modules
    known: Container[str]  # all of the run's: a module whose ops the filters hide is still there


def diff(old: Compared, new: Compared, is_per_step: bool) -> Rows:
    tree = Hierarchy(Interned.of(sorted({*old.modules.times, *new.modules.times})))
    (before, was), (after, now) = _side(old.modules, tree), _side(new.modules, tree)
    delta = {name: after[name] - before[name] for name in before}
    noise = {name: noise_of_modules(was[name], now[name]) for name in was}

    def direction(name: str) -> Floats:
        is_noise = np.abs(delta[name]) <= np.fmax(noise[name], ROUNDING * before["total"])
        return np.where(is_noise, 0, delta[name])

    change = np.where(direction("total") != 0, direction("total"), direction("own"))
    is_absent = [flags(path not in side.known for path in tree.paths) for side in (old, new)]
    status = np.select(
        [*is_absent, change > 0, change < 0], ["added", "removed", "slower", "faster"], "unchanged"
    )
    columns = {
        "module": tree.paths,
        "depth": tree.depth,
        "old_us": before["total"],
        "new_us": after["total"],
        "delta_us": delta["total"],
        "self_delta_us": delta["own"],
        **{f"{phase}_delta_us": delta[phase] for phase in PHASES},
        "noise_us": noise["total"],
        "self_noise_us": noise["own"],
        "status": status.tolist(),
        "basis": ["step" if is_per_step else "capture"] * len(tree),
    }
    return Rows.as_declared(DIFF, columns).take(np.argsort(-np.abs(delta["own"]), kind="stable"))


def self_time(module: Module) -> float:
    return module.forward + module.backward + module.recompute + module.other


def _side(modules: Modules, tree: Hierarchy) -> tuple[dict[str, Floats], dict[str, Sample]]:
    listed = [modules.times.get(path, ABSENT) for path in tree.paths]
    own = np.array(list(map(self_time, listed)), float)
    times = {"own": own, "total": tree.with_submodules(own)}
    for phase in PHASES:
        times[phase] = tree.with_submodules(np.array([getattr(m, phase) for m in listed], float))
    spreads = {
        "own": [module.spread for module in listed],
        "total": [module.total_spread or module.spread for module in listed],
    }
    steps = modules.sampled_steps
    return times, {name: _sample(steps, times[name], own) for name, own in spreads.items()}


def _sample(steps: int, mean: Floats, spreads: Sequence[Spread | None]) -> Sample:
    deviation, above, log_deviation, log_below = (
        np.array([getattr(spread or Spread(), name) for spread in spreads], float)
        for name in Spread.__struct_fields__
    )
    log_mean = np.log(np.where(mean > 0, mean, np.nan)) - log_below
    return Sample(steps, mean, deviation**2, log_mean, log_deviation**2, mean + above)
