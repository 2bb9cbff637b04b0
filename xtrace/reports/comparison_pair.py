"""Which steps of two runs are compared, and how their times differ."""

from __future__ import annotations

from functools import cached_property

from xtrace.analysis import diff
from xtrace.base.errors import XtraceError
from xtrace.base.rows import Rows
from xtrace.base.tables import DIFF
from xtrace.inputs.figures import Modules, Series
from xtrace.reports.comparison_sides import Side, TraceSide, require_filter
from xtrace.reports.step_change import StepChange
from xtrace.store.merge.view import View

NAMES = ("old", "new")


class Pair:
    def __init__(self, old: Side, new: Side) -> None:
        self.old, self.new, self.sides = old, new, (old, new)
        self.has_times = old.about.has_times and new.about.has_times
        for name, side, other in zip(NAMES, self.sides, self.sides[::-1], strict=True):
            if not isinstance(side, TraceSide):
                require_filter(side, other.about.filter)
            elif self.has_times:
                _require_ops(name, side, other)
        # For each series that both runs have.
        self.changes = {
            name: StepChange.of(old.series[name], own)
            for name, own in new.series.items()
            if name in old.series
        }

    @cached_property
    def main(self) -> tuple[Series | None, Series | None]:
        """The main series of a run, if the other has it too. Otherwise each has its own."""
        for own in (self.new.main, self.old.main):
            if own and (name := own.step.series) in self.changes:
                return self.old.series[name], self.new.series[name]
        return self.old.main, self.new.main

    @cached_property
    def series(self) -> tuple[Series | None, Series | None]:
        """That whose steps together changed most, beyond their noise, or else the main one."""
        moved = {
            name: abs(change.mean.delta_us) * self.new.series[name].step.count
            for name, change in self.changes.items()
            if change.has_moved
        }
        if not moved or self.new.about.hides_ops:  # then the main one is that with the chosen ops
            return self.main
        name = max(moved, key=moved.__getitem__)
        return self.old.series[name], self.new.series[name]

    @property
    def is_per_step(self) -> bool:
        """Whether both runs have steps. If not, times are totals per core, as their cores may differ."""
        return all(own and own.step.averaged for own in self.series)

    @cached_property
    def modules(self) -> tuple[Modules, Modules]:
        was, now = self.series if self.is_per_step else (None, None)
        return self.old.modules(was), self.new.modules(now)

    @cached_property
    def table(self) -> Rows:
        if not self.has_times:
            return Rows.of_records(DIFF, [])
        old, new = map(diff.Compared, self.modules, (side.known_modules for side in self.sides))
        return diff.diff(old, new, self.is_per_step)

    @property
    def views(self) -> tuple[View, View] | None:
        """On the basis of the series that is compared. None if a side is a baseline."""
        if isinstance(self.old, TraceSide) and isinstance(self.new, TraceSide):
            return self.old.view_of(self.series[0]), self.new.view_of(self.series[1])
        return None


def _require_ops(name: str, side: TraceSide, other: Side) -> None:
    if not side.view.merged.cores:
        raise XtraceError(
            f"{side.name}: it has no device op, so there is nothing to compare. "
            "`xtrace check` says why."
        )
    is_other_empty = isinstance(other, TraceSide) and _selects_nothing(other.view)
    if _selects_nothing(side.view) and not is_other_empty:
        raise XtraceError(
            f"{side.name}: nothing in the {name} run has {side.view.selection.describe()}, so there "
            "is nothing to compare. Use a filter that fits both runs."
        )


def _selects_nothing(view: View) -> bool:
    """By core, step or program. A module or a phase can well be absent from one side."""
    has_program = view.merged.ops.program.where(view.selection.has_program)
    return not any(
        has_program[core.op_rows][times.op_times.executions > 0].any()
        for core, times in zip(view.cores, view.core_times, strict=True)
    )
