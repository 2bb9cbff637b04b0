"""Compares two runs by module and phase, so that renumbered ops change nothing."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from xtrace.analysis.hierarchy import hierarchy
from xtrace.analysis.modules import by_phase, module_rows
from xtrace.analysis.noise import Sample, noise_of_modules
from xtrace.analysis.step_modules import time_by_step
from xtrace.base.arrays import Flags, Floats, Ints, flags, ints, join
from xtrace.base.errors import XtraceError
from xtrace.base.rows import Rows
from xtrace.base.tables import DIFF
from xtrace.hlo.scopes import PHASES
from xtrace.store.merge.view import View

ROUNDING = 1e-9


def like_with_like(old: View, new: View) -> tuple[View, View]:
    """Both on the basis of the same series, where they have one in common."""
    for side, view, other in (("old", old, new), ("new", new, old)):
        name = view.merged.captures[0].blob.name
        if not view.merged.cores:
            raise XtraceError(
                f"{name}: it has no device op, so there is nothing to compare. "
                "`xtrace check` says why."
            )
        if _selects_nothing(view) and not _selects_nothing(other):
            raise XtraceError(
                f"{name}: nothing in the {side} run has {view.selection.describe()}, so there is "
                "nothing to compare. Use a filter that fits both runs."
            )
    common = [name for name in (new.basis.series, old.basis.series) if name]
    for name in (name for name in common if name in old.by_series and name in new.by_series):
        return old.by_series[name], new.by_series[name]
    return old, new


def _selects_nothing(view: View) -> bool:
    """By core, step or program. A module or a phase can well be absent from one side."""
    has_program = view.merged.ops.program.where(view.selection.has_program)
    return not any(
        has_program[core.op_rows][times.op_times.executions > 0].any()
        for core, times in zip(view.cores, view.core_times, strict=True)
    )


def is_per_step(old: View, new: View) -> bool:
    """Otherwise both are totals per core, since the runs may differ in their cores."""
    return old.basis.is_per_step and new.basis.is_per_step


def diff(old: View, new: View) -> Rows:
    """The views are those that `like_with_like` returns."""
    per_step = is_per_step(old, new)
    paths = sorted({path for view in (old, new) for path in _shown_paths(view, per_step)})
    (old_rows, before), (new_rows, after) = (_side(view, paths, per_step) for view in (old, new))
    delta = {name: after[name] - before[name] for name in before}
    noise = {name: np.full(len(paths), np.nan) for name in ("total", "own")}
    if per_step and (was := _samples(old, old_rows)) and (now := _samples(new, new_rows)):
        noise = {name: noise_of_modules(was[name], now[name]) for name in noise}

    def direction(name: str) -> Floats:
        is_noise = np.abs(delta[name]) <= np.fmax(noise[name], ROUNDING * before["total"])
        return np.where(is_noise, 0, delta[name])

    change = np.where(direction("total") != 0, direction("total"), direction("own"))
    status = np.select(
        [_is_absent(old, paths), _is_absent(new, paths), change > 0, change < 0],
        ["added", "removed", "slower", "faster"],
        "unchanged",
    )
    columns = {
        "module": paths,
        "depth": [path.count("/") for path in paths],
        "old": before["total"],
        "new": after["total"],
        "delta": delta["total"],
        "self_delta": delta["own"],
        **{f"{phase}_delta": delta[phase] for phase in PHASES},
        "noise": noise["total"],
        "self_noise": noise["own"],
        "status": status.tolist(),
        "basis": ["step" if per_step else "capture"] * len(paths),
    }
    return Rows.of_columns(DIFF, columns).take(np.argsort(-np.abs(delta["own"]), kind="stable"))


def _shown_paths(view: View, per_step: bool) -> list[str]:
    """With several series, only the modules of the one that is compared."""
    tree, rows = hierarchy(view), module_rows(view)
    if per_step and len(view.by_series) > 1:
        rows = rows[tree.total(view.times.per_step)[rows] > 0]
    return tree.paths_of(rows)


def _is_absent(view: View, paths: list[str]) -> Flags:
    """From the whole run: a module whose ops the filters hide is still there."""
    return flags(path not in hierarchy(view).rows for path in paths)


def _side(view: View, paths: list[str], per_step: bool) -> tuple[Ints, dict[str, Floats]]:
    """Each path's row in the view's hierarchy, or -1, and its times."""
    tree = hierarchy(view)
    rows = ints(tree.rows.get(path, -1) for path in paths)
    cores = max(sum(core.computed for core in view.cores), 1)
    per_op = view.times.per_step if per_step else view.times.self_time / cores
    times = {"total": tree.total(per_op), "own": tree.own(per_op), **by_phase(view, per_op)}
    return rows, {name: _at(time, rows) for name, time in times.items()}


def _at(values: Floats, rows: Ints) -> Floats:
    return np.append(values, 0)[rows]


def _samples(view: View, rows: Ints) -> Mapping[str, Sample] | None:
    averaged = view.basis.averaged
    steps = len(np.unique(join([core.step_numbers[own] for core, own in averaged.items()])))
    if steps < 2:
        return None
    try:
        cells = time_by_step(view, averaged)
    except XtraceError:  # the files are gone, but the means are known without them
        return None

    def sample(times: Floats) -> Sample:
        size, *measures = Sample.by_group(cells.module, times, len(hierarchy(view)), steps)
        return Sample(size, *(_at(np.asarray(measure), rows) for measure in measures))

    return {"total": sample(cells.total), "own": sample(cells.own)}
