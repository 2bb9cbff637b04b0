"""Two traces side by side: what changed in their programs, and the whole report of a diff."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

from xtrace.reports import Comparison, ProgramChanges
from xtrace.trace import Trace, require_times, require_traces, view_of, whole_of

if TYPE_CHECKING:
    import pandas as pd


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


def program_changes(old: Trace, new: Trace) -> ProgramChanges:
    """The same as a report, which needs no pandas."""
    require_traces(old, new)
    return ProgramChanges.between(view_of(old), view_of(new))


def compare(old: Trace, new: Trace, show_all: bool = False) -> Comparison:
    """All that `xtrace diff` prints, as data: the change of the step and the program, and the gate.

    Both may be programs without times.
    """
    require_traces(old, new)
    if whole_of(old).merged.has_times or whole_of(new).merged.has_times:
        require_times(old, new)
    return Comparison.of((view_of(old), view_of(new)), (whole_of(old), whole_of(new)), show_all)
