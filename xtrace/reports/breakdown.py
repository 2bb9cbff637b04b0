"""The tables behind charts and cards. Columns named `*time*` are on the basis of the report."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xtrace.analysis import balance, collectives, cores, efficiency, idle, modules, ops, steps
from xtrace.analysis.hierarchy import hierarchy
from xtrace.analysis.step_modules import selected_time_by_step
from xtrace.analysis.stragglers import straggler
from xtrace.base.arrays import PS_PER_US, Flags, Floats, ints, join, weigh
from xtrace.base.rows import Rows
from xtrace.base.tables import Column
from xtrace.base.wording import numbered, percent, ranges
from xtrace.diagnosis.causes import advise
from xtrace.hlo.scopes import PHASES
from xtrace.hlo.scopes.model import RECOMPUTE
from xtrace.reports.folding import Node
from xtrace.reports.heading import Capture, TimeBasis
from xtrace.reports.loops import ByTurn, by_turn
from xtrace.reports.roofline import Roofline
from xtrace.reports.tree import module_tree
from xtrace.store.merge.view import View

HEAT_MAP_ROWS = 24
_EVEN = 0.05
_FLOORS = {
    f"{part}_time_us": (f"{part}_per_step_us", f"{part}_us") for part in ("floor", "above_floor")
}


class Totals(NamedTuple):
    """The sums over all selected ops."""

    time_us: float
    share: float
    communication_us: float
    phases: dict[str, float]  # as shares of `time_us`, of those that occur
    floor_us: float | None  # of the ops that have one
    floor_without_recompute_us: float | None  # None where recomputation adds nothing to it


class Category(NamedTuple):
    name: str
    time_us: float
    share: float


class Verdict(NamedTuple):
    text: str
    tone: str  # "clean", "warning" or "error"
    about: str = ""


@dataclass(frozen=True, eq=False)
class Breakdown:
    _view: View
    _whole: View

    @cached_property
    def basis(self) -> TimeBasis:
        return TimeBasis.of(self._view)

    @property
    def series(self) -> str:
        """The one that steps, cores, collectives and idle time keep to, if there are others."""
        return (self.basis.is_per_step and self.basis.series) or ""

    @property
    def in_steps(self) -> str:
        """The words that say so, to append to a phrase."""
        return f" in the {self.series} steps" if self.series else ""

    @property
    def share_base(self) -> str:
        """What the shares of modules and ops are of."""
        selection = self._view.selection
        limits = {"cores": selection.cores, "steps": selection.steps}
        chosen = " and ".join(noun for noun, numbers in limits.items() if numbers is not None)
        base = f"the op time {self.basis.of_one_core}"
        return f"{base} of the chosen {chosen}" if chosen else base

    @cached_property
    def _in_series(self) -> View:
        view = self._view
        if not self.series or view.selection.series:
            return view
        return View(view.merged, replace(view.selection, series=frozenset([self.series])))

    @property
    def has_ops(self) -> bool:
        return bool(self._view.times.executions.any())

    @property
    def hides_ops(self) -> bool:
        """Whether a filter on ops applies. Steps, cores and idle time do not follow those."""
        return self._view.selection.filters_ops

    @property
    def has_steps(self) -> bool:
        return any(len(core.step_numbers) for core in self._view.cores)

    @property
    def why_empty(self) -> str:
        """For a selection without ops, what the run has instead."""
        view = self._view
        if not view.merged.has_times:
            return "These are compiled programs without times."
        if not view.merged.cores:
            return "No op ran on a device."
        reason = f"Nothing in this run has {view.selection.describe()}."
        if not view.cores:
            return f"{reason} Its cores are {ranges(core.id for core in view.merged.cores)}."
        if view.selection.filters_steps and view.basis.series is None:
            numbers = join([core.step_numbers for core in view.cores]).tolist()
            instead = f"Its steps are {ranges(numbers)}." if numbers else "It has no steps."
            return f"{reason} {instead}"
        return reason

    def knows(self, module: str) -> bool:
        """Whether the run has this module, whatever is selected."""
        return module in hierarchy(self._whole).rows

    @property
    def paths(self) -> list[str]:
        """All of the run's modules, whatever is selected."""
        return list(hierarchy(self._whole).paths)

    @cached_property
    def totals(self) -> Totals:
        view = self._view
        time, known = view.op_time, view.merged.ops
        everything = float(time.sum())
        phases = {name: float(time[known.phase.equals(name)].sum()) for name in PHASES}
        floors = np.where(time > 0, efficiency.op_floor(view) / PS_PER_US, np.nan)
        is_again = known.phase.equals(RECOMPUTE)
        return Totals(
            everything / PS_PER_US,
            everything / (view.all_op_time or 1),
            float(time[known.is_collective].sum()) / PS_PER_US,
            {name: part / everything for name, part in phases.items() if part},
            None if np.isnan(floors).all() else float(np.nansum(floors)),
            float(np.nansum(floors[~is_again])) if np.nansum(floors[is_again]) else None,
        )

    def tree(self) -> list[Node]:
        return module_tree(self._view)

    @cached_property
    def modules(self) -> Rows:
        """The table `modules`, and its times on the basis."""
        return self._on_basis(
            modules.modules(self._view),
            time_us=("per_step_us", "total_us"),
            self_time_us=("self_per_step_us", "self_us"),
            time_share=("per_step_share", "share"),
            **_FLOORS,
            **{
                f"{part}_time_us": (f"{part}_per_step_us", f"{part}_us")
                for part in (*PHASES, "communication")
            },
        )

    @cached_property
    def ops(self) -> Rows:
        """The table `ops`, by its time on the basis."""
        return self._on_basis(self._by_self_time(ops.ops(self._view)), **_FLOORS)

    @cached_property
    def by_turn(self) -> ByTurn | None:
        """None unless much of the selected time is in a loop."""
        return by_turn(self._view) if self._view.merged.has_times else None

    def roofline(self, of_ops: bool = False) -> Roofline:
        """A point for each module's own ops, or for each op."""
        return Roofline.of(self._view, of_ops)

    @property
    def op_count(self) -> int:
        return int(self._is_listed.sum())

    @property
    def _is_listed(self) -> Flags:
        return self._view.op_time > 0 if self._hides_other_series else self._view.is_listed

    def heaviest_ops(self, most: int) -> Rows:
        """The first rows of `ops`, without the cost of reading the HLO of all the others."""
        view = self._view
        rows = ops.heaviest_first(view.times.self_time, self._is_listed)
        # In the table's unit, or times that it shows as equal would come in another order.
        rows = rows[np.argsort(-view.op_time[rows] / PS_PER_US, kind="stable")]
        return self._on_basis(self._by_self_time(ops.ops_at(view, rows[:most])), **_FLOORS)

    def ops_of_line(self, source: str) -> Rows:
        """The rows of `ops` that come from this `file:line`."""
        return self._ops_among(self._view.merged.ops.source.equals(source))

    def ops_of_advice(self, position: int) -> Rows:
        """The rows of `ops` that the piece at this position of the advice is about."""
        is_meant = np.zeros(len(self._view.merged.ops), bool)
        for piece in advise(self._view)[position : position + 1]:
            is_meant[list(piece.ops)] = True
        return self._ops_among(is_meant)

    def _ops_among(self, is_meant: Flags) -> Rows:
        table = ops.ops_at(self._view, np.flatnonzero(is_meant & self._view.is_listed))
        if not self._view.merged.has_times:
            return table
        return self._on_basis(self._by_self_time(table), **_FLOORS)

    @cached_property
    def lines(self) -> Rows:
        """The table `lines`, ordered by its time on the basis."""
        return self._by_self_time(ops.lines(self._view))

    @property
    def lines_coverage(self) -> float:
        """The share of the selected ops' time that has a source line."""
        return float(self.lines["time_us"].sum()) / (self.totals.time_us or 1)

    @property
    def categories(self) -> list[Category]:
        view = self._view
        kinds = ops.time_by(view, view.merged.ops.category, view.op_time).most_common()
        return [Category(k, time / PS_PER_US, time / (view.all_op_time or 1)) for k, time in kinds]

    @property
    def steps(self) -> Rows:
        return steps.steps(self._in_series)

    @property
    def cores(self) -> Rows:
        return cores.windows(self._in_series)

    @property
    def collectives(self) -> Rows:
        return collectives.collectives(self._in_series)

    @property
    def idle(self) -> Rows:
        return idle.idle(self._in_series)

    @property
    def by_core(self) -> Rows:
        """The selected ops' time on each core; NaN on one that alone has no complete step."""
        view, table = self._view, self.cores.only(["core"])
        known = view.merged.ops
        parts = {
            "compute": known.is_compute,
            "communication": known.is_collective,
            "host_wait": known.waits_for_host,
        }
        for name, among in parts.items():
            time = balance.time_by_core(view, among).sum(axis=0)
            table = _with_time(table, f"{name}_time_us", time)
        return table

    @cached_property
    def by_step(self) -> Rows:
        """The selected ops' time in each step, as a mean over the cores that have it. Rescans."""
        table, cells = self.steps, selected_time_by_step(self._in_series)
        time = weigh(np.searchsorted(table["step"], cells.step), cells.own, len(table))
        return _with_time(table.only(["step", "series", "complete"]), "time_us", time / PS_PER_US)

    @cached_property
    def core_modules(self) -> Rows:
        """The table `core_modules`, and all that `heat_map` shows."""
        table = self._on_basis(
            modules.core_modules(self._view),
            compute_time_us=("compute_per_step_us", "compute_us"),
            self_compute_time_us=("self_compute_per_step_us", "self_compute_us"),
        )
        matrix = self.heat_map(HEAT_MAP_ROWS)
        column = np.searchsorted(ints(matrix.cores), table["core"])
        row_of = {path: row for row, paths in enumerate(matrix.members) for path in paths}
        row = ints(row_of.get(path, 0) for path in table["module"].tolist())
        table = _with_time(table, "all_compute_time_us", matrix.time[0][column])
        names = np.array(matrix.rows, object)[row]
        table = table.with_column(Column("heat_row", "text", "Its row of the heat map"), names)
        time = np.where(row > 0, matrix.time[row, column], np.nan)
        return _with_time(table, "heat_row_time_us", time)

    def heat_map(self, most_modules: int) -> balance.Matrix:
        return balance.module_matrix(self._view, most_modules)

    def step_heat_map(self, most_steps: int) -> balance.Matrix:
        return balance.step_matrix(self._in_series, most_steps)

    @property
    def slots(self) -> dict[str | None, list[balance.Slot]]:
        """Every core that the job had, by host, whatever is selected."""
        return balance.slots(self._whole)

    @property
    def verdict(self) -> Verdict:
        """On how evenly the cores compute."""
        if not self._view.selection.filters_ops and (slow := straggler(self._view)):
            name = numbered("core", (core.id for core in slow.cores)).capitalize()
            verb = "compute" if len(slow.cores) > 1 else "computes"
            return Verdict(f"{name} {verb} {percent(slow.excess)} longer", "error")
        matrix = self.heat_map(0)
        if (~np.isnan(matrix.excess[0])).sum() < 2:
            return Verdict("No other core to compare with", "warning")
        column = int(np.nanargmax(matrix.excess[0]))
        if (excess := float(matrix.excess[0, column])) < _EVEN:
            return self._even_verdict(len(matrix.cores))
        return Verdict(
            f"Core {matrix.cores[column]} computes {percent(excess)} longer on average",
            "warning",
            "A straggler is slower in all its ops together, in nearly every step, and others wait.",
        )

    def _even_verdict(self, compared: int) -> Verdict:
        """Cores that agree say nothing of those that are missing or filtered out."""
        capture = Capture.of(self._whole)
        cores = max(capture.cores_expected or 0, len(self._whole.cores))
        if capture.cores_missing or compared < len(self._whole.cores):
            about = f"None of them is {percent(_EVEN)} above their median. Another may be slow."
            return Verdict(f"Only {compared} of {cores} cores are compared", "warning", about)
        return Verdict(f"No core is {percent(_EVEN)} above the median", "clean")

    def _by_self_time(self, table: Rows) -> Rows:
        table = self._on_basis(
            table, time_us=("per_step_us", "self_us"), time_share=("per_step_share", "share")
        )
        if self._hides_other_series:
            table = table.take(table["time_us"] > 0)
        return table.take(np.argsort(-table["time_us"], kind="stable"))

    @property
    def _hides_other_series(self) -> bool:
        """Selected ops that all lie outside the steps stay, or there would be nothing to list."""
        return bool(self.series and self._view.op_time.any())

    def _on_basis(self, table: Rows, **choices: tuple[str, str]) -> Rows:
        """Each choice names the column to take per step, and the one to take for totals."""
        declared = {column.name: column for column in table.columns}
        for name, (per_step, total) in choices.items():
            source = declared[per_step if self.basis.is_per_step else total]
            values = table[source.name]
            if source.unit == "us" and not self.basis.is_per_step and "core" not in declared:
                values = values / self._view.divisor
            table = table.with_column(source._replace(name=name), values)
        return table


def _with_time(table: Rows, name: str, microseconds: Floats) -> Rows:
    return table.with_column(Column(name, "us", "On the basis"), microseconds)
