"""A merged run under a selection: what every analysis starts from."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from xtrace.base.arrays import Array, Codes, Flags, Floats, Ints, ints, ranges_of
from xtrace.base.intervals import Spans, Tally
from xtrace.base.memo import remembered
from xtrace.hlo.naming.named import Parts
from xtrace.store.backends.model import Timeline
from xtrace.store.merge import rescan
from xtrace.store.merge.basis import Basis, choose_basis, ranked_series
from xtrace.store.merge.model import Core, Merged
from xtrace.store.merge.selection import Selection
from xtrace.store.reduce.core import tally_events

Result = TypeVar("Result")


class CoreTimes(NamedTuple):
    """By the core's own ops, within the selected steps, before the filters on ops."""

    op_times: Tally
    per_step: Floats  # NaN unless the core is in the basis
    averaged_executions: Array | None = None  # in all the steps that are averaged


class RunTimes(NamedTuple):
    """By the run's ops. Ops that the filters leave out have zeros. Times are NaN if nothing ran.

    Sums over cores are floats, because hours on hundreds of cores pass 64 bits of picoseconds.
    """

    executions: Ints
    self_time: Floats
    total: Floats
    per_step: Floats  # mean per core; all NaN without a complete step
    executions_per_step: Floats  # likewise
    # Of all ops on the selected cores and steps, whatever the filters on ops.
    all_self_time: float
    all_per_step: float
    all_compute: float  # self time of the compute ops, on the basis


class View:
    def __init__(
        self, merged: Merged, selection: Selection | None = None, series: str | None = None
    ) -> None:
        """`series` is the one that times per step are of. Unlike a filter, it hides no op."""
        self.merged = merged
        self.selection = selection or Selection()
        chosen = self.selection.cores
        self.cores = [core for core in merged.cores if chosen is None or core.id in chosen]
        self._series = series

    @property
    def basis(self) -> Basis:
        return _basis(self)

    @property
    def op_mask(self) -> Flags:
        return _op_mask(self)

    @property
    def op_share(self) -> Floats:
        """How much of each op the filters keep. That is all or nothing, unless it is divided."""
        return _op_share(self)

    @property
    def core_times(self) -> Iterable[CoreTimes]:
        """The times of one core after another, since those of a pod do not fit in memory together."""
        if self.selection.filters_steps:
            return _rescanned_times(self)
        return map(self.times_of, self.cores)

    def times_of(self, core: Core) -> CoreTimes:
        if self.selection.filters_steps:
            return _rescanned_times(self)[self.cores.index(core)]
        summary, series = core.summary, str(self.basis.series)
        if core not in self.basis.averaged:
            return _without_mean(core, summary.op_times)
        per_step = summary.averaged_self_time[series] / self.basis.averaged[core].sum()
        return CoreTimes(summary.op_times, per_step, summary.averaged_executions[series])

    @property
    def times(self) -> RunTimes:
        return _run_times(self)

    @property
    def never_ran(self) -> Flags:
        """The selected ops that are known from their program alone, and so have no times."""
        return self.op_mask & np.isnan(self.times.self_time)

    @property
    def is_listed(self) -> Flags:
        """The selected ops that tables list."""
        return (self.times.executions > 0) | self.never_ran

    def weights(self, time: Floats) -> Floats:
        """What to rank ops by: their time, or where that is unknown one for each selected op."""
        return np.where(np.isnan(time), self.op_mask, time)

    @property
    def divisor(self) -> int:
        """Without a complete step, times are totals divided by this many cores."""
        return sum(core.computed for core in self.cores) or len(self.cores) or 1

    @property
    def op_time(self) -> Floats:
        """Each op's self time on the basis."""
        times = self.times
        return times.per_step if self.basis.is_per_step else times.self_time / self.divisor

    @property
    def op_executions(self) -> Array:
        """How often each op runs, on the basis."""
        times = self.times
        return (
            times.executions_per_step if self.basis.is_per_step else times.executions / self.divisor
        )

    @property
    def all_op_time(self) -> float:
        """The time of all ops on the basis, whatever the filters on ops."""
        times = self.times
        return times.all_per_step if self.basis.is_per_step else times.all_self_time / self.divisor

    @property
    def is_one_of_several_series(self) -> bool:
        """Whether times are per step of a series, in a run that has others."""
        return self.basis.is_per_step and len(self.merged.series) > 1

    @property
    def by_series(self) -> dict[str, View]:
        """The same selection on the basis of each series that it has, the main one first."""
        return _by_series(self)

    def step_mask(self, core: Core) -> Flags:
        """Which of the core's steps are selected."""
        numbers, names = self.selection.steps, self.selection.series
        mask = core.summary.steps.series.where(lambda series: names is None or series.name in names)
        if numbers is not None:
            mask &= np.isin(core.step_numbers, ints(n for n in numbers if abs(n) < 2**63))
        return mask

    def in_steps(self, core: Core, step: Ints | Codes) -> Flags:
        """Which of these step rows are selected. NO_STEP is, unless steps are filtered."""
        return np.append(self.step_mask(core), not self.selection.filters_steps)[step]

    def event_mask(self, core: Core, timeline: Timeline) -> Flags:
        mask = self.op_mask[core.op_rows][timeline.op]
        if self.selection.filters_steps:
            in_steps = np.zeros(len(mask), bool)
            in_steps[ranges_of(*core.summary.steps.events(self.step_mask(core)))] = True
            mask &= in_steps
        return mask

    def map_timelines(self, use: Callable[[Core, Timeline], Result]) -> list[Result]:
        return rescan.map_timelines(self.merged, self.cores, use)


