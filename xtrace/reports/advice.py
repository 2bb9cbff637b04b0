"""What to fix first: each piece of advice with its saving, its place and its ops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xtrace.analysis.split import step_split
from xtrace.base.arrays import PS_PER_US
from xtrace.base.notes import Note
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.base.wording import clipped, count, duration, percent
from xtrace.diagnosis import checks
from xtrace.diagnosis.causes import advise
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import LEAST_SHARE
from xtrace.diagnosis.causes.reading import MOST_OPS, unread_programs, unread_share
from xtrace.diagnosis.checks.finding import Finding
from xtrace.diagnosis.checks.notes import notes
from xtrace.reports.document import (
    Document,
    Fact,
    Hint,
    Paragraph,
    Remark,
    Remarks,
    Section,
    compose,
)
from xtrace.reports.heading import (
    JSON_SCHEMA,
    Capture,
    Filter,
    TimeBasis,
    remarks_record,
)
from xtrace.reports.report import (
    Report,
    errors_section,
    facts_section,
    notes_section,
    warnings_section,
    without,
)
from xtrace.reports.steps import describe_steps, split_fact
from xtrace.store.merge.view import View

TITLE = "What to fix first"
NO_ADVICE = "No advice: no known change would save a noteworthy part of the step or the memory."
_TOLD_BY = {
    "recompile": ("compile",),
    "straggler": ("late-core", "callback"),
    "host-stall": ("host-transfer", "launch-bound"),
    "input-bound": ("host-work", "late-core"),
}
_MOST_OPS = 4
_LONGEST_OP = 56


@dataclass(frozen=True, repr=False)
class AdviceReport(Report):
    capture: Capture
    filter: Filter | None
    basis: TimeBasis
    facts: list[Fact]
    pieces: list[Advice]
    usual_step_us: tuple[float, float] | None  # where a step of median length begins and ends
    findings: list[Finding]
    own_notes: list[Note]  # on what was not looked for
    run_notes: list[Note]

    @classmethod
    def of(cls, view: View, whole: View) -> AdviceReport:
        capture, chosen, split = Capture.of(whole), Filter.of(view, whole), step_split(view)
        facts = capture.facts
        if split:
            facts += [Fact("Steps", describe_steps(view)), split_fact(split)]
        return cls(
            capture=capture,
            filter=chosen,
            basis=TimeBasis.of(view),
            facts=[*facts, chosen.fact] if chosen else facts,
            pieces=advise(view),
            usual_step_us=_usual_step(view),
            findings=list(checks.findings(whole)),
            own_notes=[*unread_notes(view), *_scope_notes(view, capture)],
            run_notes=notes(whole),
        )

    @property
    def notes(self) -> list[Note]:
        return [*self.own_notes, *self.run_notes]

    @property
    def table(self) -> Rows:
        return _table(self.pieces)

    def document(self) -> Document:
        return compose(
            facts_section(self.facts),
            errors_section(self.findings),
            advice_section(self.pieces),
            warnings_section(untold_findings(self.findings, self.pieces)),
            notes_section(self.notes),
        )

    def record(self) -> dict[str, Any]:
        """As `xtrace advise --format json` prints it."""
        return {
            "schema": JSON_SCHEMA,
            **self.capture.record(),
            "filter": self.filter and self.filter.text,
            "basis": self.basis.record(),
            "advice": [piece.record() for piece in self.pieces],
            **remarks_record(self.findings, self.notes),
        }

    def shortened(self, record: dict[str, Any]) -> dict[str, Any]:
        return record | {"advice": brief_records(record["advice"])}


def untold_findings(findings: Sequence[Finding], pieces: Sequence[Advice]) -> list[Finding]:
    """Without those whose cause has a piece of advice."""
    codes = {piece.code for piece in pieces}
    return [found for found in findings if codes.isdisjoint(_TOLD_BY.get(found.code, ()))]


def advice_section(pieces: Sequence[Advice]) -> Section:
    """Each piece with its place and its ops."""
    remarks = [
        _remark(piece)._replace(place=piece.place, details=_details(piece)) for piece in pieces
    ]
    ranked = Remarks(remarks, is_ranked=True)
    return Section("advice", TITLE, [ranked if pieces else Paragraph(NO_ADVICE)])


def brief_advice_section(pieces: Sequence[Advice], most: int) -> Section:
    """The first pieces without their ops, and with each remedy spelled out once."""
    first_with: dict[str, int] = {}
    remarks = []
    for number, piece in enumerate(pieces[:most], 1):
        first = first_with.setdefault(piece.remedy, number)
        said = piece if first == number else replace(piece, remedy=f"The same as for {first}.")
        remarks.append(_remark(piece)._replace(remedy=said.remedy_at_line, place=piece.module))
    more = f"has {len(pieces) - most} more"
    hint = Hint(f"`xtrace advise` {more}, and the ops of each.", f"advice() {more}.")
    ranked = Remarks(remarks, is_ranked=True, is_compact=True)
    return Section("advice", TITLE, [ranked, hint] if len(pieces) > most else [ranked])


def _remark(piece: Advice) -> Remark:
    return Remark(piece.code, "accent", piece.saving, piece.message, piece.remedy, subject=piece)


def _details(piece: Advice) -> list[Fact]:
    return [Fact("Ops", _ops_text(piece)), *(Fact("See", line) for line in piece.commands[:1])]


def brief_records(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Of pieces: with their first ops, and without the numbers that their messages hold."""
    return [without(own, "evidence") | {"ops": own["ops"][:_MOST_OPS]} for own in records]


