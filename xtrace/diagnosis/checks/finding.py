"""One thing wrong with a capture or a run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

SEVERITIES = {
    **dict.fromkeys(
        (
            *("damaged-capture", "host-only", "missing-cores", "short-core", "dropped-events"),
            *("xprof-mismatch", "device-busy", "p2p-unsupported", "runtime-crash"),
            *("transfer-hang", "no-events-collected", "cupti-unavailable", "neuron-unavailable"),
            *("no-profiler", "out-of-memory", "compile-error", "argument-mismatch"),
            *("core-halted", "collective-timeout"),
        ),
        "error",
    ),
    **dict.fromkeys(
        ("no-scopes", "straggler", "host-stall", "input-bound", "recompile", "unmatched-transfer"),
        "warning",
    ),
    **dict.fromkeys(("involuntary-remat", "constant-folding"), "warning"),
}


class Spot(NamedTuple):
    """Where on the timeline a finding can be seen."""

    capture: int
    core: int | None = None  # None for the host of that capture
    times: tuple[int, int] | None = None  # in the run's clock
    text: str = ""  # to search for there


class Finding(NamedTuple):
    code: str
    message: str
    remedy: str
    spot: Spot | None = None

    @property
    def severity(self) -> str:
        return SEVERITIES[self.code]

    def record(self) -> dict[str, str]:
        return {
            "code": self.code,
            "severity": self.severity,
            "message": self.message,
            "remedy": self.remedy,
        }


def placed(finding: Finding, spot: Spot) -> Finding:
    return finding._replace(spot=spot)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: list(SEVERITIES).index(finding.code))
