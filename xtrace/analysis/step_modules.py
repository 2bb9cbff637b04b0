"""Time per module in each step. It rescans, and holds only the pairs that have ops."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from xtrace.analysis.hierarchy import TOP, Division, hierarchy
from xtrace.analysis.modules import module_rows
from xtrace.base.arrays import Flags, Floats, Ints, distinct, ints, join, ranges_of, weigh
from xtrace.base.interned import Interned
from xtrace.base.intervals import Spans
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.store.backends.model import Timeline
from xtrace.store.merge import rescan
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View

_LEFT_OUT = -1


class Cells(NamedTuple):
    step: Ints  # its number
    module: Ints  # a row of the hierarchy
    own: Floats
    total: Floats  # with submodules

    @classmethod
    def summed(cls, parts: list[Cells]) -> Cells:
        """With one cell for each pair of step and module."""
        cells = cls(*(join([getattr(part, name) for part in parts]) for name in cls._fields))
        cell, first = distinct(cells.step, cells.module)
        own, total = (weigh(cell, time, len(first)) for time in (cells.own, cells.total))
        return cls(cells.step[first], cells.module[first], own, total)


def time_by_step(view: View, chosen: Mapping[Core, Flags]) -> Cells:
    """The selected ops' time in the chosen steps, as means over the cores that have each step."""
    tree = hierarchy(view)
    sums = Cells(ints(), ints(), np.zeros(0), np.zeros(0))
    waiting: list[Cells] = []
    # Until its time is divided, a combined collective stands as a module past the last one.
    of_op = tree.of_op.copy()
    of_op[tree.division.op] = len(tree) + tree.division.op

    def job(core: Core) -> Callable[[Timeline], Cells]:
        steps, own = core.summary.steps, chosen[core]
        events = Spans(steps.first_event[own], steps.end_event[own])
        module = np.where(view.op_mask, of_op, _LEFT_OUT)[core.op_rows]
        return partial(_of_core, core.step_numbers[own], events, module)

    for _, cells in rescan.each_timeline(view.merged, [c for c in chosen if chosen[c].any()], job):
        waiting.append(cells)
        if sum(len(part.step) for part in waiting) >= len(sums.step):
            sums, waiting = Cells.summed([sums, *waiting]), []
    sums = _divided(Cells.summed([sums, *waiting]), tree.division, view.op_share, len(tree))
    every = join([core.step_numbers[steps] for core, steps in chosen.items()])
    numbers, cores = np.unique(every, return_counts=True)
    own = sums.own / cores[np.searchsorted(numbers, sums.step)]

    levels = [Cells(sums.step, sums.module, own, own)]
    while (inner := tree.parent[levels[-1].module] != TOP).any():
        step, module, _, total = (column[inner] for column in levels[-1])
        levels.append(Cells.summed([Cells(step, tree.parent[module], np.zeros(len(step)), total)]))
    return Cells.summed(levels)


def _divided(cells: Cells, division: Division, op_share: Floats, modules: int) -> Cells:
    if not len(division.op):
        return cells
    op, module, share = Division._make(column[division.share > 0] for column in division)
    first, end = (np.searchsorted(op, cells.module - modules, side) for side in ("left", "right"))
    cell, part = np.repeat(np.arange(len(first)), end - first), ranges_of(first, end)
    time = cells.own[cell] * (share * op_share[op])[part]
    whole = Cells._make(column[cells.module < modules] for column in cells)
    return Cells.summed([whole, Cells(cells.step[cell], module[part], time, time)])


def _of_core(numbers: Ints, ranges: Spans, module_of_op: Ints, timeline: Timeline) -> Cells:
    """`numbers` and `ranges` give each step's number and the rows of its events."""
    events = ranges_of(*ranges)
    step, module = np.repeat(numbers, ranges.end - ranges.start), module_of_op[timeline.op[events]]
    if (module_of_op == _LEFT_OUT).any():
        selected = module != _LEFT_OUT
        events, step, module = events[selected], step[selected], module[selected]
    time = timeline.self_time[events].astype(float)
    return Cells.summed([Cells(step, module, time, time)])


def selected_time_by_step(view: View) -> Cells:
    return time_by_step(view, {core: view.step_mask(core) for core in view.cores})


def step_modules(view: View) -> Rows:
    tree, cells = hierarchy(view), selected_time_by_step(view)
    place = np.zeros(len(tree), np.int64)
    place[module_rows(view)] = np.arange(len(module_rows(view)))
    order = np.lexsort((place[cells.module], cells.step))
    columns = {
        "step": cells.step[order],
        "module": Interned(cells.module.astype(np.int32), tree.paths).take(order),
        "depth": tree.depth[cells.module[order]],
        "self": cells.own[order],
        "total": cells.total[order],
    }
    return Rows.of_columns(TABLES["step_modules"], columns)
