"""What every export says about itself, so that nobody reads a bad capture's numbers unwarned."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import xtrace
from xtrace.reports import Finding
from xtrace.trace import Trace


@dataclass
class About:
    format: str
    run: str
    filter: str
    cores_found: int | None
    cores_expected: int | None
    findings: list[Finding]
    notes: list[str]  # a format appends what it changed or left out

    @classmethod
    def of(cls, trace: Trace, to: str) -> About:
        summary, check = trace.summary(depth=1), xtrace.check(trace)
        cores = summary.capture.cores_found, summary.capture.cores_expected
        filters = summary.filter.text if summary.filter else ""
        return cls(
            to, trace.run, filters, *cores, summary.findings, [note.message for note in check.notes]
        )

    def record(self) -> dict[str, Any]:
        return {
            "generator": f"xtrace {xtrace.__version__}",
            "schema": 1,
            "format": self.format,
            "run": self.run,
            "filter": self.filter or None,
            "cores_found": self.cores_found,
            "cores_expected": self.cores_expected,
            "findings": [finding.record() for finding in self.findings],
            "notes": self.notes,
        }
