"""Compares two runs by module and phase, so that renumbered ops change nothing."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from xtrace.analyses.frames import frame
from xtrace.analyses.hierarchy import hierarchy
from xtrace.analyses.modules import by_phase, module_rows, own_time_by_step
from xtrace.analyses.steps import steps
from xtrace.arrays import Floats
from xtrace.errors import XtraceError
from xtrace.merge.view import View
from xtrace.reduce.model import SELF
from xtrace.scopes import PHASES
from xtrace.tables import DIFF

# Noise is this many standard errors of the difference.
_NOISE_WIDTH = 2.5
_MAD_TO_DEVIATION = 1.4826
_MEDIAN_ERROR = 1.2533  # the standard error of a median, over that of a mean
_ROUNDING = 1e-9


class StepChange(NamedTuple):
    """Median periods in microseconds; NaN where a trace has none."""

    old: float
    new: float
    noise: float  # NaN without two periods on each side
    # The same of the means, which show what slows down only some of the steps.
    means: StepChange | None = None

    @property
    def relative(self) -> float:
        return self.new / self.old - 1 if self.old > 0 else math.nan

    @property
    def is_noise(self) -> bool:
        return abs(self.new - self.old) <= self.noise

    def growth_past(self, threshold: float) -> tuple[str, float] | None:
        """Which average grew by more than the threshold and than its noise, and by how much."""
        for average, change in (("median", self), ("mean", self.means)):
            if change and change.relative > threshold + _ROUNDING and not change.is_noise:
                return average, change.relative
        return None


def step_change(old: View, new: View) -> StepChange:
    (medians, median_errors, means, mean_errors) = zip(
        *map(_period_estimates, (old, new)), strict=True
    )
    of_means = StepChange(means[0], means[1], _NOISE_WIDTH * math.hypot(*mean_errors))
    return StepChange(medians[0], medians[1], _NOISE_WIDTH * math.hypot(*median_errors), of_means)


def _period_estimates(view: View) -> tuple[float, float, float, float]:
    """The median and the mean period, each with its standard error."""
    table = steps(view)
    periods = table.period_us[table.complete].dropna().to_numpy()
    if len(periods) < 2:
        only = float(periods[0]) if len(periods) else math.nan
        return only, math.nan, only, math.nan
    median, root = float(np.median(periods)), math.sqrt(len(periods))
    deviation = _MAD_TO_DEVIATION * float(np.median(np.abs(periods - median)))
    return (
        median,
        _MEDIAN_ERROR * deviation / root,
        float(periods.mean()),
        float(periods.std(ddof=1)) / root,
    )


def has_steps(view: View) -> bool:
    return any(times.per_step is not None for times in view.core_times)


def diff(old: View, new: View) -> pd.DataFrame:
    for view in (old, new):
        if not view.merged.cores:
            raise XtraceError(
                f"{view.merged.captures[0].blob.name}: it has no device op, so there is nothing to "
                "compare. `xtrace check` says why."
            )
    per_step = has_steps(old) and has_steps(new)
    before, after = _side(old, per_step).align(_side(new, per_step), join="outer", axis=0)
    added, removed = before.total.isna().to_numpy(), after.total.isna().to_numpy()
    noise = _NOISE_WIDTH * np.hypot(before.error.where(~added, 0), after.error.where(~removed, 0))
    before, after = before.fillna(0), after.fillna(0)
    delta = after - before
    is_same = delta.total.abs() <= np.fmax(noise, _ROUNDING * before.total)
    status = np.select(
        [added, removed, is_same, delta.total > 0],
        ["added", "removed", "unchanged", "slower"],
        "faster",
    )
    columns = {
        "module": delta.index.tolist(),
        "depth": [path.count("/") for path in delta.index],
        "old": before.total,
        "new": after.total,
        "delta": delta.total,
        "self_delta": delta.own,
        **{f"{phase}_delta": delta[phase] for phase in PHASES},
        "noise": noise,
        "status": status.tolist(),
        "basis": ["step" if per_step else "capture"] * len(delta),
    }
    table = frame(DIFF, columns)
    return table.iloc[np.argsort(-table.self_delta_us.abs().to_numpy(), kind="stable")].reset_index(
        drop=True
    )


def _side(view: View, per_step: bool) -> pd.DataFrame:
    tree, rows = hierarchy(view), module_rows(view)
    cores = max(sum(core.computed for core in view.cores), 1)
    per_op = view.times.per_step if per_step else view.times.op_times[:, SELF] / cores
    columns = {
        "total": tree.total(per_op),
        "own": tree.own(per_op),
        **dict(zip(PHASES, by_phase(view, per_op).T, strict=True)),
        "error": _standard_errors(view) if per_step else np.full(len(tree), np.nan),
    }
    index = pd.Index([tree.paths[row] for row in rows.tolist()], dtype=object)
    return pd.DataFrame({name: values[rows] for name, values in columns.items()}, index=index)


def _standard_errors(view: View) -> Floats:
    """Of each module's mean time per step."""
    unknown = np.full(len(hierarchy(view)), np.nan)
    complete = steps(view).complete.to_numpy()
    if complete.sum() < 2:
        return unknown
    try:
        own = own_time_by_step(view)[1][:, complete]
    except XtraceError:  # the files are gone, but the means are known without them
        return unknown
    errors: Floats = hierarchy(view).with_submodules(own).std(axis=1, ddof=1) / np.sqrt(
        own.shape[1]
    )
    return errors
