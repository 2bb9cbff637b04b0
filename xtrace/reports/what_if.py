"""The step as it would be, and what would then limit it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xtrace.analysis.waiting.what_if import Limit, what_if
from xtrace.base.notes import Note
from xtrace.base.rows import Rows
from xtrace.base.tables.waiting import LIMITS
from xtrace.base.wording import count, duration, percent
from xtrace.diagnosis import checks
from xtrace.diagnosis.checks.finding import Finding
from xtrace.diagnosis.checks.notes import notes
from xtrace.reports.document import Document, Fact, Section, TextRow, TextTable, compose
from xtrace.reports.heading import JSON_SCHEMA, Capture, remarks_record
from xtrace.reports.report import Report, errors_section, facts_section, notes_section
from xtrace.reports.slow_steps import activity_words
from xtrace.reports.summary_sections import BUDGET_COLUMNS
from xtrace.store.merge.view import View

_LEAST_SHOWN_SHARE = 0.01
_ROUNDING = 1e-6
_FASTEST = 1e300  # JSON has no infinity
_NO_HOST = Note(
    "replay-limits",
    "The capture has no events of the host, so the gaps between launches stay as they were, and a "
    "host that would become the bottleneck goes unseen.",
)


@dataclass(frozen=True, repr=False)
class WhatIf(Report):
    capture: Capture
    series: str
    faster: Mapping[str, float]
    without: Sequence[str]
    baseline_us: float  # this and the next are medians
    step_us: float
    baseline_mean_us: float
    mean_us: float
    steps: int  # that were replayed
    limits: list[Limit]  # the replayed steps' critical path, the largest part first
    findings: list[Finding]
    notes: list[Note]

    @classmethod
    def of(
        cls, view: View, whole: View, faster: Mapping[str, float], without: Sequence[str]
    ) -> WhatIf:
        replayed = what_if(view, faster, without)
        has_host = any(capture.host.last_events for capture in view.merged.captures)
        return cls(
            Capture.of(whole),
            str(view.basis.series),
            faster,
            without,
            *replayed,
            list(checks.errors(whole)),
            [*([] if has_host else [_NO_HOST]), *notes(whole)],
        )

    @property
    def saving_us(self) -> float:
        return self.baseline_us - self.step_us

    @property
    def table(self) -> Rows:
        records = [{**limit._asdict(), "time": limit.time_us * 1e6} for limit in self.limits]
        return Rows.of_records(LIMITS, records)

    def document(self) -> Document:
        changes = [
            f"{pattern} is {factor:g} times as fast" for pattern, factor in self.faster.items()
        ]
        changes += [f"without {cause}" for cause in self.without]
        facts = [
            *self.capture.facts,
            Fact("If", "; ".join(changes) or "nothing changes"),
            Fact("Median", _change(self.baseline_us, self.step_us)),
            Fact("Mean", _change(self.baseline_mean_us, self.mean_us)),
            Fact("Steps", f"{count(self.steps, 'step')} of {self.series}, replayed"),
        ]
        rows = [
            TextRow([percent(each.share), duration(each.time_us), activity_words(*each[:2])])
            for each in self.limits
            if each.share >= _LEAST_SHOWN_SHARE
        ]
        return compose(
            facts_section(facts),
            errors_section(self.findings),
            Section(
                "limits", "What then decides the step", [TextTable(rows, BUDGET_COLUMNS, False)]
            ),
            notes_section(self.notes, is_folded=True),
        )

    def record(self) -> dict[str, Any]:
        """As `xtrace whatif --format json` prints it."""
        figures = ("baseline_us", "step_us", "saving_us", "baseline_mean_us", "mean_us", "steps")
        return {
            "schema": JSON_SCHEMA,
            **self.capture.record(),
            "series": self.series,
            "faster": {pattern: min(factor, _FASTEST) for pattern, factor in self.faster.items()},
            "without": list(self.without),
            **{name: getattr(self, name) for name in figures},
            "limits": [limit._asdict() for limit in self.limits],
            **remarks_record(self.findings, self.notes),
        }


def _change(before_us: float, after_us: float) -> str:
    saved_us = before_us - after_us
    if saved_us <= _ROUNDING * before_us:
        return f"{duration(before_us)}, as before"
    saving = f"{duration(saved_us)} ({percent(saved_us / before_us, 1)})"
    return f"{duration(before_us)} becomes {duration(after_us)}, which saves {saving}"
