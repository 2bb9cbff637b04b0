"""One side of a comparison: a trace, or the baseline that was made of one."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from xtrace.analysis.hierarchy import hierarchy
from xtrace.analysis.memory import Live, footprint
from xtrace.analysis.module_figures import modules_in_total, modules_per_step
from xtrace.analysis.peaks import peaks
from xtrace.analysis.program_pairs import RunPrograms
from xtrace.base.errors import XtraceError
from xtrace.base.module_filter import ModuleFilter
from xtrace.base.notes import Note
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.base.wording import some
from xtrace.diagnosis import checks
from xtrace.diagnosis.checks.finding import SEVERITIES, Finding
from xtrace.diagnosis.checks.notes import notes
from xtrace.hlo.cost import Costs
from xtrace.hlo.cost.model import total
from xtrace.inputs.figures import Figures, Modules, Peak, Remark, Series
from xtrace.reports.heading import Capture, remarks_record
from xtrace.reports.run_figures import figures_of, filter_text
from xtrace.store.merge.selection import Selection
from xtrace.store.merge.view import View

_PEAKS_WITH_MODULES = 3
_MISSING_CORES = "missing-cores"


class Side:
    """Its own methods read what a baseline stores. `TraceSide` works the same out on demand."""

    def __init__(self, figures: Figures, name: str) -> None:
        self.figures, self.about = figures, figures.about
        self.name = name  # in errors
        self.series = {series.step.series: series for series in figures.series}

    @property
    def main(self) -> Series | None:
        return next(iter(self.figures.series), None)

    @property
    def run(self) -> str:
        return self.about.name

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [f"baseline of {self.run}", self.about.framework]))

    @property
    def findings(self) -> list[Finding]:
        remedy = "For the remedy, run `xtrace check` on the capture that the baseline was made of."
        stored = self.figures.findings
        return [
            Finding(each.code, each.message, remedy) for each in stored if each.code in SEVERITIES
        ]

    @property
    def notes(self) -> list[Note]:
        return [Note(each.code, each.message) for each in self.figures.notes]

    @property
    def known_modules(self) -> Container[str]:
        return {*self.figures.other_modules, *_stored_modules(self.figures)}

    @property
    def flops_per_call(self) -> float | None:
        return self.figures.flops_per_call

    def modules(self, series: Series | None) -> Modules:
        """Per step of that series, or else in total."""
        if (found := series.modules if series else self.figures.totals) is None:
            raise XtraceError(
                f"{self.name}: the baseline has times per step, and the other run has no complete "
                "step. Capture at least three steps."
            )
        return found

    def memory(self, peak: Peak) -> dict[str, int] | None:
        return peak.modules

    def record(self, series: Series | None) -> dict[str, Any]:
        return {
            "run": self.run,
            "has_times": self.about.has_times,
            "cores_found": self.about.cores_found,
            "cores_expected": self.about.cores_expected,
            "is_baseline": not isinstance(self, TraceSide),
            "step": series and msgspec.to_builtins(series.step),
            **remarks_record(self.findings, self.notes),
        }


class TraceSide(Side):
    def __init__(self, view: View, whole: View) -> None:
        super().__init__(figures_of(view, whole), whole.merged.captures[0].blob.name)
        self.view, self._whole = view, whole

    def view_of(self, series: Series | None) -> View:
        return self.view.by_series[series.step.series] if series else self.view

    @property
    def run(self) -> str:
        return Capture.of(self._whole).run

    @property
    def title(self) -> str:
        return Capture.of(self._whole).title

    @property
    def findings(self) -> list[Finding]:
        return list(checks.findings(self._whole))

    @property
    def notes(self) -> list[Note]:
        return notes(self._whole)

    @property
    def known_modules(self) -> Container[str]:
        return hierarchy(self.view).rows

    @property
    def flops_per_call(self) -> float | None:
        """Of calling each program once. A whole program follows no filter on modules or phases."""
        if self.about.has_times or self.about.hides_ops:
            return None
        run, costs = RunPrograms(self.view), Costs()
        cost = total(costs.of_program(run.hlo[key]) if key in run.hlo else None for key in run.keys)
        return float(cost.flops) if cost and cost.known_flops else None

    def modules(self, series: Series | None) -> Modules:
        return modules_per_step(self.view_of(series)) if series else modules_in_total(self.view)

    def memory(self, peak: Peak) -> dict[str, int]:
        program = next(
            each.program for each in peaks(self.view) if each.program.label == peak.label
        )
        held = footprint(self.view.merged, program)
        live = Live(program, held, held.replay.peak_point, self.view.selection)
        rows = Rows.of_columns(TABLES["memory"], live.module_columns()).records()
        return {row["module"]: row["self_bytes"] for row in rows if row["self_bytes"]}

    def stored(self) -> Figures:
        """With all that a comparison could ask for."""
        main, names = self.main, [peak.program for peak in self.figures.peaks]
        detailed = {names.index(name) for name in list(dict.fromkeys(names))[:_PEAKS_WITH_MODULES]}
        has_totals = self.about.has_times and not (main and main.step.averaged)
        figures = replace(
            self.figures,
            series=[
                replace(each, modules=self.modules(each)) if each.step.averaged else each
                for each in self.figures.series
            ],
            peaks=[
                replace(peak, modules=dict(sorted(self.memory(peak).items())))
                if at in detailed
                else peak
                for at, peak in enumerate(self.figures.peaks)
            ],
            findings=list(map(_stored_finding, self.findings)),
            notes=[
                Remark(note.code, note.message)
                for note in self.notes
                if not (note.brief or note.code == "newest-run" or _may_hold_path(note.message))
            ],
            totals=self.modules(None) if has_totals else None,
            flops_per_call=self.flops_per_call,
        )
        others = hierarchy(self.view).rows.keys() - set(_stored_modules(figures))
        return replace(figures, other_modules=sorted(others) if self.about.has_times else [])


@dataclass(frozen=True, repr=False, eq=False)
class Baseline:
    """The figures of one run, which stand in for it in a diff. See `xtrace.load_baseline`."""

    _figures: Figures
    _name: str  # of its file

    @property
    def run(self) -> str:
        """The name of the run that it was made of."""
        return self._figures.about.name

    def select(
        self,
        module: str | None = None,
        core: int | Iterable[int] | None = None,
        step: int | Iterable[int] | None = None,
        phase: str | Iterable[str] | None = None,
        program: str | Iterable[str] | None = None,
        series: str | None = None,
    ) -> Baseline:
        """One of its series. Any other filter must be that with which it was exported."""
        figures, named = self._figures, None if module is None else ModuleFilter(module, module)
        wanted = Selection().narrowed(named, core, step, phase, program, None)
        if text := filter_text(wanted):
            require_filter(self._side, text)
        if series is None:
            return self
        if series not in (known := self._side.series):
            instead = f"Use one of {some(list(known), 16)}." if known else "It has no steps."
            raise XtraceError(f"{self._name}: there is no series {series!r}. {instead}")
        narrowed = replace(
            figures,
            about=replace(figures.about, series_filter=series),
            series=[known[series]],
            peaks=[peak for peak in figures.peaks if series in peak.series],
            other_modules=[*figures.other_modules, *_stored_modules(figures)],
        )
        return Baseline(narrowed, self._name)

    @cached_property
    def _side(self) -> Side:
        return Side(self._figures, self._name)

    def __repr__(self) -> str:
        return f"<xtrace.Baseline: {self._side.title}; {self._figures.about.cores}>"


def side_of(baseline: Baseline) -> Side:
    return baseline._side


def with_declared_cores(figures: Figures, cores: int | None) -> Figures:
    """As if the capture had been read with `expect_cores`."""
    found = figures.about.cores_found
    if cores is None or found is None:
        return figures
    findings = [each for each in figures.findings if each.code != _MISSING_CORES]
    if found < cores:
        message = f"Only {found} of the {cores} cores that you declared ran ops in the trace."
        findings.insert(0, Remark(_MISSING_CORES, message))
    words = f"{found} of {cores} {figures.about.setup.device}"
    about = replace(figures.about, cores=words, cores_expected=cores)
    return replace(figures, about=about, findings=findings)


def require_filter(baseline: Side, wanted: str) -> None:
    if (own := baseline.about.filter) != wanted:
        has, other = (f"the filter ({text})" if text else "no filter" for text in (own, wanted))
        raise XtraceError(
            f"{baseline.name}: the baseline was exported with {has}, so it cannot be compared with "
            f"{other}. Use the same filters for both, or export it again."
        )


def _stored_modules(figures: Figures) -> list[str]:
    stored = (figures.totals, *(series.modules for series in figures.series))
    return [path for modules in stored if modules for path in modules.times]


def _stored_finding(finding: Finding) -> Remark:
    is_safe = not _may_hold_path(finding.message)
    return Remark(finding.code, finding.message if is_safe else "The run had this finding.")


def _may_hold_path(message: str) -> bool:
    return "/" in message or "\\" in message
