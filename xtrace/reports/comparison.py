"""The diff: what changed between two runs, in their steps and by module."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from xtrace.analysis import diff
from xtrace.analysis.program_changes import RunChanges
from xtrace.analysis.split import Split, step_split
from xtrace.analysis.steps import StepTime, step_time
from xtrace.base.notes import Note
from xtrace.base.rows import Rows
from xtrace.base.tables import DIFF
from xtrace.base.wording import count, duration, some
from xtrace.diagnosis import checks
from xtrace.diagnosis.checks.finding import Finding
from xtrace.diagnosis.checks.notes import notes
from xtrace.hlo.scopes import PHASES
from xtrace.hlo.scopes.model import OTHER
from xtrace.reports.comparison_advice import AdviceChange
from xtrace.reports.comparison_flops import FlopsChange
from xtrace.reports.comparison_gate import require_comparable
from xtrace.reports.comparison_programs import PROGRAM_TITLE, SAME, ProgramChanges
from xtrace.reports.document import (
    FILL,
    Block,
    Cell,
    Document,
    Fact,
    Hint,
    Paragraph,
    Section,
    TextColumn,
    TextRow,
    TextTable,
    Tone,
    compose,
)
from xtrace.reports.heading import JSON_SCHEMA, Capture, TimeBasis, known, remarks_record
from xtrace.reports.memory_change import MemoryChange
from xtrace.reports.report import (
    Report,
    facts_section,
    findings_section,
    notes_section,
)
from xtrace.reports.step_change import Gate, StepChange
from xtrace.store.merge.view import View

_MODULE = TextColumn("module", "name", FILL, kept_start=0)
_COLUMNS = (
    _MODULE,
    *(TextColumn(head, width=10) for head in ("old", "new", "change", "self")),
    TextColumn("mostly in", width=10, tone="aside"),
)
_TONES: dict[str, Tone] = {"slower": "bad", "added": "bad", "faster": "good", "removed": "good"}
_MOST_ROWS = 15
_LEAST_SHARE = 0.002  # of the old time of all modules
_APART = 0.05  # between the changes of the median and the mean step


class Side(NamedTuple):
    capture: Capture
    step: StepTime | None
    split: Split | None
    findings: list[Finding]
    notes: list[Note]

    @classmethod
    def of(cls, view: View, whole: View) -> Side:
        found = list(checks.findings(whole))
        return cls(Capture.of(whole), step_time(view), step_split(view), found, notes(whole))

    def record(self) -> dict[str, Any]:
        step = self.step and self.step.record()
        return {**self.capture.record(), "step": step, **remarks_record(self.findings, self.notes)}


class PartChange(NamedTuple):
    """Of compute, exposed communication or idle time in the mean step."""

    name: str
    label: str
    old_us: float
    new_us: float
    delta_us: float


class ModuleChange(NamedTuple):
    module: str
    status: str
    cells: tuple[
        str, ...
    ]  # the old and new time, the change with and without submodules, its phase


@dataclass(frozen=True, repr=False)
class Comparison(Report):
    """What needs the compiled programs is worked out when it is first asked for."""

    old: Side
    new: Side
    filter: str
    hides_ops: bool  # the step is that of all ops all the same
    basis: str  # what the times of modules are divided by, in words
    title: str
    step: StepChange
    other_series: list[StepChange]  # those that both runs have
    parts: list[PartChange]
    modules: Rows
    statuses: dict[str, int]  # how many modules have each
    shown: list[ModuleChange]
    left_out: str
    own_notes: list[Note]
    names_series: bool
    has_times: bool  # False for two dumps or lowered functions, of which no time is compared
    _views: tuple[View, View] = field(repr=False)
    _given: tuple[View, View] = field(repr=False)  # each on the basis of its own main series
    _wholes: tuple[View, View] = field(repr=False)
    _show_all: bool
    memory: MemoryChange | None  # None unless both runs have a peak

    @classmethod
    def of(cls, views: tuple[View, View], wholes: tuple[View, View], show_all: bool) -> Comparison:
        has_times = all(view.merged.has_times for view in views)
        old, new = diff.like_with_like(*views) if has_times else views
        before, after = Side.of(old, wholes[0]), Side.of(new, wholes[1])
        table = diff.diff(old, new) if has_times else Rows.of_records(DIFF, [])
        basis = TimeBasis.of(new)
        is_shown = np.ones(len(table), bool) if show_all else _noteworthy(table)
        per_step = diff.is_per_step(old, new)
        whose = basis.whose if basis.whose == TimeBasis.of(old).whose else "of all devices"
        return cls(
            old=before,
            new=after,
            filter=new.selection.describe(),
            hides_ops=new.selection.filters_ops,
            basis=f"{whose} {basis.of_one_core}" if per_step else f"{whose}, in total",
            title=f"Time {whose} {basis.of_one_core}" if per_step else f"Total {whose} (no steps)",
            step=StepChange.of(old, new),
            other_series=[
                StepChange.of(views[0].by_series[name], own)
                for name, own in views[1].by_series.items()
                if own is not new and name in views[0].by_series
            ],
            parts=list(_parts(before.split, after.split)),
            modules=table,
            statuses=dict(Counter(table["status"].tolist()).most_common()),
            shown=list(map(_module_change, table.take(is_shown).records())),
            left_out=_left_out(table.take(~is_shown)),
            own_notes=list(_notes(views, before, after)),
            has_times=has_times,
            _views=(old, new),
            _given=views,
            _wholes=wholes,
            _show_all=show_all,
            names_series=max(len(view.merged.series) for view in views) > 1,
            memory=MemoryChange.of(*views, show_all),
        )

    @cached_property
    def _found(self) -> RunChanges:
        return RunChanges(*self._views)

    @cached_property
    def programs(self) -> ProgramChanges:
        moved = [change.module for change in self.shown]
        times = self.modules if self.has_times else None
        return ProgramChanges.of(self._found, times, moved, self._show_all)

    @cached_property
    def flops(self) -> FlopsChange | None:
        if diff.is_per_step(*self._views):
            return FlopsChange.per_step(*self._views)
        if self.has_times or self.hides_ops:
            return None
        return FlopsChange.per_call(self._found)

    @cached_property
    def advice(self) -> AdviceChange | None:
        """None where it could come or go only because one run lacks its programs."""
        if self._found.is_one_sided:
            return None
        step = self.step
        is_as_fast = not step.median.is_known or (step.median.is_noise and step.mean.is_noise)
        if self.programs.verdict == SAME and is_as_fast:
            return AdviceChange([], [], self._show_all)
        return AdviceChange.of(*self._views, self._found, self._show_all)

    def document(self) -> Document:
        programs, others = self.programs, self._other_changes()
        title = "Other changes of the program" if programs.under else PROGRAM_TITLE
        left_out = Hint(programs.left_out)
        times = [*self._times(), *([] if others else [left_out])]
        return compose(
            facts_section(self.facts),
            Section("modules", self.title if self.shown else "", times),
            Section("program", title, [_explained(others), left_out]) if others else None,
            self.memory.section() if self.memory else None,
            self.advice.section() if self.advice else None,
            *(findings_section(side.findings, name) for name, side in self.sides.items()),
            notes_section(self.notes, is_folded=not self._show_all),
        )

    def _times(self) -> list[Block]:
        if not self.has_times:
            return []
        rows = []
        for module, status, (old, new, *changes, where) in self.shown:
            toned = (Cell(change, _TONES.get(status, "aside")) for change in changes)
            lines = self.programs.under.get(module, ())
            rows.append(TextRow([module, old, new, *toned, where], lines=lines, subject=module))
        return [
            TextTable(rows, _COLUMNS) if rows else Paragraph("No module changed noticeably."),
            Paragraph(self.programs.same_ops_remark),
            Hint(self.left_out),
        ]

    @property
    def explained(self) -> TextTable:
        """All the large changes of the program, for a page that has its own table of times."""
        under = self.programs.under
        moved = [row for row in self.modules.records() if row["module"] in under]
        own = [TextRow([r["module"], _time_remark([r])], lines=under[r["module"]]) for r in moved]
        return _explained(own + self._other_changes())

    def _other_changes(self) -> list[TextRow]:
        """The large changes of the program that are under no module of `shown`."""
        rows = {row["module"]: row for row in self.modules.records()}
        listed = []
        for block in self.programs.others:
            own = [rows[m] for m in block.modules if m in rows and not block.program]
            listed.append(TextRow([block.title, _time_remark(own)], lines=block.lines))
        return listed

    @property
    def sides(self) -> dict[str, Side]:
        return {"old": self.old, "new": self.new}

    @property
    def facts(self) -> list[Fact]:
        timed = self.has_times
        facts = [
            Fact(name.title(), side.capture.title + (f"; {side.capture.cores}" if timed else ""))
            for name, side in self.sides.items()
        ]
        facts += [*self.step_facts, *self.programs.facts, *self.flops_facts, *self.memory_facts]
        return [*facts, Fact("Filter", self.filter)] if self.filter else facts

    @property
    def memory_facts(self) -> list[Fact]:
        return [Fact("Memory", self.memory.text)] if self.memory else []

    @property
    def flops_facts(self) -> list[Fact]:
        return [self.flops.fact] if self.flops else []

    @property
    def step_facts(self) -> list[Fact]:
        facts = []
        for step in (self.step, *self.other_series) if self.has_times else ():
            lead = f"{step.series}: " if self.names_series and step.series else ""
            facts.append(Fact("Step", lead + step.median.text))
            if remark := mean_remark(step):
                facts.append(Fact("Mean", f"{lead}{step.mean.text}: {remark}"))
        return facts

    @property
    def notes(self) -> list[Note]:
        """Its own, then those of both runs, then those of one."""
        old, new = self.old.notes, self.new.notes
        return [
            *self.own_notes,
            *(note for note in old if note in new),
            *(_of_side(note, "old") for note in old if note not in new),
            *(_of_side(note, "new") for note in new if note not in old),
        ]

    def gate(self, threshold: float) -> Gate:
        """Whether a series of both runs grew by more than this share, and than its noise.

        Raises `XtraceError` where a verdict would not be about the same job in two runs.
        """
        require_comparable(self._given, self._wholes)
        # A rare series with one period on a side has no noise to judge it by.
        others = [s for s in self.other_series if known(s.mean.noise_us) is not None]
        return Gate.of([self.step, *others], threshold, self.names_series)

    def record(self) -> dict[str, Any]:
        """As `xtrace diff --format json --report` prints it."""
        return {
            "schema": JSON_SCHEMA,
            **{name: side.record() for name, side in self.sides.items()},
            "filter": self.filter or None,
            "basis": self.basis,
            "step": self.step.record(),
            "other_series": [step.record() for step in self.other_series],
            "parts": [part._asdict() for part in self.parts],
            "memory": self.memory and self.memory.record(),
            "program": self.programs.record(),
            "flops": self.flops and self.flops.record(),
            "advice": self.advice and self.advice.record(),
            "notes": [note.message for note in self.notes],
            "coded_notes": [note.record() for note in self.notes],
            "modules": self.modules.records(),
        }


def _explained(rows: list[TextRow]) -> TextTable:
    return TextTable(rows, [_MODULE, TextColumn("self", tone="aside")], needs_heads=False)


def mean_remark(step: StepChange) -> str:
    """Empty unless the mean tells something that the median does not."""
    mean, median = step.mean, step.median
    if not (mean.is_known and median.is_known):
        return ""
    if abs((1 + mean.relative) / (1 + median.relative) - 1) <= _APART:
        return (
            ""
            if mean.is_noise or not median.is_noise
            else "the mean is beyond its noise, though the median is not"
        )
    if mean.is_noise:
        return "the mean and the median disagree, but that may be chance"
    return "some steps changed more than most"


def _parts(old: Split | None, new: Split | None) -> Iterator[PartChange]:
    if old and new and old.is_per_step and new.is_per_step:
        for was, now in zip(old.parts, new.parts, strict=True):
            if known(delta := now.time_us - was.time_us) is not None:
                yield PartChange(now.name, now.label, was.time_us, now.time_us, delta)


def _noteworthy(table: Rows) -> Any:
    least = _LEAST_SHARE * table["old_us"][table["depth"] == 0].sum()
    is_large = (abs(table["self_delta_us"]) >= least) | (abs(table["delta_us"]) >= 5 * least)
    comes_or_goes = (table["status"] == "added") | (table["status"] == "removed")
    is_noteworthy = (table["status"] != "unchanged") & (is_large | comes_or_goes)
    return is_noteworthy & (np.cumsum(is_noteworthy) <= _MOST_ROWS)


def _module_change(row: dict[str, Any]) -> ModuleChange:
    where = row["status"]
    if where in ("slower", "faster"):
        phase = max(PHASES, key=lambda phase: row[f"{phase}_delta_us"] * row["delta_us"])
        where = phase if phase != OTHER and row["delta_us"] else ""
    changes = (duration(row[column], signed=True) for column in ("delta_us", "self_delta_us"))
    cells = (duration(row["old_us"]), duration(row["new_us"]), *changes, where)
    return ModuleChange(row["module"], row["status"], cells)


def _time_remark(rows: list[dict[str, Any]]) -> str:
    """Of modules that changed alike, so their mean."""
    if not rows:
        return ""
    change = duration(sum(row["self_delta_us"] for row in rows) / len(rows), signed=True)
    return f"{change}, within noise" if all(r["status"] == "unchanged" for r in rows) else change


def _left_out(rest: Rows) -> str:
    unchanged = int((rest["status"] == "unchanged").sum())
    hidden = {"within noise": unchanged, "with smaller changes": len(rest) - unchanged}
    parts = [f"{count(number, 'module')} {why}" for why, number in hidden.items() if number]
    return f"Not shown: {', '.join(parts)}. --all shows them." if parts else ""


def _notes(views: tuple[View, View], old: Side, new: Side) -> Iterator[Note]:
    if old.step and new.step:
        if old.step.source != new.step.source:
            text = f"The old steps are {old.step.source}; the new are {new.step.source}."
            yield Note("other-steps", text)
        elif old.step.series != new.step.series:
            text = f"The old steps are called {old.step.series}, and the new {new.step.series}."
            yield Note("other-steps", text)
    compared = {side.step.series for side in (old, new) if side.step}
    for name, view, other in (("old", *views), ("new", *views[::-1])):
        if alone := [s for s in view.by_series if s not in other.by_series and s not in compared]:
            text = f"Only the {name} run has steps of {some(alone)}, so they are not compared."
            yield Note("unmatched-series", text)
        if other.times.executions.any() and not view.times.executions.any():
            text = f"No op of the {name} run passes the filter ({view.selection.describe()})."
            yield Note("empty-side", text)


def _of_side(note: Note, side: str) -> Note:
    return Note(note.code, f"({side}) {note.message}", note.brief and f"{note.brief} ({side})")