def _ops_text(piece: Advice) -> str:
    shown = [
        clipped(op.op, _LONGEST_OP) + (f" ({duration(op.time_us)})" if op.time_us else "")
        for op in piece.costliest[:_MOST_OPS]
    ]
    rest = len(piece.ops) - len(shown)
    return ", ".join(shown) + (f" and {count(rest, 'other')}" if rest else "")


def advice_table(view: View) -> Rows:
    return _table(advise(view))


def unread_notes(view: View) -> list[Note]:
    if small := unread_programs(view):
        text = (
            f"Patterns were not looked for in {count(len(small), 'program')} with very little "
            "memory; a filter on a program reaches them."
        )
        return [Note("advice-incomplete", text)]
    if (share := unread_share(view)) < LEAST_SHARE:
        return []
    text = (
        f"Patterns in the program were looked for in the {MOST_OPS:,} longest ops. The others "
        f"take {percent(share)} of the op time; a filter on a module reaches them."
    )
    return [Note("advice-incomplete", text)]


def _scope_notes(view: View, capture: Capture) -> list[Note]:
    if not view.merged.has_times:
        text = "These programs never ran, so only what needs no times was looked for."
    elif not capture.has_ops:
        text = "The capture holds no device op, so there is nothing to advise on."
    elif not view.basis.has_period:
        text = "No step has a period, so savings could not be replayed, and may be too large."
    else:
        return []
    return [Note("advice-incomplete", text)]


def _table(listed: list[Advice]) -> Rows:
    records = [
        {
            **piece.record(),
            "saving": piece.saving_us * PS_PER_US if piece.saves_time else np.nan,
            "saving_share": piece.saving_share or np.nan,
            "total_saving": piece.total_us * PS_PER_US or np.nan,
            "program": piece.costliest[0].program if piece.ops else None,
            "op": piece.costliest[0].op if piece.ops else None,
        }
        for piece in listed
    ]
    return Rows.of_records(TABLES["advice"], records)


def _usual_step(view: View) -> tuple[float, float] | None:
    for core, chosen in view.basis.averaged.items():
        steps = core.summary.steps
        start, stop = steps.start[chosen] + core.offset, steps.stop[chosen] + core.offset
        middle = np.argsort(stop - start)[len(start) // 2]
        return float(start[middle]) / PS_PER_US, float(stop[middle]) / PS_PER_US
    return None
