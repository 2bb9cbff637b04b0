"""A comparison of two runs as text for a terminal, and as Markdown."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import pandas as pd

import xtrace
from xtrace import checks
from xtrace.analyses.census import whose_time
from xtrace.analyses.diff import StepChange, step_change
from xtrace.analyses.steps import step_time
from xtrace.checks.finding import Finding
from xtrace.reports.summary import capture_facts
from xtrace.reports.tabular import markdown_table, markdown_text, records
from xtrace.scopes import PHASES
from xtrace.trace import view_of, whole_of
from xtrace.wording import count, duration
from xtrace_cli.terminal import Screen, findings_markdown, fit

_MOST_ROWS = 15
_LEAST_SHARE = 0.002  # of the old time of all modules
_APART = 0.05  # between the changes of the median and the mean step
_HEAD = ("old", "new", "change", "self", "mostly in")
_CELL = 10
_STYLES = {"slower": "red", "added": "red", "faster": "green", "removed": "green"}


class Comparison(NamedTuple):
    table: pd.DataFrame
    step: StepChange
    facts: list[tuple[str, str]]
    title: str
    shown: list[dict[str, Any]]
    footer: str
    findings: dict[str, list[Finding]]
    notes: list[str]


def compare(old: xtrace.Trace, new: xtrace.Trace, show_all: bool) -> Comparison:
    table, step = xtrace.diff(old, new), step_change(view_of(old), view_of(new))
    sides = {"old": old, "new": new}
    facts = [
        (side.title(), "; ".join(text for _, text in capture_facts(whole_of(trace))))
        for side, trace in sides.items()
    ]
    facts.append(("Step", _describe(step)))
    if (
        step.means
        and not step.means.is_noise
        and abs((1 + step.means.relative) / (1 + step.relative) - 1) > _APART
    ):
        facts.append(("Mean", f"{_describe(step.means)}: some steps changed more than most"))
    methods = [time.method for t in sides.values() if (time := step_time(view_of(t)))]
    if len(set(methods)) > 1:
        facts.append(("Mind", f"The old steps are from {methods[0]}; the new from {methods[1]}."))
    if filters := view_of(new).selection.describe():
        facts.append(("Filter", filters))
    shown = table
    if not show_all:
        least = _LEAST_SHARE * table.old_us[table.depth == 0].sum()
        is_large = (table.self_delta_us.abs() >= least) | (table.delta_us.abs() >= 5 * least)
        comes_or_goes = table.status.isin(["added", "removed"])
        shown = table[(table.status != "unchanged") & (is_large | comes_or_goes)].head(_MOST_ROWS)
    rest = table.drop(shown.index)
    beyond = int((rest.status != "unchanged").sum())
    hidden = {"within noise": len(rest) - beyond, "with smaller changes": beyond}
    parts = (f"{count(number, 'module')} {why}" for why, number in hidden.items() if number)
    footer = f"Not shown: {', '.join(parts)}. --all shows them."
    whose = whose_time(view_of(old), view_of(new))
    per_step = (table.basis == "step").all()
    return Comparison(
        table,
        step,
        facts,
        f"Time {whose} per step" if per_step else f"Total {whose} (no steps)",
        records(shown),
        footer if len(rest) else "",
        {side: checks.findings(whole_of(trace)) for side, trace in sides.items()},
        _notes(old.notes, new.notes),
    )


def _notes(old: list[str], new: list[str]) -> list[str]:
    return [
        *(note for note in old if note in new),
        *(f"(old) {note}" for note in old if note not in new),
        *(f"(new) {note}" for note in new if note not in old),
    ]


def _describe(step: StepChange) -> str:
    if math.isnan(step.relative):
        return "no step time on both sides to compare"
    noise = "noise unknown" if math.isnan(step.noise) else f"noise {duration(step.noise)}"
    verdict = "within " * step.is_noise
    return f"{duration(step.old)} to {duration(step.new)}, {step.relative:+.1%} ({verdict}{noise})"


def _cells(row: dict[str, Any]) -> list[str]:
    status = row["status"]
    if status in ("slower", "faster"):
        # Name the phase that holds most of the change.
        phase = max(PHASES, key=lambda phase: row[f"{phase}_delta_us"] * row["delta_us"])
        status = "" if phase == "other" else phase
    changes = (duration(row[column], signed=True) for column in ("delta_us", "self_delta_us"))
    return [duration(row["old_us"]), duration(row["new_us"]), *changes, status]


def print_text(comparison: Comparison) -> None:
    screen = Screen()
    screen.facts(comparison.facts)
    screen.line()
    width = screen.width - _CELL * len(_HEAD)
    if comparison.shown:
        screen.line(
            (fit(comparison.title, width) + "".join(f"{h:>{_CELL}}" for h in _HEAD), "bold")
        )
    else:
        screen.line("No module changed noticeably.")
    for row in comparison.shown:
        cells = [f"{cell:>{_CELL}}" for cell in _cells(row)]
        changes = ("".join(cells[2:4]), _STYLES.get(row["status"], "dim"))
        screen.line(fit(row["module"], width, kept_start=0), *cells[:2], changes, (cells[4], "dim"))
    screen.paragraph("", comparison.footer, style="dim")
    for side, findings in comparison.findings.items():
        screen.findings(findings, f" ({side})")
    screen.notes(comparison.notes)


def markdown(comparison: Comparison) -> str:
    blocks = [
        "\n".join(f"- **{label}:** {markdown_text(text)}" for label, text in comparison.facts)
    ]
    if comparison.shown:
        rows = ([markdown_text(row["module"]), *_cells(row)] for row in comparison.shown)
        head = [comparison.title, *_HEAD]
        blocks.append(markdown_table(head, rows, [False, True, True, True, True, False]))
    else:
        blocks.append("No module changed noticeably.")
    blocks.append(markdown_text(comparison.footer))
    for side, findings in comparison.findings.items():
        blocks.append("\n".join(findings_markdown(findings, f" ({side})")))
    blocks += [f"Note: {markdown_text(note)}" for note in comparison.notes]
    return "\n\n".join(filter(None, blocks))
