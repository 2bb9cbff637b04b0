"""The recording as a whole, its slow steps, and one step held against the median."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xtrace.analysis.places import cores_name, process_name
from xtrace.analysis.recording import Recording
from xtrace.analysis.waiting.slow_steps import (
    Difference,
    ExplainedStep,
    explain,
    slow_rows,
    slow_steps_table,
)
from xtrace.analysis.waiting.windows import selected_rows, windows
from xtrace.base.arrays import PS_PER_US
from xtrace.base.rows import Rows
from xtrace.base.wording import clipped, duration, percent
from xtrace.reports.document import Fact, Hint, Section, TextColumn, TextRow, TextTable
from xtrace.store.merge.model import Merged
from xtrace.store.merge.view import View

_MOST_STEPS, _MOST_DIFFERENCES = 3, 6
_LEAST_SHOWN_SHARE = 0.02
_LEAST_OUTSIDE_SHARE = 0.1  # of the recording, for it to get a line
_LONGEST_NAME = 60
_HOST_WORDS = {
    "compile": "compiling",
    "dispatch": "launching",
    "no annotation": "on the host, under no annotation",
    "transfer from device": "reading from the device",
    "transfer to device": "copying to the device",
    "garbage collection": "collecting garbage",
}
_SLOW_COLUMNS = (
    TextColumn("step", "name", 5),
    TextColumn("time", width=9),
    TextColumn("excess", width=10),
    TextColumn("cause", "prose"),
)
_STEP_COLUMNS = (
    TextColumn("this step", width=11),
    TextColumn("typical", width=10),
    TextColumn("change", width=10),
    TextColumn("on the critical path", "prose"),
)


@dataclass(frozen=True)
class SlowSteps:
    count: int
    table: Rows  # of the slowest
    causes: list[str]  # in words, for each of those
    captures: list[int]  # the position of the process that has each cause

    @classmethod
    def of(cls, view: View) -> SlowSteps:
        rows = slow_rows(view)
        worst = explain(view.merged, rows[:_MOST_STEPS])
        causes = [_cause(view.merged, step) for step in worst]
        captures = [step.differences[0].core.capture for step in worst]
        return cls(len(rows), slow_steps_table(view.merged, worst), causes, captures)

    def section(self) -> Section:
        rows = [
            TextRow(
                [
                    f"step {row['step']}",
                    duration(row["period_us"]),
                    duration(row["excess_us"], True),
                    cause,
                ],
                subject=str(row["step"]),
            )
            for row, cause in zip(self.table.records(), self.causes, strict=True)
        ]
        more = f"{self.count - len(rows)} more are in"
        hint = Hint(f"{more} `xtrace table slow_steps`.", f"{more} slow_steps().")
        table = TextTable(rows, _SLOW_COLUMNS, needs_heads=False)
        return Section(
            "slow-steps", "Slow steps", [table, hint] if self.count > len(rows) else [table]
        )


@dataclass(frozen=True)
class StepContrast:
    step: ExplainedStep
    places: list[str]  # for each of its differences

    @classmethod
    def of(cls, view: View) -> StepContrast | None:
        """None unless the filters leave one step, of a series that has others."""
        rows = selected_rows(view)
        if view.selection.steps is None or len(rows) != 1:
            return None
        found = windows(view.merged)
        if (found.is_averaged & (found.series == found.series[rows[0]])).sum() < 2:
            return None
        for step in explain(view.merged, rows):
            return cls(step, [_place(view.merged, each) for each in step.differences])
        return None

    def section(self) -> Section:
        step, least = self.step, _LEAST_SHOWN_SHARE * max(self.step.length, self.step.usual)
        rows = [
            TextRow([*_times(each.time, each.usual), _words(each, place)])
            for each, place in zip(step.differences, self.places, strict=True)
            if max(each.time, each.usual) >= least
        ][:_MOST_DIFFERENCES]
        rows.append(
            TextRow([*_times(step.length, step.usual), "The step, and the median"], tone="strong")
        )
        title = f"Step {step.step} against the median step"
        return Section("step", title, [TextTable(rows, _STEP_COLUMNS)])

    def record(self) -> dict[str, Any]:
        parts = [
            {
                "activity": each.activity,
                "name": each.name or None,
                "time_us": each.time / PS_PER_US,
                "typical_us": each.usual / PS_PER_US,
                "place": place or None,
            }
            for each, place in zip(self.step.differences, self.places, strict=True)
        ]
        times = {
            "period_us": self.step.length / PS_PER_US,
            "median_us": self.step.usual / PS_PER_US,
        }
        return {"step": self.step.step, **times, "parts": parts}


def recording_facts(whole: Recording | None) -> list[Fact]:
    """None where the steps are nearly all of it."""
    if (
        not whole
        or not whole.in_steps
        or whole.in_steps > (1 - _LEAST_OUTSIDE_SHARE) * whole.length
    ):
        return []
    parts = (
        (whole.before, "before"),
        (whole.in_steps, "in steps"),
        (whole.rest, "outside them"),
    )
    least = _LEAST_SHOWN_SHARE / 4 * whole.length
    terms = [f"{_time(time)} {words}" for time, words in parts if time > least or "in " in words]
    text = f"{_time(whole.length)} = {' + '.join(terms)}"
    if whole.compiling > least:
        text += f"; {percent(whole.compiling / whole.length)} compiling"
    return [Fact("Run", text)]


def activity_words(activity: str, name: str) -> str:
    if activity == "compute":
        return f"compute, most in {clipped(name, _LONGEST_NAME)}" if name else "compute"
    if activity == "unknown":
        return "between programs, for no known reason"
    if activity == "communication":
        return name
    return _HOST_WORDS.get(name, f"on the host, in {clipped(name, _LONGEST_NAME)}")


def _cause(merged: Merged, step: ExplainedStep) -> str:
    worst = step.differences[0]
    words = _words(worst, _place(merged, worst))
    return words if worst.excess > 0.9 * step.excess else f"{_time(worst.excess)} of it {words}"


def _words(difference: Difference, place: str) -> str:
    words = activity_words(difference.activity, difference.name)
    return f"{words} ({place})" if place else words


def _place(merged: Merged, difference: Difference) -> str:
    if not difference.time or difference.activity == "communication":
        return ""
    if difference.activity in ("host", "compile"):
        return process_name(merged, difference.core.capture)
    return cores_name(merged, [difference.core]) if len(merged.cores) > 1 else ""


def _times(time: float, usual: float) -> list[str]:
    return [_time(time), _time(usual), duration((time - usual) / PS_PER_US, signed=True)]


def _time(picoseconds: float) -> str:
    return duration(picoseconds / PS_PER_US)
