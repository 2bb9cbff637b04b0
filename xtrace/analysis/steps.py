"""Steps across cores, their series, and where the time of one goes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from xtrace.analysis.serving import median_gap
from xtrace.base.arrays import (
    PS_PER_US,
    Array,
    Flags,
    Floats,
    Ints,
    join,
    one_copy,
    ratio,
    sorted_distinct,
)
from xtrace.base.memo import remembered
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View
from xtrace.store.reduce.model import FoundBy, Series


@dataclass(frozen=True)
class StepTime:
    """The step of one series. Its three parts are means over the same steps, and sum to the mean."""

    series: str
    source: str  # how its steps were found, in words
    count: int
    complete: int
    averaged: int  # the steps that the means are over
    mean_us: float  # NaN without a period, as are the median, p99 and idle time
    median_us: float
    p99_us: float
    compute_us: float  # NaN without a complete step, as is the communication
    communication_us: float
    idle_us: float

    @property
    def has_period(self) -> bool:
        return not math.isnan(self.mean_us)

    def record(self) -> dict[str, Any]:
        pairs = vars(self).items()
        return {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in pairs}


@remembered
def steps(view: View) -> Rows:
    chosen = {core: view.step_mask(core) for core in view.cores}

    number = step_numbers(chosen)
    # A pod's steps are too many to gather, so each core's are added to the rows of their numbers.
    rows = list(_rows(number, chosen))

    def total(measure: Callable[[Core], Array]) -> tuple[Floats, Ints]:
        """The sum over the cores on which it is known, and how many those are."""
        sums, counts = np.zeros(len(number)), np.zeros(len(number), np.int64)
        for (core, mask), row in zip(chosen.items(), rows, strict=True):
            values = measure(core)[mask].astype(float)
            known = ~np.isnan(values)
            np.add.at(sums, row[known], values[known])
            np.add.at(counts, row[known], 1)
        return sums, counts

    def mean(measure: Callable[[Core], Array]) -> Floats:
        return ratio(*total(measure))

    def of_first_core(measure: Callable[[Core], Array], dtype: type) -> Array:
        found: Array = np.zeros(len(number), dtype)
        is_open = np.ones(len(number), bool)
        for (core, mask), row in zip(chosen.items(), rows, strict=True):
            if (is_new := is_open[row]).any():
                found[row[is_new]], is_open[row] = measure(core)[mask][is_new], False
        return found

    busy = mean(lambda core: core.summary.steps.busy)
    communication = mean(lambda core: core.summary.steps.communication)
    columns = {
        "step": number,
        "series": of_first_core(_series_names, object),
        "marker": of_first_core(lambda core: core.summary.steps.marker, np.int64),
        "start": mean(lambda core: core.summary.steps.start + core.offset),
        "period": mean(lambda core: core.summary.steps.periods),
        "busy": busy,
        "idle": mean(lambda core: core.summary.steps.idle),
        "compute": busy - communication,
        "communication": communication,
        "complete": mean(lambda core: core.summary.steps.complete) == 1,
        "cores": total(lambda core: core.step_numbers)[1],
    }
    return Rows.of_columns(TABLES["steps"], columns)


def step_numbers(chosen: Mapping[Core, Flags]) -> Ints:
    """The numbers of the chosen steps on any core, in order."""
    known: dict[bytes, Array] = {}
    for core, mask in chosen.items():
        one_copy(core.step_numbers[mask], known)
    return sorted_distinct(join(list(known.values())))


def _rows(numbers: Ints, chosen: Mapping[Core, Flags]) -> Iterator[Ints]:
    known: dict[bytes, Array] = {}
    for core, mask in chosen.items():
        yield one_copy(np.searchsorted(numbers, core.step_numbers[mask]), known)


def _series_names(core: Core) -> Array:
    series = core.summary.steps.series
    return np.array([value.name for value in series.values], object)[series.codes]


def mean_step(view: View, measure: Callable[[Core], Array]) -> float:
    """The mean on the basis of something that each step of each core has."""
    means = [measure(core)[steps].mean() for core, steps in view.basis.averaged.items()]
    return float(np.mean(means)) if means else math.nan


def periods(view: View) -> Floats:
    """The periods of the basis' steps, each as the mean over the cores on which it is complete."""
    averaged = view.basis.averaged if view.basis.has_period else {}
    numbers = step_numbers(averaged)
    sums, counts = np.zeros((2, len(numbers)))
    for (core, chosen), row in zip(averaged.items(), _rows(numbers, averaged), strict=True):
        np.add.at(sums, row, core.summary.steps.period[chosen].astype(float))
        np.add.at(counts, row, 1.0)
    means: Floats = sums / counts
    return means


@remembered
def step_time(view: View) -> StepTime | None:
    """None if no step is selected."""
    basis, table = view.basis, steps(view)
    if basis.series is None:
        return None
    own, lengths = table["series"] == basis.series, periods(view)
    median, p99 = np.percentile(lengths, [50, 99]).tolist() if len(lengths) else (math.nan,) * 2
    communication = mean_step(view, lambda core: core.summary.steps.communication)
    kind = view.merged.series[basis.series]
    busy = mean_step(view, lambda core: core.summary.steps.busy)
    return StepTime(
        series=kind.name,
        source=_source(kind),
        count=int(own.sum()),
        complete=int((own & table["complete"]).sum()),
        averaged=len(step_numbers(basis.averaged)),
        mean_us=mean_step(view, lambda core: core.summary.steps.periods) / PS_PER_US,
        median_us=median / PS_PER_US,
        p99_us=p99 / PS_PER_US,
        compute_us=(busy - communication) / PS_PER_US,
        communication_us=communication / PS_PER_US,
        idle_us=mean_step(view, lambda core: core.summary.steps.idle) / PS_PER_US,
    )


def _source(kind: Series) -> str:
    source = {
        FoundBy.MARKERS: "from the host's step markers",
        FoundBy.DEVICE_LINE: "from the device's step line",
        FoundBy.ANNOTATION: f"from the annotation {kind.name}",
        FoundBy.REPETITION: f"inferred from repeated launches of {kind.name}",
        FoundBy.ONLY_LAUNCH: f"the only launch, of {kind.name}",
    }[kind.found_by]
    return f"{source}, {kind.repeats} to a step" if kind.repeats > 1 else source


def tokens_per_s(view: View) -> float:
    """Of the whole job, by the mean step. NaN unless the user has stated the tokens of a step."""
    step, tokens = step_time(view), view.merged.tokens.get(str(view.basis.series), math.nan)
    return tokens * 1e6 / step.mean_us if step and step.mean_us else math.nan


def series(view: View) -> Rows:
    table = steps(view)
    busy = table["busy_us"] * table["cores"] * PS_PER_US
    records = [
        {
            "series": name,
            "count": time.count,
            "mean": time.mean_us * PS_PER_US,
            "p50": time.median_us * PS_PER_US,
            "p99": time.p99_us * PS_PER_US,
            "busy": mean_step(own, lambda core: core.summary.steps.busy),
            "share": float(ratio(busy[table["series"] == name].sum(), busy.sum())),
            "complete": time.complete,
            "p90": np.percentile(periods(own), 90) if time.has_period else np.nan,
            "gap": median_gap(own),
            "tokens_per_s": tokens_per_s(own),
            "found_by": view.merged.series[name].found_by.value,
        }
        for name, own in view.by_series.items()
        if (time := step_time(own))
    ]
    return Rows.of_records(TABLES["series"], records)
