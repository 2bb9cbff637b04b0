"""Two runs side by side: their times, their programs, and the whole report of a diff."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

from xtrace.analysis.program_changes import RunChanges
from xtrace.base.errors import XtraceError
from xtrace.reports import Comparison, ProgramChanges
from xtrace.reports.comparison_pair import Pair
from xtrace.reports.comparison_sides import Baseline, Side, TraceSide, side_of
from xtrace.trace import Trace, view_of, whole_of

if TYPE_CHECKING:
    import pandas as pd


def diff(old: Trace | Baseline, new: Trace | Baseline) -> pd.DataFrame:
    """What changed, by module and phase, per core and step; the largest change of self time first."""
    return Pair(*_with_times(as_side(old), as_side(new))).table.to_pandas()


def compare(old: Trace | Baseline, new: Trace | Baseline, show_all: bool = False) -> Comparison:
    """All that `xtrace diff` prints, as data: the change of the step and the program, and the gate.

    Both may be programs without times.
    """
    sides = as_side(old), as_side(new)
    if any(side.about.has_times for side in sides):
        _with_times(*sides)
    return Comparison(Pair(*sides), show_all)


def changes(old: Trace, new: Trace) -> pd.DataFrame:
    """What differs between the compiled programs, whatever their ops are called or fused into.

    Either trace may be a dump or a lowered function. Where programs are missing,
    `attrs["notes"]` says what was not compared, as does a warning.
    """
    report = program_changes(old, new)
    table = report.table.to_pandas()
    table.attrs.update(verdict=report.verdict, notes=[note.message for note in report.notes])
    for note in report.notes:
        warnings.warn(note.message, stacklevel=2)
    return table


def program_changes(old: Trace | Baseline, new: Trace | Baseline) -> ProgramChanges:
    """What differs between the compiled programs, as a report, which needs no pandas."""
    was, now = as_side(old), as_side(new)
    if not (isinstance(was, TraceSide) and isinstance(now, TraceSide)):
        name = (now if isinstance(was, TraceSide) else was).name
        raise XtraceError(f"{name}: a baseline holds no programs. Give its capture, or a dump.")
    if not (was.view.merged.cores and now.view.merged.cores):
        return ProgramChanges.of(RunChanges(was.view, now.view), None, [], show_all=False)
    pair = Pair(was, now)
    found = RunChanges(was.view_of(pair.series[0]), now.view_of(pair.series[1]))
    return ProgramChanges.of(found, pair.table, [], show_all=False)


def as_side(run: object) -> Side:
    if isinstance(run, Baseline):
        return side_of(run)
    if isinstance(run, Trace):
        return TraceSide(view_of(run), whole_of(run))
    raise XtraceError("diff compares two traces. Pass what xtrace.load or load_baseline returns.")


def _with_times(old: Side, new: Side) -> tuple[Side, Side]:
    for side in (side for side in (old, new) if not side.about.has_times):
        raise XtraceError(
            f"{side.run}: these are programs without times, so there are no times to compare. Give a "
            "profiler's capture, or compare the programs with `xtrace diff --changes` or xtrace.changes."
        )
    return old, new
