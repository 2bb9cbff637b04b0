"""Time per module: in all, per core and per step."""

from __future__ import annotations

import numpy as np
import pandas as pd

from xtrace import intervals
from xtrace.analyses import efficiency
from xtrace.analyses.frames import frame, ratio
from xtrace.analyses.hierarchy import hierarchy
from xtrace.arrays import Array, Floats, Ints, join, sum_by
from xtrace.backends.model import Timeline
from xtrace.merge.model import Core
from xtrace.merge.view import View, remembered
from xtrace.reduce.model import COUNT, SELF
from xtrace.scopes import PHASES
from xtrace.tables import TABLES


@remembered
def module_rows(view: View) -> Ints:
    """The rows of the hierarchy that have selected ops, in tree order."""
    tree = hierarchy(view)
    totals = tree.total(view.times.op_times)
    return tree.tree_order(np.flatnonzero(totals[:, COUNT]), totals[:, SELF])


def by_phase(view: View, per_op: Array) -> Array:
    """Per module, with submodules, one column for each phase."""
    is_phase = view.merged.op_phase[:, None] == np.arange(len(PHASES))
    return hierarchy(view).total(per_op[:, None] * is_phase)


def modules(view: View) -> pd.DataFrame:
    tree, times, rows = hierarchy(view), view.times, module_rows(view)
    self_time = times.op_times[:, SELF]
    total = tree.total(self_time)[rows]
    communication = tree.total(self_time * view.merged.is_collective)[rows]
    unknown = np.nan if np.isnan(times.per_step).any() else 0.0
    columns = {
        "module": [tree.paths[row] for row in rows.tolist()],
        "depth": tree.depth[rows],
        "self": tree.own(self_time)[rows],
        "total": total,
        **dict(zip(PHASES, by_phase(view, self_time)[rows].T, strict=True)),
        "per_step": tree.total(times.per_step)[rows],
        "self_per_step": tree.own(times.per_step)[rows] + unknown,
        "share": ratio(total, times.all_self_time),
        "compute": total - communication,
        "communication": communication,
        **efficiency.rates(view, tree.total(efficiency.leaf_work(view))[rows]),
    }
    return frame(TABLES["modules"], columns)


def core_modules(view: View) -> pd.DataFrame:
    tree, rows = hierarchy(view), module_rows(view)
    parts = []
    for core, times in zip(view.cores, view.core_times, strict=True):
        self_time = times.op_times[:, SELF]
        per_step = np.zeros(len(self_time)) if times.per_step is None else times.per_step
        in_collectives = self_time * view.merged.is_collective[core.op_rows]
        per_op = (
            np.stack([self_time, per_step, in_collectives], 1) * view.op_mask[core.op_rows, None]
        )
        part = tree.with_submodules(sum_by(tree.of_op[core.op_rows], per_op, len(tree)))[rows]
        part[:, 1] += np.nan if times.per_step is None else 0
        parts.append(part)
    if not parts:
        return frame(TABLES["core_modules"], {})
    columns = {
        "core": np.repeat([core.id for core in view.cores], len(rows)),
        "module": [tree.paths[row] for row in rows.tolist()] * len(parts),
        "depth": np.tile(tree.depth[rows], len(parts)),
        **dict(zip(("total", "per_step", "communication"), join(parts).T, strict=True)),
    }
    return frame(TABLES["core_modules"], columns)


def own_time_by_step(view: View) -> tuple[Ints, Floats]:
    """The selected step numbers, and per module and step the mean self time per core. Rescans."""
    tree = hierarchy(view)
    numbers = np.unique(join([core.step_numbers[view.step_mask(core)] for core in view.cores]))
    sums, cores = np.zeros((len(tree), len(numbers))), np.zeros(len(numbers))

    def of_core(core: Core, timeline: Timeline) -> tuple[Ints, Ints, Ints]:
        steps = core.summary.steps
        # Ops that are not selected go to one more module, which is then cut off.
        present, local = np.unique(tree.of_op[core.op_rows], return_inverse=True)
        local = np.where(view.op_mask[core.op_rows], local, len(present)).astype(np.int32)
        begin, end = (steps.first_event[0], steps.end_event[-1]) if len(steps) else (0, 0)
        cell = np.repeat(np.arange(len(steps), dtype=np.int32), steps.end_event - steps.first_event)
        cell = cell * np.int32(len(present) + 1) + local[timeline.op[begin:end]]
        time = timeline.self_time[begin:end]
        cells = intervals.tally(cell, time, time, len(steps) * (len(present) + 1))[:, SELF]
        chosen = view.step_mask(core)
        columns = np.searchsorted(numbers, core.step_numbers[chosen])
        return present, columns, cells.reshape(len(steps), len(present) + 1)[chosen, :-1].T

    for present, columns, cells in view.map_timelines(of_core):
        sums[np.ix_(present, columns)] += cells
        cores[columns] += 1
    return numbers, ratio(sums, cores)


def step_modules(view: View) -> pd.DataFrame:
    tree, rows = hierarchy(view), module_rows(view)
    numbers, own = own_time_by_step(view)
    paths = pd.Index([tree.paths[row] for row in rows.tolist()])
    columns = {
        "step": np.repeat(numbers, len(rows)),
        "module": pd.Categorical.from_codes(np.tile(np.arange(len(rows)), len(numbers)), paths),
        "depth": np.tile(tree.depth[rows], len(numbers)),
        "self": own[rows].T.ravel(),
        "total": tree.with_submodules(own)[rows].T.ravel(),
    }
    return frame(TABLES["step_modules"], columns)
