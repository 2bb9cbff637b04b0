"""The times of a run's modules and how they vary, in the form in which runs are compared."""

from __future__ import annotations

import math

import numpy as np
from msgspec.structs import replace

from xtrace.analysis.collectives import exposed_by_op, waiting_share
from xtrace.analysis.hierarchy import hierarchy
from xtrace.analysis.loops import layer_times
from xtrace.analysis.modules import module_rows
from xtrace.analysis.noise import Sample
from xtrace.analysis.step_modules import time_by_step
from xtrace.analysis.steps import step_numbers
from xtrace.base.arrays import PS_PER_US, Floats, Ints
from xtrace.base.errors import XtraceError
from xtrace.base.memo import remembered
from xtrace.hlo.scopes import PHASES
from xtrace.inputs.figures import Module, Modules, Spread
from xtrace.store.merge.view import View

# A spread keeps four digits. A lone stall must still count as one, so its size is rounded up.
_UPWARDS = 1.001
_LEAST_LAYERED_SHARE, _MOST_LAYERS = 0.005, 256  # which keep a baseline small


@remembered
def modules_per_step(view: View) -> Modules:
    """With several series, only the modules that run in the steps of the view's."""
    tree, rows, per_op = hierarchy(view), module_rows(view), view.times.per_step
    if len(view.by_series) > 1:
        rows = rows[tree.total(per_op)[rows] > 0]
    waiting = np.minimum(exposed_by_op(view) * waiting_share(view), per_op)
    host_wait = per_op * view.merged.ops.waits_for_host
    times = {**_by_phase(view, per_op), "waiting": waiting, "host_wait": host_wait}
    steps = len(step_numbers(view.basis.averaged))
    spreads = _spreads(view, rows, steps)
    found = _modules(view, rows, times, steps if spreads else 0, spreads)
    for path, layers in _by_layer(view).items():
        found.times[path] = replace(found.times[path], layers=layers)
    return found


def _by_layer(view: View) -> dict[str, tuple[float, ...]]:
    """Of the heavy modules in scans over layers."""
    found: dict[str, Floats] = {}
    for times in layer_times(view).values():
        for (path, _), own in times.items():
            if len(known := found.get(path, 0 * own)) == len(own):
                found[path] = known + own
    least = _LEAST_LAYERED_SHARE * view.all_op_time
    return {
        path: tuple(map(_short, (own / PS_PER_US).tolist()))
        for path, own in found.items()
        if own.sum() >= least > 0 and len(own) <= _MOST_LAYERS
    }


@remembered
def modules_in_total(view: View) -> Modules:
    """Per core, since two runs may differ in their cores."""
    per_core = view.times.self_time / view.divisor
    return _modules(view, module_rows(view), _by_phase(view, per_core), 0, {})


def _by_phase(view: View, per_op: Floats) -> dict[str, Floats]:
    return {name: per_op * view.merged.ops.phase.equals(name) for name in PHASES}


def _modules(
    view: View,
    rows: Ints,
    per_op: dict[str, Floats],
    steps: int,
    spreads: dict[str, list[Spread | None]],
) -> Modules:
    tree = hierarchy(view)
    columns = {name: (tree.own(time)[rows] / PS_PER_US).tolist() for name, time in per_op.items()}
    columns |= spreads
    modules = {
        path: Module(**{name: own[at] for name, own in columns.items() if own[at]})
        for at, path in enumerate(tree.paths_of(rows))
    }
    return Modules(steps, dict(sorted(modules.items())))


def _spreads(view: View, rows: Ints, steps: int) -> dict[str, list[Spread | None]]:
    if steps < 2:
        return {}
    try:
        cells = time_by_step(view, view.basis.averaged)
    except XtraceError:  # the files are gone, but the means are known without them
        return {}
    own, total = (
        _of_sample(
            Sample.by_group(cells.module, time / PS_PER_US, len(hierarchy(view)), steps), rows
        )
        for time in (cells.own, cells.total)
    )
    differing = [None if whole == part else whole for whole, part in zip(total, own, strict=True)]
    return {"spread": own, "total_spread": differing}


def _of_sample(sample: Sample, rows: Ints) -> list[Spread | None]:
    def spread(
        mean: float, variance: float, log_mean: float, log_variance: float, largest: float
    ) -> Spread | None:
        if not mean:
            return None
        times = _short(math.sqrt(variance)), _short(_UPWARDS * (largest - mean))
        if math.isnan(log_mean):
            return Spread(*times)
        return Spread(*times, _short(math.sqrt(log_variance)), _short(math.log(mean) - log_mean))

    measures = sample.mean, sample.variance, sample.log_mean, sample.log_variance, sample.largest
    return list(map(spread, *(measure[rows].tolist() for measure in measures)))


def _short(value: float) -> float:
    return float(f"{max(round(value, 7), 0):.4g}")