@remembered
def whole_view(merged: Merged) -> View:
    return View(merged)


def _selected_steps(view: View) -> dict[Core, Flags]:
    return {core: view.step_mask(core) for core in view.cores}


@remembered
def _basis(view: View) -> Basis:
    return choose_basis(view.merged, _selected_steps(view), view.op_mask, view._series)


@remembered
def _by_series(view: View) -> dict[str, View]:
    return {
        name: view if name == view.basis.series else View(view.merged, view.selection, name)
        for name in ranked_series(view.merged, _selected_steps(view), view.op_mask)
    }


@remembered
def _op_mask(view: View) -> Flags:
    return view.op_share > 0


@remembered
def _op_share(view: View) -> Floats:
    ops, selection = view.merged.ops, view.selection

    def kept(parts: Parts) -> float:
        return 1 - sum(share for module, share in parts if not selection.has_module(module))

    of_parts = np.array(list(map(kept, ops.parts.values))).round(12)[ops.parts.codes]
    share = np.where(ops.parts.where(bool), of_parts, ops.module.where(selection.has_module))
    return share * (ops.phase.where(selection.has_phase) & ops.program.where(selection.has_program))


def _without_mean(core: Core, op_times: Tally) -> CoreTimes:
    return CoreTimes(op_times, np.full(len(core.op_rows), np.nan))


@remembered
def _rescanned_times(view: View) -> list[CoreTimes]:
    averaged = view.basis.averaged

    def job(core: Core) -> Callable[[Timeline], list[Tally]]:
        chosen = [view.step_mask(core), *([averaged[core]] if core in averaged else [])]
        return partial(_tallies, list(map(core.summary.steps.events, chosen)))

    def times(core: Core, op_times: Tally, own: Tally | None = None) -> CoreTimes:
        if own is None:
            return _without_mean(core, op_times)
        return CoreTimes(op_times, own.self_time / averaged[core].sum(), own.executions)

    found = dict(rescan.each_timeline(view.merged, view.cores, job))
    return [times(core, *found[core]) for core in view.cores]


def _tallies(ranges: list[Spans], timeline: Timeline) -> list[Tally]:
    return [tally_events(timeline, rows) for rows in ranges]


@remembered
def _run_times(view: View) -> RunTimes:
    size, averaged = len(view.merged.ops), view.basis.averaged
    executions = np.zeros(size, np.int64)
    if not view.merged.has_times:
        unknown = np.full(size, np.nan)
        return RunTimes(executions, unknown, unknown, unknown, unknown, np.nan, np.nan, np.nan)
    self_time, total, per_step, runs = np.zeros((4, size))
    for core, times in zip(view.cores, view.core_times, strict=True):
        np.add.at(executions, core.op_rows, times.op_times.executions)
        self_time += np.bincount(core.op_rows, times.op_times.self_time, size)
        total += np.bincount(core.op_rows, times.op_times.total, size)
        if core in averaged:
            per_step += np.bincount(core.op_rows, times.per_step, size)
            runs += (
                np.bincount(core.op_rows, times.averaged_executions, size) / averaged[core].sum()
            )
    per_step = per_step / len(averaged) if averaged else np.full(size, np.nan)
    runs = runs / len(averaged) if averaged else np.full(size, np.nan)
    all_self_time, all_per_step = float(self_time.sum()), float(per_step.sum())
    on_basis = per_step if averaged else self_time / view.divisor
    all_compute = float(on_basis[view.merged.ops.is_compute].sum())
    executions[~view.op_mask] = 0
    for column in (self_time, total, per_step):
        column *= view.op_share
    runs *= view.op_mask
    return RunTimes(
        executions, self_time, total, per_step, runs, all_self_time, all_per_step, all_compute
    )
