"""What to fix first: each piece of advice with its saving, its place and its ops."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from xtrace.analysis.split import parts
from xtrace.base.arrays import PS_PER_US
from xtrace.base.byte_sizes import size_text
from xtrace.base.notes import Note
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.base.wording import duration, file_and_line, percent
from xtrace.diagnosis import causes as advising
from xtrace.diagnosis import checks
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.reading import MOST_OPS, unread_share
from xtrace.diagnosis.causes.subject import LEAST_SHARE
from xtrace.diagnosis.checks.finding import Finding
from xtrace.diagnosis.checks.notes import notes
from xtrace.reports.heading import (
    JSON_SCHEMA,
    Capture,
    Fact,
    Filter,
    TimeBasis,
    known,
    remarks_record,
)
from xtrace.reports.steps import Split, describe_steps
from xtrace.store.merge.view import View

TITLE = "What to fix first"
NO_ADVICE = "No advice: no known pattern would save a noteworthy part of the step or the memory."
_MOST_OPS = 10


class AdvisedOp(NamedTuple):
    program: str
    op: str
    time_us: float | None  # its self time, on the basis


@dataclass(frozen=True)
class Piece:
    code: str
    module: str
    source: str
    saving_us: float | None
    saving_share: float | None  # of the step
    saving_bytes: int | None
    saving_kind: str  # "estimate" or "upper bound"
    message: str
    remedy: str
    evidence: Mapping[str, float]
    op_count: int
    ops: list[AdvisedOp]  # the costliest of them
    host_span: str  # the annotation that it is about, if any

    @classmethod
    def of(cls, view: View, found: Advice) -> Piece:
        ops, step = view.merged.ops, parts(view)
        saving_us = float(found.saving_us) if found.saves_time else None
        op_us = view.op_time / PS_PER_US if step else np.full(len(ops), np.nan)
        return cls(
            code=found.code,
            module=found.module,
            source=found.source,
            saving_us=saving_us,
            saving_share=saving_us and step and saving_us / step.length_us,
            saving_bytes=int(found.saving_bytes) if found.saving_bytes else None,
            saving_kind="upper bound" if found.is_upper_bound else "estimate",
            message=found.message,
            remedy=found.remedy,
            evidence={k: float(v) for k, v in found.evidence.items() if math.isfinite(v)},
            op_count=len(found.ops),
            ops=[
                AdvisedOp(ops.program[row].label, ops.op[row], known(float(op_us[row])))
                for row in found.ops[:_MOST_OPS]
            ],
            host_span=found.host_span,
        )

    @property
    def remedy_at_line(self) -> str:
        """Where the place is not shown on its own."""
        line = file_and_line(self.source)
        return f"{self.remedy} ({line})" if line else self.remedy

    @property
    def saving(self) -> str:
        """`saves up to 17.3 ms (14%) and 1.5 GiB`."""
        amounts = [size_text(self.saving_bytes)] if self.saving_bytes else []
        if self.saving_us:
            amounts.insert(0, f"{duration(self.saving_us)} ({percent(self.saving_share)})")
        if not amounts:
            return "saves time; a capture would tell how much"
        how = "about" if self.saving_kind == "estimate" else "up to"
        return f"saves {how} {' and '.join(amounts)}"

    @property
    def place(self) -> str:
        return ", ".join(filter(None, (self.module, self.source)))

    @property
    def other_ops(self) -> int:
        return self.op_count - len(self.ops)

    def record(self) -> dict[str, Any]:
        texts = {name: getattr(self, name) or None for name in ("module", "source", "host_span")}
        return {**vars(self), **texts, "ops": [op._asdict() for op in self.ops]}


@dataclass(frozen=True)
class AdviceReport:
    capture: Capture
    filter: Filter | None
    basis: TimeBasis
    facts: list[Fact]
    pieces: list[Piece]
    usual_step_us: tuple[float, float] | None  # where a step of median length begins and ends
    findings: list[Finding]
    own_notes: list[Note]  # on what was not looked for
    run_notes: list[Note]

    @classmethod
    def of(cls, view: View, whole: View) -> AdviceReport:
        capture, chosen, split = Capture.of(whole), Filter.of(view, whole), Split.of(view)
        facts = capture.facts
        if split:
            facts += [Fact("Steps", describe_steps(view)), split.fact]
        return cls(
            capture=capture,
            filter=chosen,
            basis=TimeBasis.of(view),
            facts=[*facts, chosen.fact] if chosen else facts,
            pieces=pieces(view),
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


def pieces(view: View) -> list[Piece]:
    return [Piece.of(view, found) for found in advising.advise(view)]


def advice_table(view: View) -> Rows:
    return _table(pieces(view))


def unread_notes(view: View) -> list[Note]:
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
        text = "No step has a period, so waits for the host were not looked for."
    else:
        return []
    return [Note("advice-incomplete", text)]


def _table(listed: list[Piece]) -> Rows:
    records = [
        {
            **piece.record(),
            "saving": piece.saving_us * PS_PER_US if piece.saving_us else np.nan,
            "saving_share": piece.saving_share or np.nan,
            "program": piece.ops[0].program if piece.ops else None,
            "op": piece.ops[0].op if piece.ops else None,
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
