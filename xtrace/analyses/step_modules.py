"""Time per module in each step. It rescans, and holds only the pairs that have ops."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from xtrace.analyses.hierarchy import TOP, hierarchy
from xtrace.analyses.modules import module_rows
from xtrace.arrays import Flags, Floats, Ints, distinct, ints, join, ranges_of, weigh
from xtrace.backends.model import Timeline
from xtrace.interned import Interned
from xtrace.merge import rescan
from xtrace.merge.model import Core
from xtrace.merge.view import View
from xtrace.rows import Rows
from xtrace.tables import TABLES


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
    """Of the selected ops in the chosen steps, as means over the cores that have each step."""
    tree, lock = hierarchy(view), threading.Lock()
    sums = Cells(ints(), ints(), np.zeros(0), np.zeros(0))
    waiting: list[Cells] = []

    def add(core: Core, timeline: Timeline) -> None:
        nonlocal sums
        cells = _of_core(view, core, timeline, chosen[core])
        with lock:
            waiting.append(cells)
            if sum(len(part.step) for part in waiting) >= len(sums.step):
                sums = Cells.summed([sums, *waiting])
                waiting.clear()

    rescan.map_timelines(view.merged, [core for core in chosen if chosen[core].any()], add)
    sums = Cells.summed([sums, *waiting])
    every = join([core.step_numbers[steps] for core, steps in chosen.items()])
    numbers, cores = np.unique(every, return_counts=True)
    own = sums.own / cores[np.searchsorted(numbers, sums.step)]

    levels = [Cells(sums.step, sums.module, own, own)]
    while (inner := tree.parent[levels[-1].module] != TOP).any():
        step, module, _, total = (column[inner] for column in levels[-1])
        levels.append(Cells.summed([Cells(step, tree.parent[module], np.zeros(len(step)), total)]))
    return Cells.summed(levels)


def _of_core(view: View, core: Core, timeline: Timeline, chosen: Flags) -> Cells:
    steps = core.summary.steps
    first, end = steps.first_event[chosen], steps.end_event[chosen]
    events = ranges_of(first, end)
    step, op = np.repeat(core.step_numbers[chosen], end - first), timeline.op[events]
    if not view.op_mask.all():
        selected = view.op_mask[core.op_rows][op]
        events, step, op = events[selected], step[selected], op[selected]
    time = timeline.self_time[events].astype(float)
    return Cells.summed([Cells(step, hierarchy(view).of_op[core.op_rows][op], time, time)])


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
