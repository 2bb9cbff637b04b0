"""Modules and ops in the one time that people read: per core and step, or else in total."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from xtrace.analyses.census import whose_time
from xtrace.analyses.diff import has_steps
from xtrace.analyses.frames import ratio
from xtrace.analyses.hierarchy import hierarchy
from xtrace.analyses.modules import by_phase, module_rows, modules
from xtrace.analyses.ops import ops
from xtrace.analyses.steps import steps
from xtrace.arrays import PS_PER_US, Array, Floats, Ints, sum_by
from xtrace.backends.model import Timeline
from xtrace.merge.model import Core
from xtrace.merge.view import View, remembered
from xtrace.reduce.model import SELF
from xtrace.scopes import PHASES


def subtree_pattern(module: str) -> str:
    """The module filter that passes one module and its submodules."""
    return "^" + re.sub(r"[.^$*+?{}\[\]\\|()]", r"\\\g<0>", module) + "(/|$)"


def basis(view: View) -> str:
    return f"{whose_time(view)} per step" if has_steps(view) else "in total"


def selected_share(view: View, whole: View) -> float:
    """Of the op time of the whole run."""
    return int(view.times.op_times[:, SELF].sum()) / (whole.times.all_self_time or 1)


def _per_op(view: View) -> Floats:
    times = view.times
    return (times.per_step if has_steps(view) else times.op_times[:, SELF]) / PS_PER_US


@remembered
def module_times(view: View) -> pd.DataFrame:
    """The `modules` table, with `time`, `own`, `collective` and the phases on one basis."""
    tree, rows, per_op = hierarchy(view), module_rows(view), _per_op(view)
    return modules(view).assign(
        time=tree.total(per_op)[rows],
        own=tree.own(per_op)[rows],
        collective=tree.total(per_op * view.merged.is_collective)[rows],
        **dict(zip(PHASES, by_phase(view, per_op)[rows].T, strict=True)),
    )


def totals(view: View) -> dict[str, float]:
    """The same columns for all selected ops together."""
    table = module_times(view)
    columns = ["time", "share", "collective", *PHASES]
    return {name: float(table.loc[table.depth == 0, name].sum()) for name in columns}


def heaviest(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """At most so many modules, with their ancestors among them and in the same order."""
    order = np.lexsort((table.depth.to_numpy(), -table.total_us.to_numpy()))
    return table.iloc[np.sort(order[:most])]


@remembered
def op_times(view: View) -> pd.DataFrame:
    """The `ops` table, with self time on that basis as `time`, and of one execution as `mean`."""
    table = ops(view)
    time = table.per_step_us if has_steps(view) else table.self_us
    return table.assign(time=time, mean=table.self_us / table["count"])


@remembered
def source_lines(view: View) -> pd.DataFrame:
    """Self time by `file:line`, the heaviest first. Ops without one are left out."""
    table = op_times(view)
    lines = table[table.source.fillna("") != ""].groupby("source", sort=False)
    sums = lines[["time", "self_us", "share"]].sum().assign(ops=lines.size())
    return sums.sort_values("self_us", ascending=False, kind="stable").reset_index()


def categories(view: View) -> pd.DataFrame:
    """Self time by kind of op, the heaviest first."""
    sums = op_times(view).groupby("category", sort=False)[["time", "share"]].sum()
    return sums.sort_values("time", ascending=False, kind="stable").reset_index()


def per_core(view: View) -> list[Floats]:
    """For each core the time of its own ops, or NaN if it alone has no complete step."""
    per_step, found = has_steps(view), []
    for core, times in zip(view.cores, view.core_times, strict=True):
        own: Array = times.op_times[:, SELF]
        if per_step:
            own = own * np.nan if times.per_step is None else times.per_step
        found.append(own * view.op_mask[core.op_rows] / PS_PER_US)
    return found


def by_core(view: View) -> pd.DataFrame:
    """The selected ops' `compute` and `communication` time on each core."""
    sums = [
        sum_by(view.merged.is_collective[core.op_rows].astype(int), own, 2)
        for core, own in zip(view.cores, per_core(view), strict=True)
    ]
    table = pd.DataFrame(np.reshape(sums, (-1, 2)), columns=["compute", "communication"])
    return table.assign(core=[core.id for core in view.cores])


@remembered
def by_step(view: View) -> pd.DataFrame:
    """The selected ops' `time` in each step, as a mean over the cores that have it. Rescans."""
    table = steps(view)
    numbers = table.step.to_numpy()

    def of_core(core: Core, timeline: Timeline) -> tuple[Ints, Ints]:
        own, chosen, mask = core.summary.steps, view.step_mask(core), view.op_mask[core.op_rows]
        if not chosen.any():
            return numbers[:0], numbers[:0]
        begin, end = own.first_event[chosen][0], own.end_event[chosen][-1]
        time = timeline.self_time[begin:end]
        if not mask.all():
            time = time * mask.take(timeline.op[begin:end])
        within = (own.first_event >= begin) & (own.first_event < end)
        sums = np.add.reduceat(time, own.first_event[within] - begin)[chosen[within]]
        return np.searchsorted(numbers, core.step_numbers[chosen]), sums

    total = np.zeros(len(numbers))
    for columns, sums in view.map_timelines(of_core) if len(numbers) else ():
        total[columns] += sums / PS_PER_US
    return table[["step", "complete"]].assign(time=ratio(total, table.cores.to_numpy()))


def slowest_of_each(table: pd.DataFrame, column: str, most: int) -> tuple[pd.DataFrame, int]:
    """Thin a table of steps so that no spike is lost. Also says of how many each row is one."""
    stride = max(-(-len(table) // most), 1)
    if stride == 1:
        return table, 1
    kept = table[column].fillna(0).groupby(np.arange(len(table)) // stride).idxmax()
    return table.loc[kept.to_numpy()], stride
