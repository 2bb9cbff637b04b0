"""A merged run under a selection: what every analysis starts from."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from xtrace.arrays import Codes, Flags, Floats, Ints, flags, ints
from xtrace.backends.model import Timeline
from xtrace.merge import rescan
from xtrace.merge.model import Core, Merged
from xtrace.merge.selection import Selection
from xtrace.reduce.core import event_ranges, tally_events
from xtrace.reduce.model import SELF
from xtrace.scopes import PHASES

Result = TypeVar("Result")


class CoreTimes(NamedTuple):
    """By the core's own ops, within the selected steps, before the filters on ops."""

    op_times: Ints
    per_step: Floats | None  # None without a complete step


class RunTimes(NamedTuple):
    """By the run's ops. Ops that the filters leave out have zeros."""

    op_times: Ints
    per_step: Floats  # mean per core; all NaN without a complete step
    all_self_time: int  # of the selected cores and steps, whatever the filters on ops


def remembered(compute: Callable[[View], Result]) -> Callable[[View], Result]:
    """Compute once per view. Callers must not change the result."""

    @functools.wraps(compute)
    def recall(view: View) -> Result:
        if recall not in view.memory:
            view.memory[recall] = compute(view)
        result: Result = view.memory[recall]
        return result

    return recall


class View:
    def __init__(self, merged: Merged, selection: Selection | None = None) -> None:
        self.merged = merged
        self.selection = selection or Selection()
        chosen = self.selection.cores
        self.cores = [core for core in merged.cores if chosen is None or core.id in chosen]
        self.memory: dict[object, Any] = {}

    @property
    def op_mask(self) -> Flags:
        return _op_mask(self)

    @property
    def core_times(self) -> list[CoreTimes]:
        return _core_times(self)

    @property
    def times(self) -> RunTimes:
        return _run_times(self)

    def step_mask(self, core: Core) -> Flags:
        """Which of the core's steps are selected."""
        if self.selection.steps is None:
            return np.ones(len(core.step_numbers), bool)
        return np.isin(core.step_numbers, ints(n for n in self.selection.steps if abs(n) < 2**63))

    def in_steps(self, core: Core, step: Ints | Codes) -> Flags:
        """Which of these step rows are selected. NO_STEP is, unless steps are filtered."""
        return np.append(self.step_mask(core), self.selection.steps is None)[step]

    def event_mask(self, core: Core, timeline: Timeline) -> Flags:
        mask = self.op_mask[core.op_rows][timeline.op]
        if self.selection.steps is not None:
            steps, size = core.summary.steps, len(mask)
            for begin, end in event_ranges(steps, self.step_mask(core), size, inside=False):
                mask[begin:end] = False
        return mask

    def map_timelines(self, use: Callable[[Core, Timeline], Result]) -> list[Result]:
        return rescan.map_timelines(self.merged, self.cores, use)


@remembered
def _op_mask(view: View) -> Flags:
    merged, selection = view.merged, view.selection
    mask = np.ones(len(merged.ops), bool)
    if selection.modules:
        mask &= flags(map(selection.has_module, merged.modules))[merged.op_module]
    if selection.phases is not None:
        mask &= flags(phase in selection.phases for phase in PHASES)[merged.op_phase]
    if selection.programs:
        chosen = set(filter(selection.has_program, {op.program for op in merged.ops}))
        mask &= flags(op.program in chosen for op in merged.ops)
    return mask


@remembered
def _core_times(view: View) -> list[CoreTimes]:
    def mean(self_time: Ints, complete: Flags) -> Floats | None:
        return self_time / complete.sum() if complete.any() else None

    def from_events(core: Core, timeline: Timeline) -> CoreTimes:
        steps, chosen = core.summary.steps, view.step_mask(core)
        whole, cut = (np.zeros_like(core.summary.op_times) for _ in range(2))
        for sums, mask in ((whole, chosen & steps.complete), (cut, chosen & ~steps.complete)):
            for begin, end in event_ranges(steps, mask, len(timeline.start)):
                sums += tally_events(timeline, begin, end)
        return CoreTimes(whole + cut, mean(whole[:, SELF], chosen & steps.complete))

    if view.selection.steps is not None:
        return view.map_timelines(from_events)
    summaries = [core.summary for core in view.cores]
    return [CoreTimes(s.op_times, mean(s.step_self_time, s.steps.complete)) for s in summaries]


@remembered
def _run_times(view: View) -> RunTimes:
    op_times = np.zeros((len(view.merged.ops), 3), np.int64)
    per_step = np.zeros(len(op_times))
    stepped = 0
    for core, times in zip(view.cores, view.core_times, strict=True):
        np.add.at(op_times, core.op_rows, times.op_times)
        if times.per_step is not None:
            np.add.at(per_step, core.op_rows, times.per_step)
            stepped += 1
    all_self_time = int(op_times[:, SELF].sum())
    op_times[~view.op_mask] = per_step[~view.op_mask] = 0
    return RunTimes(op_times, per_step / stepped if stepped else per_step + np.nan, all_self_time)
