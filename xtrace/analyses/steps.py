"""Steps across cores, their series, and where the time of one goes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xtrace.arrays import PS_PER_US, Array, Floats, join, ratio
from xtrace.merge.model import Core
from xtrace.merge.view import View, remembered
from xtrace.reduce.model import Series
from xtrace.rows import Rows
from xtrace.tables import TABLES


class StepTime(NamedTuple):
    """Of the series of the basis, in picoseconds. The three parts sum to `mean`."""

    series: Series
    steps: int
    complete: int
    averaged: int
    mean: float  # NaN without a period, as are the next two and `idle`
    median: float
    p99: float
    compute: float  # NaN without a complete step, as is the next
    communication: float
    idle: float


@remembered
def steps(view: View) -> Rows:
    chosen = {core: view.step_mask(core) for core in view.cores}

    def gathered(measure: Callable[[Core], Array]) -> Array:
        return join([measure(core)[mask] for core, mask in chosen.items()])

    number, first, row = np.unique(
        gathered(lambda core: core.step_numbers), return_index=True, return_inverse=True
    )

    def mean(measure: Callable[[Core], Array]) -> Floats:
        """Over the cores on which it is known."""
        values = gathered(measure).astype(float)
        known = ~np.isnan(values)
        sums = np.bincount(row[known], values[known], len(number))
        return ratio(sums, np.bincount(row[known], minlength=len(number)))

    busy = mean(lambda core: core.summary.steps.busy)
    communication = mean(lambda core: core.summary.steps.communication)
    columns = {
        "step": number,
        "series": gathered(_series_names)[first],
        "marker": gathered(lambda core: core.summary.steps.marker)[first],
        "start": mean(lambda core: core.summary.steps.start + core.offset),
        "period": mean(lambda core: core.summary.steps.periods),
        "busy": busy,
        "idle": mean(lambda core: core.summary.steps.idle),
        "compute": busy - communication,
        "communication": communication,
        "complete": mean(lambda core: core.summary.steps.complete) == 1,
        "cores": np.bincount(row, minlength=len(number)),
    }
    return Rows.of_columns(TABLES["steps"], columns)


def _series_names(core: Core) -> Array:
    series = core.summary.steps.series
    return np.array([value.name for value in series.values], object)[series.codes]


def mean_step(view: View, measure: Callable[[Core], Array]) -> float:
    """The mean on the basis of something that each step of each core has."""
    means = [measure(core)[steps].mean() for core, steps in view.basis.averaged.items()]
    return float(np.mean(means)) if means else math.nan


def periods(view: View) -> Floats:
    """Of the steps of the basis, each as the mean over the cores on which it is complete."""
    averaged = view.basis.averaged if view.basis.has_period else {}
    number = join([core.step_numbers[steps] for core, steps in averaged.items()])
    period = join([core.summary.steps.period[steps] for core, steps in averaged.items()])
    row = np.unique(number, return_inverse=True)[1]
    return np.bincount(row, period) / np.bincount(row)


@remembered
def step_time(view: View) -> StepTime | None:
    """None if no step is selected."""
    basis, table = view.basis, steps(view)
    if basis.series is None:
        return None
    own, lengths = table["series"] == basis.series, periods(view)
    median, p99 = np.percentile(lengths, [50, 99]).tolist() if len(lengths) else (math.nan,) * 2
    averaged = join([core.step_numbers[chosen] for core, chosen in basis.averaged.items()])
    communication = mean_step(view, lambda core: core.summary.steps.communication)
    return StepTime(
        series=view.merged.series[basis.series],
        steps=int(own.sum()),
        complete=int((own & table["complete"]).sum()),
        averaged=len(set(averaged.tolist())),
        mean=mean_step(view, lambda core: core.summary.steps.periods),
        median=median,
        p99=p99,
        compute=mean_step(view, lambda core: core.summary.steps.busy) - communication,
        communication=communication,
        idle=mean_step(view, lambda core: core.summary.steps.idle),
    )


def series(view: View) -> Rows:
    table = steps(view)
    busy = table["busy_us"] * table["cores"] * PS_PER_US
    records = [
        {
            "series": name,
            "count": time.steps,
            "mean": time.mean,
            "p50": time.median,
            "p99": time.p99,
            "busy": time.compute + time.communication,
            "share": float(ratio(busy[table["series"] == name].sum(), busy.sum())),
            "complete": time.complete,
            "found_by": time.series.found_by.value,
        }
        for name, own in view.by_series.items()
        if (time := step_time(own))
    ]
    return Rows.of_records(TABLES["series"], records)
