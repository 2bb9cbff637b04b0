"""Steps across cores, and where the time of one goes."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from xtrace.analyses.frames import frame, ratio
from xtrace.arrays import Floats, join, sum_by
from xtrace.merge.model import Core
from xtrace.merge.view import View, remembered
from xtrace.tables import TABLES


class StepTime(NamedTuple):
    """In microseconds. The three parts are means over complete steps, and sum to `mean`."""

    median: float
    mean: float
    compute: float
    communication: float
    idle: float
    steps: int
    complete: int
    method: str


def periods(core: Core) -> Floats:
    start = core.summary.steps.start
    return np.append(np.diff(start), np.nan)[: len(start)]


def idle_by_step(core: Core) -> Floats:
    steps = core.summary.steps
    return np.maximum(periods(core) - steps.busy - steps.lost, 0)


@remembered
def steps(view: View) -> pd.DataFrame:
    numbers, parts = [], []
    for core in view.cores:
        own, chosen = core.summary.steps, view.step_mask(core)
        numbers.append(core.step_numbers[chosen])
        measures = (own.start + core.offset, periods(core), idle_by_step(core), own.busy)
        exposed = np.minimum(own.communication, own.busy)
        parts.append(np.stack([*measures, exposed, ~own.complete], axis=1)[chosen])
    number, row = np.unique(join(numbers), return_inverse=True)
    if not len(number):
        return frame(TABLES["steps"], {})
    values = join(parts)
    known = sum_by(row, (~np.isnan(values)).astype(np.int64), len(number))
    means = ratio(sum_by(row, np.nan_to_num(values), len(number)), known)
    start, period, idle, busy, exposed, incomplete = means.T
    columns = {
        "step": number,
        "start": start,
        "period": period,
        "busy": busy,
        "idle": idle,
        "compute": busy - exposed,
        "communication": exposed,
        "complete": incomplete == 0,
        "cores": known[:, 0],
    }
    return frame(TABLES["steps"], columns)


@remembered
def step_time(view: View) -> StepTime | None:
    """None if there are no steps. Times are NaN if no complete step has a period."""
    table = steps(view)
    if table.empty:
        return None
    methods = Counter(core.summary.steps.method for core in view.cores if len(core.step_numbers))
    timed = table[table.complete & table.period_us.notna()]
    parts = [math.nan] * 5
    if len(timed):
        means = timed[["period_us", "compute_us", "communication_us", "idle_us"]].mean()
        parts = [float(timed.period_us.median()), *map(float, means)]
    median, mean, compute, communication, idle = parts
    counts = len(table), int(table.complete.sum())
    return StepTime(
        median, mean, compute, communication, idle, *counts, methods.most_common(1)[0][0]
    )
