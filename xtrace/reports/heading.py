"""What heads every report: what was captured, the filter, and what its times are divided by."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from xtrace.analysis.census import census, devices_per_core
from xtrace.base.notes import Note
from xtrace.base.wording import count, percent
from xtrace.diagnosis.checks import framework
from xtrace.diagnosis.checks.finding import Finding
from xtrace.reports.document import Fact
from xtrace.reports.holdings import holdings
from xtrace.store.merge.view import View

JSON_SCHEMA = 1


@dataclass(frozen=True)
class Capture:
    run: str  # or the first file, where single files were given
    framework: str  # empty if unknown
    files: int
    hosts: int
    has_ops: bool
    device: str
    cores_found: int | None  # None where ops name no device
    cores_expected: int | None
    evidence: str  # for the cores expected
    absent_ranks: tuple[int, ...]
    holdings: tuple[str, ...] = ()  # of programs without times

    @classmethod
    def of(cls, whole: View) -> Capture:
        merged, tally = whole.merged, census(whole)
        evidence = "as declared" if merged.declared_cores else f"by {tally.evidence}"
        return cls(
            run=merged.run or merged.captures[0].blob.name,
            framework=framework.NAMES[framework.framework(whole)],
            files=len(merged.captures),
            hosts=len({capture.hostname for capture in merged.captures}),
            has_ops=bool(merged.cores),
            device=_device(whole),
            cores_found=tally.found,
            cores_expected=tally.expected,
            evidence="" if tally.expected is None else evidence,
            absent_ranks=tally.absent_ranks,
            holdings=holdings(whole),
        )

    @property
    def title(self) -> str:
        parts = [self.run, self.framework]
        if self.holdings:
            parts.append(f"{count(self.files, 'program')} without times")
        elif self.files > 1:
            parts.append(f"{count(self.files, 'capture')} from {count(self.hosts, 'host')}")
        return ", ".join(filter(None, parts))

    @property
    def cores_missing(self) -> int:
        return max((self.cores_expected or 0) - (self.cores_found or 0), 0)

    @property
    def cores_count(self) -> str:
        if self.cores_found is None:
            return "unknown"
        if self.cores_expected is None:
            return str(self.cores_found)
        return f"{self.cores_found} of {self.cores_expected}"

    @property
    def cores_detail(self) -> str:
        if not self.has_ops:
            return "none, as nothing ran" if self.holdings else "none"
        if self.cores_found is None:
            return f"{self.device}, not told apart"
        if self.cores_expected is None:
            return f"{self.device}; how many the job had is unknown"
        return f"{self.device}, {self.evidence}"

    @property
    def cores(self) -> str:
        is_counted = self.has_ops and self.cores_found is not None
        return f"{self.cores_count} {self.cores_detail}" if is_counted else self.cores_detail

    @property
    def facts(self) -> list[Fact]:
        if self.holdings:
            return [Fact("Trace", self.title), *(Fact("Holds", line) for line in self.holdings)]
        return [Fact("Trace", self.title), Fact("Cores", self.cores)]

    def record(self) -> dict[str, Any]:
        return {
            "run": self.run,
            "has_times": not self.holdings,
            "cores_found": self.cores_found,
            "cores_expected": self.cores_expected,
        }


def _device(whole: View) -> str:
    devices = [core.summary.device for core in whole.merged.cores]
    unnamed = {"unknown": "unknown device"}
    models = {device.model or unnamed.get(device.kind, device.kind.upper()) for device in devices}
    text = ", ".join(sorted(models))
    if any(device.megacore for device in devices):
        chips = {core.device_id for core in whole.merged.cores}
        text += f" ({count(len(chips), 'megacore device')})"
    return text


class Filter(NamedTuple):
    text: str
    share: float  # of the op time of the whole run
    hides_ops: bool  # steps, cores and idle time still cover all ops

    @classmethod
    def of(cls, view: View, whole: View) -> Filter | None:
        if not (text := view.selection.describe()):
            return None
        share = float(view.times.self_time.sum()) / (whole.times.all_self_time or 1)
        return cls(text, share, view.selection.filters_ops)

    @property
    def fact(self) -> Fact:
        if math.isnan(self.share):
            return Fact("Filter", self.text)
        return Fact("Filter", f"{self.text}: {percent(self.share, 1)} of the whole run's op time")


class TimeBasis(NamedTuple):
    is_per_step: bool  # otherwise times are each core's totals
    series: str | None  # None where the run has only one kind of step
    cores: int
    devices_per_core: int  # more than 1 where ops name no device

    @classmethod
    def of(cls, view: View) -> TimeBasis:
        basis = view.basis
        series = basis.series if len(view.merged.series) > 1 else None
        cores = len(basis.averaged) or (view.divisor if view.cores else 0)
        return cls(basis.is_per_step, series, cores, devices_per_core(view))

    @property
    def whose(self) -> str:
        return "per core" if self.devices_per_core == 1 else f"of {self.devices_per_core} devices"

    @property
    def of_one_core(self) -> str:
        """For a time that one core has."""
        if not self.is_per_step:
            return "in total"
        return f"per {self.series} step" if self.series else "per step"

    @property
    def phrase(self) -> str:
        return f"{self.whose} {self.of_one_core}"

    @property
    def title(self) -> str:
        return f"Time {self.phrase}"

    def record(self) -> dict[str, Any]:
        return {"per_step": self.is_per_step, "cores": self.cores, "title": self.title}


def remarks_record(findings: Iterable[Finding], notes: list[Note]) -> dict[str, Any]:
    return {
        "findings": [finding.record() for finding in findings],
        "notes": [note.message for note in notes],
        "coded_notes": [note.record() for note in notes],
    }


def known(value: float) -> float | None:
    """JSON has no NaN."""
    return None if math.isnan(value) else value
