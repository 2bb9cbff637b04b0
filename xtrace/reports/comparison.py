"""The diff: what changed between two runs, in their steps and by module."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from xtrace.analysis.program_changes import RunChanges
from xtrace.analysis.split import PART_LABELS
from xtrace.base.notes import Note
from xtrace.base.rows import Rows
from xtrace.base.wording import duration, some
from xtrace.diagnosis.checks.finding import Finding
from xtrace.reports.advice import brief_records
from xtrace.reports.comparison_advice import AdviceChange
from xtrace.reports.comparison_flops import FlopsChange, not_compared
from xtrace.reports.comparison_gate import gate
from xtrace.reports.comparison_pair import NAMES, Pair
from xtrace.reports.comparison_programs import PROGRAM_TITLE, SAME, ProgramChanges
from xtrace.reports.comparison_rows import MODULE, REST, UNCHANGED, ChangeRow, ChangeRows
from xtrace.reports.comparison_setup import setup_changes, setup_text
from xtrace.reports.comparison_sides import Side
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
from xtrace.reports.heading import JSON_SCHEMA, TimeBasis
from xtrace.reports.memory_change import MemoryChange
from xtrace.reports.report import (
    Report,
    facts_section,
    findings_section,
    notes_section,
    without,
)
from xtrace.reports.step_change import Gate, StepChange

_MOST_BRIEF = 6
_MODULE = TextColumn("module", "name", FILL, kept_start=0)
_COLUMNS = (
    _MODULE._replace(head="part"),
    *(TextColumn(head, width=10) for head in ("old", "new", "change")),
    TextColumn("mostly in", width=10, tone="aside"),
)
_APART = 0.05  # between the changes of the median and the mean step


class PartChange(NamedTuple):
    """The change of compute, exposed communication or idle time in the mean step."""

    name: str
    label: str
    old_us: float
    new_us: float
    delta_us: float


class Comparison(Report):
    """What needs the compiled programs is worked out when it is first asked for."""

    _FOR_ALL = "show_all=True"

    def __init__(self, pair: Pair, show_all: bool) -> None:
        self._pair, self._show_all = pair, show_all
        self.old, self.new = pair.sides
        self.has_times = pair.has_times  # False for two dumps or lowered functions
        about = self.new.about
        chosen = about.series_filter and f"series {about.series_filter}"
        self.filter = "; ".join(filter(None, (about.filter, chosen)))
        self.hides_ops = about.hides_ops  # the step is that of all ops all the same
        self.names_series = max(side.about.series_count for side in pair.sides) > 1
        self.step = StepChange.of(*pair.series)
        self.other_series = [c for name, c in pair.changes.items() if name != self.step.series]
        self.parts = list(_parts(pair))
        self.modules: Rows = pair.table
        self.statuses = dict(Counter(self.modules["status"].tolist()).most_common())
        self.rows = ChangeRows.of(pair, show_all) if self.has_times else None
        self.setup = list(setup_changes(self.old.about.setup, about.setup))
        self.memory = MemoryChange.of(self.old, self.new, show_all)  # None unless both have a peak
        self.own_notes = list(_notes(pair))

    @property
    def basis(self) -> str:
        """What the times of modules are divided by, in words."""
        old, new = (side.about.devices_per_core for side in self._pair.sides)
        basis = TimeBasis(True, self.step.series if self.names_series else None, 0, new)
        whose = basis.whose if old == new else "of all devices"
        return f"{whose} {basis.of_one_core}" if self._pair.is_per_step else f"{whose}, in total"

    @cached_property
    def _found(self) -> RunChanges | None:
        return RunChanges(*views) if (views := self._pair.views) else None

    @cached_property
    def programs(self) -> ProgramChanges:
        if self._found is None:
            return ProgramChanges.of_baseline()
        moved = [row.modules for row in self.rows.rows] if self.rows else []
        times = self.modules if self.has_times else None
        return ProgramChanges.of(self._found, times, moved, self._show_all, bool(self.setup))

    @cached_property
    def flops(self) -> FlopsChange | None:
        return FlopsChange.of(self._pair)

    @cached_property
    def advice(self) -> AdviceChange | None:
        """None where it could come or go only because one run lacks its programs."""
        if self._found is None or self._found.is_one_sided or not (views := self._pair.views):
            return None
        step = self.step
        is_as_fast = not step.median.is_known or (step.median.is_noise and step.mean.is_noise)
        if self.programs.verdict == SAME and is_as_fast:
            return AdviceChange([], [], self._show_all)
        return AdviceChange.of(*views, self._found, self._show_all)

    def document(self) -> Document:
        programs, others = self.programs, self.other_changes
        title = "Other changes of the program" if programs.under else PROGRAM_TITLE
        left_out = Hint(programs.left_out)
        times = self.rows_section()
        blocks = [
            *times.blocks,
            Paragraph(programs.same_ops_remark),
            *([] if others else [left_out]),
        ]
        return compose(
            facts_section(self.facts),
            times._replace(blocks=blocks),
            Section("program", title, [_explained(others), left_out]) if others else None,
            self.memory.section() if self.memory else None,
            self.advice.section() if self.advice else None,
            *(findings_section(found, name) for name, found in self._findings().items()),
            notes_section(self.notes, is_folded=not self._show_all),
        )

    def rows_section(self, with_programs: bool = True) -> Section:
        """The rows that add up to the change of the step."""
        if self.rows is None:
            return Section("modules", "", [])
        under = self.programs.under if with_programs else {}
        blocks: list[Block] = []
        if shown := self.rows.shown:
            rows = [
                *(_text_row(row, under) for row in self.rows.rows),
                _text_row(self.rows.whole, {}),
            ]
            blocks.append(TextTable([*rows[:-1], rows[-1]._replace(tone="strong")], _COLUMNS))
        if not any(row.kind == MODULE for row in shown):
            blocks.append(Paragraph("No module changed noticeably."))
        title = f"Time {self.basis}" + ("" if self._pair.is_per_step else " (no steps)")
        return Section("modules", title if shown else "", [*blocks, Hint(self.rows.left_out)])

    def _findings(self) -> dict[str, list[Finding]]:
        """A warning that both runs have in the same words is given once."""
        old, new = self.old.findings, self.new.findings
        both = [found for found in old if found in new and found.severity != "error"]
        own = ([found for found in side if found not in both] for side in (old, new))
        return {**dict(zip(NAMES, own, strict=True)), "both": both}

    @property
    def explained(self) -> TextTable:
        """All the large changes of the program, for a page that has its own table of times."""
        under = self.programs.under
        moved = [row for row in self.modules.records() if row["module"] in under]
        own = [TextRow([r["module"], _time_remark([r])], lines=under[r["module"]]) for r in moved]
        return _explained(own + self.other_changes)

    @property
    def other_changes(self) -> list[TextRow]:
        """The large changes of the program that are under none of the rows."""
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
        facts = [
            Fact(name.title(), side.title + (f"; {side.about.cores}" if self.has_times else ""))
            for name, side in self.sides.items()
        ]
        facts += [*self.step_facts, *self.cause_facts]
        return [*facts, Fact("Filter", self.filter)] if self.filter else facts

    @property
    def cause_facts(self) -> list[Fact]:
        """What changed, other than time."""
        return [
            *([Fact("Setup", setup_text(self.setup))] if self.setup else []),
            *self.programs.facts,
            self.flops.fact if self.flops else not_compared(self._pair),
            *([Fact("Memory", self.memory.text)] if self.memory else []),
        ]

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

    def gate(self, threshold: float | None = None, memory: float | None = None) -> Gate:
        """Whether a step grew by more than `threshold` and than its noise, or the peak of memory
        by more than `memory`. Both are shares, such as 0.05.

        Raises `XtraceError` where a verdict would not be about the same job in two runs.
        """
        return gate(self._pair, threshold, memory)

    def record(self) -> dict[str, Any]:
        """As `xtrace diff --format json --report` prints it."""
        return {
            "schema": JSON_SCHEMA,
            **dict(zip(NAMES, map(Side.record, self._pair.sides, self._pair.series), strict=True)),
            "filter": self.filter or None,
            "basis": self.basis,
            "step": self.step.record(),
            "other_series": [step.record() for step in self.other_series],
            "parts": [part._asdict() for part in self.parts],
            "rows": [row.record() for row in self.rows.rows] if self.rows else [],
            "setup": [change._asdict() for change in self.setup],
            "memory": self.memory and self.memory.record(),
            "program": self.programs.record(),
            "flops": self.flops and self.flops.record(),
            "advice": self.advice and self.advice.record(),
            "notes": [note.message for note in self.notes],
            "coded_notes": [note.record() for note in self.notes],
            "modules": self.modules.records(),
        }

    def shortened(self, record: dict[str, Any]) -> dict[str, Any]:
        short, programs = without(record, "modules"), without(record["program"], "changes")
        short["program"] = programs | {"modules": programs["modules"][:_MOST_BRIEF]}
        if self.memory:
            short["memory"] |= {"modules": record["memory"]["modules"][: len(self.memory.shown)]}
        for side in ("new", "gone") if record["advice"] else ():
            short["advice"][side] = brief_records(record["advice"][side][:_MOST_BRIEF])
        return short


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
    if mean.needs_more_steps and median.needs_more_steps:
        return ""
    if mean.is_noise:
        return "the mean and the median disagree, but that may be chance"
    return "some steps changed more than most"


def _parts(pair: Pair) -> Iterator[PartChange]:
    steps = [own.step for own in pair.series if own and pair.is_per_step]
    times = [(s.compute_us, s.communication_us, s.idle_us) for s in steps]
    for (name, label), *both in zip(PART_LABELS.items(), *times, strict=True):
        if both and (was := both[0]) is not None and (now := both[1]) is not None:
            yield PartChange(name, label, was, now, now - was)


def _text_row(row: ChangeRow, under: dict[str, list[str]]) -> TextRow:
    is_plain = row.kind == REST or row.status == UNCHANGED or not row.delta_us
    tone: Tone = "" if is_plain else "bad" if row.delta_us > 0 else "good"
    change = Cell(duration(row.delta_us, signed=True), tone)
    where = {UNCHANGED: "noise", "added": "added", "removed": "removed"}.get(row.status, row.phase)
    # Layers that share a row can differ in what changed, and then each line says whose it is.
    explained = [module for module in row.modules if module in under]
    lines = [
        f"{module}: {line}" if len(explained) > 1 else line
        for module in explained
        for line in under[module]
    ] + row.lines
    cells: list[str | Cell] = [row.label, duration(row.old_us), duration(row.new_us), change, where]
    return TextRow(cells, lines=lines, subject=next(iter(row.modules), ""))


def _time_remark(rows: list[dict[str, Any]]) -> str:
    """The mean change of self time in modules that changed alike, in words."""
    if not rows:
        return ""
    change = duration(sum(row["self_delta_us"] for row in rows) / len(rows), signed=True)
    return f"{change}, within noise" if all(r["status"] == "unchanged" for r in rows) else change


def _notes(pair: Pair) -> Iterator[Note]:
    was, now = pair.series
    if was and now:
        if was.step.source != now.step.source:
            text = f"The old steps are {was.step.source}; the new are {now.step.source}."
            yield Note("other-steps", text)
        elif was.step.series != now.step.series:
            text = f"The old steps are called {was.step.series}, and the new {now.step.series}."
            yield Note("other-steps", text)
    compared = {own.step.series for own in pair.series if own}
    for name, side, other in zip(NAMES, pair.sides, pair.sides[::-1], strict=True):
        if alone := [s for s in side.series if s not in other.series and s not in compared]:
            text = f"Only the {name} run has steps of {some(alone)}, so they are not compared."
            yield Note("unmatched-series", text)
    ran = [bool(modules.times) for modules in pair.modules] if pair.has_times else []
    if len(set(ran)) > 1:
        side = pair.sides[ran.index(False)]
        text = (
            f"No op of the {NAMES[ran.index(False)]} run passes the filter ({side.about.filter})."
        )
        yield Note("empty-side", text)


def _of_side(note: Note, side: str) -> Note:
    return Note(note.code, f"({side}) {note.message}", note.brief and f"{note.brief} ({side})")
