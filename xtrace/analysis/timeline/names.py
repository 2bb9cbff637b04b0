"""What spans are called. Ops and modules have numbers, since a window can hold many thousands."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xtrace.analysis.hierarchy import hierarchy
from xtrace.analysis.timeline import lanes
from xtrace.analysis.timeline.lanes import Lane
from xtrace.analysis.timeline.store import Built
from xtrace.base.arrays import Array, Ints
from xtrace.base.memo import remembered
from xtrace.hlo.scopes import PHASES
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View

IDLE_LABEL, LOST_LABEL = "Idle", "The profiler dropped events here"


class Name(NamedTuple):
    label: str
    module: str = ""
    is_collective: bool = False
    phase: str = ""


class NameTable:
    """One row for each op of the run, and then one for each module in each phase."""

    def __init__(self, whole: View) -> None:
        tree, self._ops = hierarchy(whole), whole.merged.ops
        module, phase = np.divmod(np.arange(len(tree) * len(PHASES)), len(PHASES))
        self.paths = tree.paths
        self.module = np.append(tree.of_op, module)  # positions in `paths`
        self.phase = np.append(self._ops.phase_number, phase)
        self.is_collective = np.append(self._ops.is_collective, np.zeros(len(module), bool))

    def rows(self, built: Built, lane: Lane, keys: Array) -> Ints | None:
        """None for the other kinds of lane."""
        if lane.kind == lanes.SCOPE:
            return keys.astype(np.int64) + len(self._ops)
        if lane.kind == lanes.OP and built.group.core:
            return built.group.core.op_rows[keys].astype(np.int64)
        return None

    def take(self, rows: Ints) -> Iterator[Name]:
        ops = self._ops.op
        columns = (rows, self.module[rows], self.is_collective[rows], self.phase[rows])
        for row, module, is_collective, phase in zip(*(c.tolist() for c in columns), strict=True):
            path = self.paths[module]
            full = ops[row] if row < len(ops) else path  # TensorFlow's ops are paths too
            yield Name(full.rpartition("/")[2], path, is_collective, PHASES[phase])


@remembered
def name_table(whole: View) -> NameTable:
    return NameTable(whole)


def names(whole: View, built: Built, lane: Lane, keys: Array) -> list[Name]:
    """For some of the lane's keys."""
    core, table = built.group.core, name_table(whole)
    if lane.labels is not None:
        return [Name(lane.labels[key]) for key in keys.tolist()]
    if core is None:
        return [Name(built.host.labels[key] if built.host else "") for key in keys.tolist()]
    if (rows := table.rows(built, lane, keys)) is not None:
        return list(table.take(rows))
    if lane.kind == lanes.STEP:
        return list(map(Name, step_labels(whole, core, keys)))
    if lane.kind == lanes.PROGRAM:
        return [Name(core.summary.launches.programs[key].label) for key in keys.tolist()]
    return [Name(IDLE_LABEL if lane.kind == lanes.IDLE else LOST_LABEL)] * len(keys)


def step_labels(view: View, core: Core, rows: Array) -> list[str]:
    steps, names_series = core.summary.steps, len(view.merged.series) > 1
    columns = (core.step_numbers[rows], steps.series.take(rows), steps.complete[rows])
    return [
        f"Step {number}{f', {series.name}' if names_series else ''}"
        + ("" if complete else " (incomplete)")
        for number, series, complete in zip(*(column.tolist() for column in columns), strict=True)
    ]
