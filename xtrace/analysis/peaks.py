"""The peak of each program, as the reduction kept it. Nothing here reads a file."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from xtrace.base.byte_sizes import size_text
from xtrace.base.memo import remembered
from xtrace.hlo.buffers.replay import Peak
from xtrace.hlo.identity import ProgramKey
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View


class ProgramPeak(NamedTuple):
    program: ProgramKey
    peak_bytes: int
    allocated_bytes: int
    is_estimate: bool = False

    @property
    def text(self) -> str:
        about = "an estimated " if self.is_estimate else ""
        return f"{about}{size_text(self.peak_bytes)} per device at the peak of {self.program.name}"


@remembered
def stated_peaks(view: View) -> dict[ProgramKey, Peak]:
    """The peaks of the selected programs with HLO, whatever the filters on module and phase."""
    selection, stated = view.selection, {}
    for capture in reversed(view.merged.captures):
        stated.update(capture.peaks)
    if view.merged.cores and (selection.cores is not None or selection.filters_steps):
        ran = set().union(*programs_by_core(view).values())
        stated = {key: peak for key, peak in stated.items() if key in ran}
    return {key: peak for key, peak in stated.items() if selection.has_program(key)}


@remembered
def peaks(view: View) -> list[ProgramPeak]:
    """The peaks of the selected programs that have figures, the largest first."""
    found = [
        ProgramPeak(key, peak.peak_bytes, peak.allocated_bytes, peak.is_estimate)
        for key, peak in stated_peaks(view).items()
        if peak.peak_bytes is not None and peak.allocated_bytes is not None
    ]
    return sorted(found, key=lambda each: (-each.peak_bytes, each.program.label))


def peak_columns(view: View, program: ProgramKey) -> dict[str, int | None]:
    """For the table `programs`."""
    peak = stated_peaks(view).get(program, Peak())
    return {"peak_bytes": peak.peak_bytes, "allocated_bytes": peak.allocated_bytes}


def largest_peak(view: View) -> ProgramPeak | None:
    """None if the main programs have no peak, since a helper's would pass for the job's."""
    return None if main_without_peak(view) else next(iter(peaks(view)), None)


@remembered
def main_without_peak(view: View) -> list[ProgramKey]:
    """The selected programs that have no peak, the longest first, if they take most of the time."""
    time: Counter[ProgramKey] = Counter()
    for core in view.cores:
        launches = core.summary.launches
        chosen = view.in_steps(core, core.summary.launch_step)
        sums = np.bincount(launches.program, (launches.end - launches.start) * chosen)
        time.update(dict(zip(launches.programs, sums.tolist(), strict=False)))
    selected = [key for key, _ in time.most_common() if view.selection.has_program(key)]
    known = {peak.program for peak in peaks(view)}
    unknown = [key for key in selected if key not in known]
    is_most = 2 * sum(time[key] for key in unknown) > sum(time[key] for key in selected)
    return unknown if is_most else []


@remembered
def programs_by_core(view: View) -> dict[Core, set[ProgramKey]]:
    """The programs that ran on each core in the selected steps."""
    program = view.merged.ops.program
    return {
        core: set(program.take(core.op_rows[times.op_times.executions > 0]).values)
        for core, times in zip(view.cores, view.core_times, strict=True)
    }
