"""The object that users hold: one run, under a selection."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from xtrace import reports
from xtrace.analysis import collectives, cores, events, host, idle, loops, modules, ops, steps
from xtrace.analysis.census import census
from xtrace.analysis.device_memory import device_memory
from xtrace.analysis.members import members
from xtrace.analysis.memory import buffers, memory
from xtrace.analysis.sparse_ops import sparse_ops
from xtrace.analysis.stages import stages
from xtrace.analysis.step_modules import step_modules
from xtrace.analysis.waiting.slow_steps import slow_steps
from xtrace.base.errors import XtraceError
from xtrace.base.module_filter import ModuleFilter
from xtrace.base.python_wording import in_python
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.base.wording import some
from xtrace.diagnosis import checks
from xtrace.diagnosis.checks.notes import notes
from xtrace.reports.advice import advice_table
from xtrace.reports.check import findings_table
from xtrace.reports.summary import one_line
from xtrace.store.merge.view import View

if TYPE_CHECKING:
    import pandas as pd


def _critical_path(view: View) -> Rows:
    from xtrace.analysis.waiting.critical_path import critical_path

    return critical_path(view)


def _compiles(view: View) -> Rows:
    from xtrace.analysis.compiles import compiles

    return compiles(view)


_TABLES: dict[str, Callable[[View], Rows]] = {
    "modules": modules.modules,
    "ops": ops.ops,
    "members": members,
    "stages": stages,
    "loops": loops.loops,
    "turns": loops.turns,
    "lines": ops.lines,
    "programs": ops.programs,
    "cores": cores.cores,
    "series": steps.series,
    "steps": steps.steps,
    "collectives": collectives.collectives,
    "idle": idle.idle,
    "critical_path": _critical_path,
    "slow_steps": slow_steps,
    "compiles": _compiles,
    "memory": memory,
    "buffers": buffers,
    "device_memory": device_memory,
    "advice": advice_table,
    "core_modules": modules.core_modules,
    "step_modules": step_modules,
    "sparse_ops": sparse_ops,
    "threads": host.threads,
    "events": events.events,
    "tracks": events.tracks,
    "annotations": host.spans,
}


class Trace:
    """All captures of one run, merged. Get one from `xtrace.load`.

    Every table is a new DataFrame; `xtrace.TABLES` describes the columns.
    """

    def __init__(self, view: View, whole: View | None = None) -> None:
        self._view = view
        self._whole = whole or view
        self._breakdown: reports.Breakdown | None = None

    def select(
        self,
        module: str | None = None,
        core: int | Iterable[int] | None = None,
        step: int | Iterable[int] | None = None,
        phase: str | Iterable[str] | None = None,
        program: str | Iterable[str] | None = None,
        series: str | None = None,
    ) -> Trace:
        """The part of this trace that passes all the filters.

        `module` is a name as xtrace prints it, such as `block_*/mlp`, or a regular expression
        that is searched in the path. Submodules come along.
        `program` is a label, a name, an id, or a regular expression for the whole name.
        `series` is a kind of step. Without it, times per step are those of the main series.
        `cores`, `steps` and `idle` follow only `core`, `step` and `series`; findings follow no filter.
        """
        known = list(self._view.merged.series)
        if series is not None and series not in known:
            instead = f"Use one of {some(known, 16)}." if known else "It has no steps."
            run = self.run or self._view.merged.captures[0].blob.name
            raise XtraceError(f"{run}: there is no series {series!r}. {instead}")
        paths = self._view.merged.ops.module.values
        named = None if module is None else ModuleFilter.of(module, paths)
        selection = self._view.selection.narrowed(named, core, step, phase, program, series)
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
        """The median period of the main series' complete steps."""
        time = steps.step_time(self._view)
        return None if time is None or math.isnan(time.median_us) else time.median_us

    @property
    def notes(self) -> list[str]:
        """What was inferred, was left out or cannot be known."""
        return [in_python(note.message) for note in notes(self._whole)]

    def modules(self) -> pd.DataFrame:
        """Time per part of the model."""
        return self.table("modules")

    def ops(self) -> pd.DataFrame:
        """Time per instruction."""
        return self.table("ops")

    def members(self) -> pd.DataFrame:
        """The instructions inside each fusion."""
        return self.table("members")

    def stages(self) -> pd.DataFrame:
        """Time per stage inside each Pallas kernel."""
        return self.table("stages")

    def loops(self) -> pd.DataFrame:
        """Turns and time per loop."""
        return self.table("loops")

    def turns(self) -> pd.DataFrame:
        """Time per loop, turn, module and phase."""
        return self.table("turns")

    def lines(self) -> pd.DataFrame:
        """Time per line of the user's code."""
        return self.table("lines")

    def programs(self) -> pd.DataFrame:
        """Launches per compiled program."""
        return self.table("programs")

    def cores(self) -> pd.DataFrame:
        """Busy and idle time per core."""
        return self.table("cores")

    def series(self) -> pd.DataFrame:
        """Count, period and device time per kind of step."""
        return self.table("series")

    def steps(self) -> pd.DataFrame:
        """Period, busy and idle time per step."""
        return self.table("steps")

    def collectives(self) -> pd.DataFrame:
        """Exposed, overlapped and waiting time per collective op."""
        return self.table("collectives")

    def idle(self) -> pd.DataFrame:
        """Idle time by what the host was doing."""
        return self.table("idle")

    def critical_path(self) -> pd.DataFrame:
        """The chain of work that decided each step's length. Reads the files again."""
        return self.table("critical_path")

    def slow_steps(self) -> pd.DataFrame:
        """The steps far above their series' median, each with its host and its cause."""
        return self.table("slow_steps")

    def compiles(self) -> pd.DataFrame:
        """Each compile's phases, its slowest pass and its reason."""
        return self.table("compiles")

    def memory(self) -> pd.DataFrame:
        """Bytes per program and module, at the program's peak."""
        return self.table("memory")

    def buffers(self) -> pd.DataFrame:
        """The buffers that are live at each program's peak."""
        return self.table("buffers")

    def device_memory(self) -> pd.DataFrame:
        """The measured peak and the capacity per core."""
        return self.table("device_memory")

    def findings(self) -> pd.DataFrame:
        """What is wrong with the capture or the run."""
        return self.table("findings")

    def advice(self) -> pd.DataFrame:
        """What could be better, the largest saving first."""
        return self.table("advice")

    def core_modules(self) -> pd.DataFrame:
        """Time per core and module."""
        return self.table("core_modules")

    def step_modules(self) -> pd.DataFrame:
        """Time per step and module. Reads the files again."""
        return self.table("step_modules")

    def sparse_ops(self) -> pd.DataFrame:
        """Time per op on the SparseCores."""
        return self.table("sparse_ops")

    def threads(self) -> pd.DataFrame:
        """Each host thread's last event, and the silence after it."""
        return self.table("threads")

    def events(self) -> pd.DataFrame:
        """Every execution of an op. Reads the files again."""
        return self.table("events")

    def tracks(self) -> pd.DataFrame:
        """Nested spans that follow the module path of the ops under them. Reads the files again."""
        return self.table("tracks")

    def annotations(self) -> pd.DataFrame:
        """The host's steps, annotations, compiles and transfers. Reads the files again."""
        return self.table("annotations")

    def table(self, name: str) -> pd.DataFrame:
        """Any of the tables above, by name."""
        frame = self.rows(name).to_pandas()
        for sentences in {"message", "remedy"}.intersection(frame.columns if len(frame) else ()):
            frame[sentences] = frame[sentences].map(in_python, na_action="ignore")
        return frame

    def rows(self, name: str) -> Rows:
        """A table as numpy columns, which needs no pandas. Do not change them."""
        if name not in TABLES:
            raise XtraceError(f"There is no table {name!r}. Use one of {', '.join(TABLES)}.")
        if name == "findings":
            return findings_table(checks.findings(self._whole))
        return _TABLES[name](self._view)

    def query(self, sql: str) -> pd.DataFrame:
        """The result of SQL, in DuckDB's dialect, over the tables above."""
        return self.query_rows(sql).to_pandas()

    def query_rows(self, sql: str) -> Rows:
        """The result of a query as numpy columns, which needs no pandas."""
        from xtrace.analysis.query import query

        return query(sql, self._view, self.rows)

    def metrics(self) -> dict[str, float]:
        """The headline figures, flat and under stable keys, for a logger. Unknown ones are absent."""
        from xtrace.reports.metrics import metrics

        return metrics(self._view, self._whole)

    def summary(self, depth: int | None = None, fold: bool = True) -> reports.Summary:
        """What `xtrace summarize` prints, as data, with `depth` levels of modules."""
        return reports.Summary.of(self._view, self._whole, depth, fold)

    def op(self, name: str, program: str | None = None) -> reports.OpReport:
        """What `xtrace op` prints, as data. `program` chooses among ops of the same name."""
        return reports.OpReport.of(self._view, self._whole, name, program)

    def memory_report(
        self,
        depth: int | None = None,
        fold: bool = True,
        space: int = 0,
        capacity: int | None = None,
    ) -> reports.Memory:
        """What `xtrace memory` prints, as data. `capacity` is one device's, in bytes."""
        return reports.Memory.of(self._view, self._whole, depth, fold, space, capacity)

    def advice_report(self) -> reports.AdviceReport:
        """What `xtrace advise` prints, as data."""
        return reports.AdviceReport.of(self._view, self._whole)

    def what_if(
        self, faster: Mapping[str, float] | None = None, without: str | Iterable[str] = ()
    ) -> reports.WhatIf:
        """What `xtrace whatif` prints, as data: the steps, replayed with these changes.

        `faster` says how many times as fast the modules or ops are that a regular expression finds.
        `without` takes "straggler", "communication", "pauses", "host", or a span of the host.
        """
        causes = [without] if isinstance(without, str) else list(without)
        return reports.WhatIf.of(self._view, self._whole, dict(faster or {}), causes)

    def breakdown(self) -> reports.Breakdown:
        """The figures behind the dashboard's cards and the plots, all on one basis."""
        if self._breakdown is None:
            self._breakdown = reports.Breakdown(self._view, self._whole)
        return self._breakdown

    def __repr__(self) -> str:
        return f"<xtrace.Trace: {one_line(self._view, self._whole)}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


# For the layers above this one in the library; not part of the public surface.


def view_of(trace: Trace) -> View:
    return trace._view


def whole_of(trace: Trace) -> View:
    return trace._whole
