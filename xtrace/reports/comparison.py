"""The diff: what changed between two runs, in their steps and by module."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from xtrace import checks
from xtrace.analyses import diff
from xtrace.checks.finding import Finding
from xtrace.checks.notes import notes
from xtrace.errors import XtraceError
from xtrace.merge.view import View
from xtrace.notes import Note
from xtrace.reports.heading import JSON_SCHEMA, Capture, Fact, TimeBasis, known, remarks_record
from xtrace.reports.memory_change import MemoryChange
from xtrace.reports.step_change import Gate, StepChange
from xtrace.reports.steps import Split, Step
from xtrace.rows import Rows
from xtrace.scopes import PHASES
from xtrace.scopes.model import OTHER
from xtrace.wording import count, duration, some

CHANGES_HEAD = ("old", "new", "change", "self", "mostly in")
NO_CHANGE = "No module changed noticeably."
_MOST_ROWS = 15
_LEAST_SHARE = 0.002  # of the old time of all modules
_APART = 0.05  # between the changes of the median and the mean step


class Side(NamedTuple):
    capture: Capture
    step: Step | None
    split: Split | None
    findings: list[Finding]
    notes: list[Note]

    @classmethod
    def of(cls, view: View, whole: View) -> Side:
        found = list(checks.findings(whole))
        return cls(Capture.of(whole), Step.of(view), Split.of(view), found, notes(whole))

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
    cells: tuple[str, ...]  # under CHANGES_HEAD


@dataclass(frozen=True)
class Comparison:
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
    memory: MemoryChange | None  # None unless both runs have a peak

    @classmethod
    def of(cls, views: tuple[View, View], wholes: tuple[View, View], show_all: bool) -> Comparison:
        old, new = diff.like_with_like(*views)
        before, after = Side.of(old, wholes[0]), Side.of(new, wholes[1])
        table, basis = diff.diff(old, new), TimeBasis.of(new)
        is_shown = np.ones(len(table), bool) if show_all else _noteworthy(table)
        per_step = diff.is_per_step(old, new)
        whose = basis.whose if basis.whose == TimeBasis.of(old).whose else "of all devices"
        own_notes, memory = list(_notes(views, before, after)), None
        try:
            memory = MemoryChange.of(*views, show_all)
        except XtraceError as error:
            own_notes.append(Note("memory-left-out", f"Memory is not compared. {error}"))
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
            own_notes=own_notes,
            names_series=max(len(view.merged.series) for view in views) > 1,
            memory=memory,
        )

    @property
    def sides(self) -> dict[str, Side]:
        return {"old": self.old, "new": self.new}

    @property
    def facts(self) -> list[Fact]:
        facts = [
            Fact(name.title(), f"{side.capture.title}; {side.capture.cores}")
            for name, side in self.sides.items()
        ]
        facts += [*self.step_facts, *self.memory_facts]
        return [*facts, Fact("Filter", self.filter)] if self.filter else facts

    @property
    def memory_facts(self) -> list[Fact]:
        return [Fact("Memory", self.memory.text)] if self.memory else []

    @property
    def step_facts(self) -> list[Fact]:
        facts = []
        for step in (self.step, *self.other_series):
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
            *(Note(note.code, f"(old) {note.message}") for note in old if note not in new),
            *(Note(note.code, f"(new) {note.message}") for note in new if note not in old),
        ]

    def gate(self, threshold: float) -> Gate:
        """Whether a series of both runs grew by more than this share, and than its noise."""
        if not self.step.median.is_known:
            side = self.new if self.old.step and self.old.step.has_period else self.old
            raise XtraceError(
                f"{side.capture.run}: there is no step time for --fail-over to compare, because "
                "no complete step is followed by another. Capture at least three steps."
            )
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
            "notes": [note.message for note in self.notes],
            "coded_notes": [note.record() for note in self.notes],
            "modules": self.modules.records(),
        }


def mean_remark(step: StepChange) -> str:
    """Empty unless the mean tells something that the median does not."""
    mean, median = step.mean, step.median
    if not (mean.is_known and median.is_known):
        return ""
    if abs((1 + mean.relative) / (1 + median.relative) - 1) <= _APART:
        return "" if mean.is_noise or not median.is_noise else "it shows what the median cannot"
    if mean.is_noise:
        return "too few steps stand out to tell"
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
