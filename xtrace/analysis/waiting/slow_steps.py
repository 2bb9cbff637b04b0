"""Holds steps against the typical step of their series, along their critical paths."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from xtrace.analysis.places import rank_of
from xtrace.analysis.waiting import stretches
from xtrace.analysis.waiting.stretches import Stretches
from xtrace.analysis.waiting.windows import covering, sample, selected_rows, windows
from xtrace.base.arrays import Floats, Ints, distinct, group_rows, weigh
from xtrace.base.interned import Interned
from xtrace.base.intervals import Spans, Tally
from xtrace.base.memo import remembered
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.hlo.scopes import UNSCOPED
from xtrace.store.backends.model import Timeline
from xtrace.store.merge import rescan
from xtrace.store.merge.model import Core, Merged
from xtrace.store.merge.view import View, whole_view
from xtrace.store.reduce.core import tally_events

_LEAST_NAMED_SHARE = 0.5  # of the excess of compute, for one module to be named


class Difference(NamedTuple):
    """One activity on a step's path. Times are picoseconds."""

    activity: str
    name: str  # of the host's work, of a collective's kind, or of the module that compute grew in
    time: float
    usual: float
    core: Core  # that has most of it; for the host's work, its first

    @property
    def excess(self) -> float:
        return self.time - self.usual

    @property
    def cause(self) -> str:
        if self.activity == "compute":
            return f"compute in {self.name}" if self.name else "compute"
        return self.name


class ExplainedStep(NamedTuple):
    step: int
    series: str
    length: int
    usual: float
    differences: list[Difference]  # the largest excess first

    @property
    def excess(self) -> float:
        return self.length - self.usual


def slow_rows(view: View) -> Ints:
    """The slowest first."""
    found, rows = windows(view.merged), selected_rows(view)
    rows = rows[found.is_slow[rows]]
    return rows[np.argsort(-found.excess[rows], kind="stable")]


def slow_steps(view: View) -> Rows:
    return slow_steps_table(view.merged, explain(view.merged, slow_rows(view)))


def slow_steps_table(merged: Merged, steps: Sequence[ExplainedStep]) -> Rows:
    records = [
        {
            "step": step.step,
            "period": step.length,
            "excess": step.excess,
            "host": worst.core.host,
            "rank": rank_of(merged, worst.core.capture),
            "cause": worst.cause,
            "activity": worst.activity,
            "cause_excess": worst.excess,
            "core": worst.core.id if worst.activity not in ("host", "compile") else None,
            "series": step.series,
        }
        for step in steps
        for worst in step.differences[:1]
    ]
    return Rows.of_records(TABLES["slow_steps"], records)


def explain(merged: Merged, rows: Ints) -> list[ExplainedStep]:
    if not len(rows):
        return []
    found = windows(merged)
    path = stretches.measured(merged, covering(merged, np.sort(rows)))
    keys, explained = _keys(merged, path), {}
    for own in group_rows(path.step):
        row = int(path.step[own[0]])
        usual, differences = _typical(merged, found.series[row]), []
        for each in (own[same] for same in group_rows(keys.codes[own])):
            core = merged.cores[int(np.bincount(path.core[each], path.length[each]).argmax())]
            key = keys[each[0]]
            differences.append(
                Difference(*key, float(path.length[each].sum()), usual.get(key, 0), core)
            )
        present = {each[:2] for each in differences}
        anywhere = differences[0].core
        differences += [
            Difference(*k, 0, t, anywhere) for k, t in usual.items() if k not in present
        ]
        differences.sort(key=lambda each: -each.excess)
        number, length = int(found.number[row]), int(found.length[row])
        explained[row] = ExplainedStep(
            number, found.series[row], length, found.usual[row], differences
        )
    steps = [explained[row] for row in rows.tolist() if row in explained]
    _name_modules(merged, [step for step in steps if step.differences[0].activity == "compute"])
    return steps


def _keys(merged: Merged, path: Stretches) -> Interned[tuple[str, str]]:
    """The activity and the name of each stretch."""
    spanning = stretches.spanning_annotations(merged)

    def key(row: int) -> tuple[str, str]:
        doing, op = path.doing[row], int(path.op[row])
        if op >= 0 and (collective := merged.ops.collective[op]):
            return "communication", collective.kind
        activity = stretches.activity_of(doing)
        return activity, "" if activity == "compute" else stretches.name_of(doing, spanning)

    code, first = distinct(path.doing.codes, path.op)
    return Interned.of(map(key, first.tolist())).take(code)


@remembered
def _typical(merged: Merged, series: str) -> dict[tuple[str, str], float]:
    """The mean path of the steps that are not slow."""
    found = windows(merged)
    rows = np.flatnonzero((found.series == series) & found.is_averaged & ~found.is_slow)
    return time_by_activity(merged, *stretches.of_sample(merged, sample(merged, rows)))


def time_by_activity(
    merged: Merged, path: Stretches, weight: Floats
) -> dict[tuple[str, str], float]:
    keys = _keys(merged, path)
    times = weigh(keys.codes, path.length * weight[path.step], len(keys.values))
    return dict(zip(keys.values, times.tolist(), strict=True))


def _name_modules(merged: Merged, steps: list[ExplainedStep]) -> None:
    asked = [(step.differences[0].core, step.step) for step in steps]
    for step, excess in zip(steps, op_excesses(merged, asked), strict=True):
        ops, worst = merged.ops, step.differences[0]
        by_module = weigh(ops.module.codes, excess, len(ops.module.values))
        if by_module.max() >= _LEAST_NAMED_SHARE * worst.excess > 0:
            module = ops.module.values[int(by_module.argmax())]
            heaviest = ops.op[int(np.where(ops.module.equals(module), excess, -np.inf).argmax())]
            step.differences[0] = worst._replace(name=heaviest if module == UNSCOPED else module)


def op_excesses(merged: Merged, asked: Sequence[tuple[Core, int]]) -> list[Floats]:
    """For each core and step number, how much longer each compute op took than in the mean step."""
    rows: dict[Core, list[int]] = defaultdict(list)
    for core, number in asked:
        rows[core] += np.flatnonzero(core.step_numbers == number)[:1].tolist()

    def job(core: Core) -> Callable[[Timeline], list[Tally]]:
        steps = core.summary.steps
        return partial(_tallies, Spans(steps.first_event[rows[core]], steps.end_event[rows[core]]))

    found, by_series = {}, whole_view(merged).by_series
    for core, tallies in rescan.each_timeline(merged, list(rows), job):
        for row, tally in zip(rows[core], tallies, strict=True):
            mean = np.nan_to_num(by_series[core.summary.steps.series[row].name].times.per_step)
            own = weigh(core.op_rows, tally.self_time, len(mean))
            found[core, int(core.step_numbers[row])] = (own - mean) * merged.ops.is_compute
    return [found.get(each, np.zeros(len(merged.ops))) for each in asked]


def _tallies(steps: Spans, timeline: Timeline) -> list[Tally]:
    each = (Spans(*(rows[n : n + 1] for rows in steps)) for n in range(len(steps.start)))
    return [tally_events(timeline, rows) for rows in each]
