"""The check: is every core here, and can the capture be trusted?"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from xtrace.base.errors import XtraceError
from xtrace.base.notes import Note
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.diagnosis.checks.finding import Finding
from xtrace.reports.document import (
    Document,
    Fact,
    Facts,
    Paragraph,
    Section,
    compose,
)
from xtrace.reports.heading import JSON_SCHEMA, remarks_record
from xtrace.reports.report import (
    Report,
    findings_section,
    notes_section,
)


@dataclass(frozen=True, repr=False)
class Check(Report):
    findings: list[Finding]
    facts: list[Fact] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    cores_found: int | None = None
    cores_expected: int | None = None
    error: XtraceError | None = (
        None  # why no capture was read, where there is a report all the same
    )

    def fails(self, strict: bool = False) -> bool:
        """On an error, or if `strict` on a warning too."""
        return any(strict or finding.severity == "error" for finding in self.findings)

    @property
    def table(self) -> Rows:
        return findings_table(self.findings)

    def document(self) -> Document:
        verdict = Paragraph("" if self.findings else "No findings.", "good")
        return compose(
            Section("facts", "", [Facts(self.facts), verdict]),
            findings_section(self.findings),
            notes_section(self.notes),
        )

    def record(self) -> dict[str, Any]:
        """As `xtrace check --format json` prints it."""
        return {
            "schema": JSON_SCHEMA,
            "cores_found": self.cores_found,
            "cores_expected": self.cores_expected,
            **remarks_record(self.findings, self.notes),
        }


def findings_table(findings: list[Finding]) -> Rows:
    return Rows.of_records(TABLES["findings"], (finding.record() for finding in findings))
