"""The object that users hold: one run, under a selection."""

from __future__ import annotations

import math
from collections.abc import Iterable

import pandas as pd

from xtrace import checks
from xtrace.analyses import collectives, cores, events, host, modules, ops, steps
from xtrace.analyses import diff as diffs
from xtrace.analyses.census import census
from xtrace.analyses.frames import frame_of_rows
from xtrace.checks.notes import notes
from xtrace.errors import XtraceError
from xtrace.merge.view import View
from xtrace.reports import notebook
from xtrace.reports.summary import Summary, summarize
from xtrace.tables import TABLES


class Trace:
    """All captures of one run, merged. Get one from `xtrace.load`.

    Every table is a new DataFrame; `xtrace.TABLES` describes the columns.
    """

    def __init__(self, view: View, whole: View | None = None) -> None:
        self._view = view
        self._whole = whole or view

    def select(
        self,
        module: str | None = None,
        core: int | Iterable[int] | None = None,
        step: int | Iterable[int] | None = None,
        phase: str | Iterable[str] | None = None,
        program: str | Iterable[str] | None = None,
    ) -> Trace:
        """The part of this trace that passes all the filters.

        `module` is a regular expression, searched in the path, so submodules come along.
        `program` is a label, a name, an id, or a regular expression for the whole name.
        `cores`, `steps` and `idle` follow only `core` and `step`; findings follow no filter.
        """
        selection = self._view.selection.narrowed(module, core, step, phase, program)
        return Trace(View(self._view.merged, selection), self._whole)

    @property
    def run(self) -> str:
        """The run's name; empty if single files were given."""
        return self._view.merged.run

    @property
    def cores_found(self) -> int | None:
        """The cores that ran a compute op; None where ops name no device."""
        return census(self._whole).found

    @property
    def cores_expected(self) -> int | None:
        """The cores that the job had; None without evidence."""
        return census(self._whole).expected

    @property
    def step_us(self) -> float | None:
        """The median period of the complete steps."""
        time = steps.step_time(self._view)
        return None if time is None or math.isnan(time.median) else time.median

    @property
    def notes(self) -> list[str]:
        """What was inferred, was left out or cannot be known."""
        return notes(self._whole)

    def modules(self) -> pd.DataFrame:
        """Time per part of the model."""
        return modules.modules(self._view)

    def ops(self) -> pd.DataFrame:
        """Time per instruction."""
        return ops.ops(self._view)

    def programs(self) -> pd.DataFrame:
        """Launches per compiled program."""
        return ops.programs(self._view)

    def cores(self) -> pd.DataFrame:
        """Busy and idle time per core."""
        return cores.cores(self._view)

    def steps(self) -> pd.DataFrame:
        """Period, busy and idle time per step."""
        return steps.steps(self._view).copy()

    def collectives(self) -> pd.DataFrame:
        """Exposed, overlapped and waiting time per collective op."""
        return collectives.collectives(self._view)

    def idle(self) -> pd.DataFrame:
        """Idle time by what the host was doing."""
        return cores.idle(self._view)

    def findings(self) -> pd.DataFrame:
        """What is wrong with the capture or the run."""
        found = checks.findings(self._whole)
        return frame_of_rows(TABLES["findings"], (finding.record() for finding in found))

    def core_modules(self) -> pd.DataFrame:
        """Time per core and module."""
        return modules.core_modules(self._view)

    def step_modules(self) -> pd.DataFrame:
        """Time per step and module. Reads the files again."""
        return modules.step_modules(self._view)

    def sparse_ops(self) -> pd.DataFrame:
        """Time per op on the SparseCores."""
        return ops.sparse_ops(self._view)

    def threads(self) -> pd.DataFrame:
        """Each host thread's last event, and the silence after it."""
        return host.threads(self._view)

    def events(self) -> pd.DataFrame:
        """Every execution of an op. Reads the files again."""
        return events.events(self._view)

    def tracks(self) -> pd.DataFrame:
        """Nested spans that follow the module path of the ops under them. Reads the files again."""
        return events.tracks(self._view)

    def annotations(self) -> pd.DataFrame:
        """The host's steps, annotations, compiles and transfers. Reads the files again."""
        return host.spans(self._view)

    def table(self, name: str) -> pd.DataFrame:
        """Any of the tables above, by name."""
        if name not in TABLES:
            raise XtraceError(f"There is no table {name!r}. Use one of {', '.join(TABLES)}.")
        table: pd.DataFrame = getattr(self, name)()
        return table

    def __repr__(self) -> str:
        return f"<xtrace.Trace: {summary_of(self).one_line()}>"

    def _repr_html_(self) -> str:
        return notebook.to_html(summary_of(self))


def diff(old: Trace, new: Trace) -> pd.DataFrame:
    """What changed, by module and phase, per core and step; the largest change of self time first."""
    if not (isinstance(old, Trace) and isinstance(new, Trace)):
        raise XtraceError("diff compares two traces. Pass what xtrace.load returns.")
    return diffs.diff(old._view, new._view)


# For xtrace's own front ends; not part of the public surface.


def view_of(trace: Trace) -> View:
    return trace._view


def whole_of(trace: Trace) -> View:
    return trace._whole


def summary_of(trace: Trace, depth: int | None = None, fold: bool = True) -> Summary:
    return summarize(trace._view, trace._whole, depth, fold)
