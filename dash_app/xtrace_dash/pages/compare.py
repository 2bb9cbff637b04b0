"""What changed from a baseline to the current run."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from dash import html

import xtrace
from xtrace import XtraceError
from xtrace.base.filters import Filters
from xtrace.base.rows import Rows
from xtrace.base.wording import count, duration, printable
from xtrace.plots import colours, diff_figure
from xtrace.reports import PHASES, Comparison, ProgramChanges
from xtrace.reports.comparison_programs import PROGRAM_TITLE
from xtrace.reports.document import Facts, Hint, Notes, TextTable
from xtrace.reports.step_change import Change
from xtrace_dash import cards, grids, widgets
from xtrace_dash.grids import Column
from xtrace_dash.library import Library
from xtrace_dash.pages.history import history
from xtrace_dash.pages.nothing import why_no_ops
from xtrace_dash.query import Query
from xtrace_dash.run import Run

_TIMES = ("core", "window_us", "busy_compute_us", "exposed_us")
_ONE_SIDE_UNTIMED = "One side has programs without times, so only the programs are compared."
_CHANGE_COLUMNS = (
    Column("module", "Module", "module", 160),
    *(
        Column(name, name.title(), "text", 90)
        for name in ("change", "opcode", "argument", "old", "new")
    ),
)
_EQUAL = "Every core has exactly the same times on both sides, so these seem to be the same run."


def page(library: Library, query: Query) -> Any:
    name, base = library.resolve(query.run), library.base_of(query.run, query.base)
    if not base:
        return widgets.blank(
            "There is no other run to compare with",
            "Start with a logdir that holds several runs, or name the baseline:",
            html.Code("xtrace view NEW --compare OLD"),
        )
    try:
        base = library.resolve(base)
        old_run, new_run = library.run(base), library.run(name)
    except XtraceError as error:
        reason = error.message.replace("--run chooses", "The Baseline list has")
        return widgets.blank("The baseline cannot be shown", reason, tone="failure")
    if base == name:
        return widgets.blank(
            "The baseline is the same run",
            f"Both are {library.label(name)}. Choose another in the Baseline list.",
        )
    old, new = old_run.select(query.filters), new_run.select(query.filters)
    swap = widgets.action("Swap", {"run": base, "base": name}, className="button small")
    heading = html.Div(
        [
            html.Span("From"),
            html.B(library.label(base)),
            html.Span("to"),
            html.B(library.label(name)),
            swap,
            *([] if query.history else history(library, query)),
        ],
        className="module-heading sides",
    )
    baseline, current = old_run.summary(Filters()), new_run.summary(Filters())
    lines = history(library, query) if query.history else []
    lines += [widgets.finding_line(found, "baseline ") for found in baseline.findings[:3]]
    if _have_equal_times(old_run, new_run):
        lines.append(html.Div(_EQUAL, className="finding warning"))
    if old_run.has_times != new_run.has_times:
        programs = xtrace.program_changes(old, new)
        remarks = cards.body([Facts(programs.facts), Hint(_ONE_SIDE_UNTIMED)])
        parts = [html.Div(remarks, className="remarks"), *_changes(programs, programs.explained)]
        return html.Div([heading, *lines, *parts], className="page-compare")
    if not new_run.has_times:
        comparison = xtrace.compare(old, new)
        parts = [*_remarks(comparison), *_program(comparison), *_memory(comparison)]
        return html.Div([heading, *lines, *parts], className="page-compare")
    blanks = [why_no_ops(run, query.filters) for run in (old_run, new_run)]
    if blanks[1] and (blanks[0] or not current.capture.has_ops):
        return html.Div([heading, *lines, blanks[1]], className="page-compare")
    if not baseline.capture.has_ops:
        blank = widgets.blank("The baseline has no device ops", "Choose another baseline above.")
        return html.Div([heading, *lines, blank], className="page-compare")
    old_run.timelines.read_events()
    new_run.timelines.read_events()
    comparison = xtrace.compare(old, new)
    table, basis = comparison.modules, printable(comparison.basis)
    chart = widgets.card(
        "Largest changes",
        widgets.graph(diff_figure.changes(table.to_pandas()), "node"),
        f"self time {basis}; grey is within the noise",
    )
    return html.Div(
        [
            heading,
            *lines,
            html.Div(_tiles(comparison), className="tiles"),
            *_remarks(comparison),
            *_program(comparison),
            html.Div([chart, _table(table, basis)], className="row"),
            *_memory(comparison),
        ],
        className="page-compare",
    )


def _have_equal_times(old: Run, new: Run) -> bool:
    """As no two recordings have. It tells a copy, and one run under two names."""
    times = [run.trace.rows("cores").only(_TIMES).lists() for run in (old, new)]
    return bool(times[0]["window_us"]) and times[0] == times[1]


def _tiles(comparison: Comparison) -> list[Any]:
    step, scope = comparison.step, ", all ops" if comparison.hides_ops else ""
    tiles = [
        _step_tile(f"Step time, median{scope}", step.median),
        _step_tile(f"Step time, mean{scope}", step.mean),
    ]
    where = "per mean step, all ops" if comparison.hides_ops else "per mean step"
    for part in comparison.parts:
        detail = f"{duration(part.old_us)} to {duration(part.new_us)} {where}"
        change = duration(part.delta_us, signed=True) if part.delta_us else "no change"
        if math.isnan(part.delta_us):
            change, detail = "unknown", "a step without a period has no idle time"
        tiles.append(widgets.tile(part.label, change, detail, colours.ACTIVITIES[part.name]))
    changed = {status: n for status, n in comparison.statuses.items() if status != "unchanged"}
    number = f"{sum(changed.values()):,} of {len(comparison.modules):,}"
    detail = ", ".join(f"{n:,} {status}" for status, n in changed.items())
    return [*tiles, widgets.tile("Modules changed", number, detail or "all within the noise")]


def _step_tile(label: str, change: Change) -> html.Div:
    if not change.is_known:
        return widgets.tile(label, change.headline, "one of the runs has no step period")
    tone = "" if change.is_noise else "bad" if change.relative > 0 else "good"
    return widgets.tile(label, change.headline, f"{change.span}, {change.verdict}", tone=tone)


def _remarks(comparison: Comparison) -> list[html.Div]:
    """The command's lines that no tile holds, and its notes."""
    facts = [*comparison.step_facts[1:], *comparison.cause_facts]
    notes = [note for note in comparison.notes if note.code != "newest-run"]
    lines = cards.body([Facts(facts), Notes(notes)])
    return [html.Div(lines, className="remarks")] if lines else []


def _program(comparison: Comparison) -> list[html.Section]:
    """What changed in each module, and all the advice that came or went with it."""
    found = _changes(comparison.programs, comparison.explained)
    if comparison.advice and (comparison.advice.new or comparison.advice.gone):
        body = cards.body(comparison.advice._replace(show_all=True).section().blocks)
        found.append(widgets.card("Advice that came or went", body, area="program-change"))
    return found


def _changes(programs: ProgramChanges, explained: TextTable) -> list[Any]:
    """Where no change is worth a sentence, the table of them all."""
    table, csv = programs.table, widgets.csv("changes")
    if not len(table):
        return []
    hint, remark = count(len(table), "change"), cards.body([Hint(programs.same_ops_remark)])
    if not explained.rows:
        shown = table.head(grids.affordable_rows(table, len(_CHANGE_COLUMNS)))
        hint += f", the first {len(shown):,} shown" if len(shown) < len(table) else ""
        grid = grids.grid("changes-table", shown, _CHANGE_COLUMNS)
        return [widgets.card(PROGRAM_TITLE, grid, hint, csv, area="flush all-changes"), *remark]
    hint = f"the largest of {hint}" if len(table) > 1 else hint
    if any(any(row.cells[1:]) for row in explained.rows):
        hint += ", with the change of self time"
    body = [*cards.body([explained]), *remark]
    return [widgets.card(PROGRAM_TITLE, body, hint, csv, area="program-change")]


def _memory(comparison: Comparison) -> list[html.Section]:
    if not comparison.memory or not comparison.memory.shown:
        return []
    hint, csv = "the largest changes, on one device", widgets.csv("memory_diff")
    return [cards.card(comparison.memory.section()._replace(key="memory-change"), hint, csv)]


def _table(table: Rows, basis: str) -> html.Section:
    phases = [phase for phase in PHASES[:-1] if np.nan_to_num(table[f"{phase}_delta_us"]).any()]
    columns = [
        Column("module", "Module", "module", 160),
        Column("status", "Status", "status", 92),
        Column("old_us", "Old", "time", 66),
        Column("new_us", "New", "time", 66),
        Column("delta_us", "Change", "change", 76, "With submodules"),
        Column("self_delta_us", "Self", "change", 76, "Without submodules"),
        *(Column(f"{phase}_delta_us", phase.title(), "change", 78) for phase in phases),
        Column("noise_us", "Noise", "time", 66, "How large a change can be by chance"),
    ]
    shown = table.head(grids.affordable_rows(table, len(columns)))
    hint = f"time {basis}; the first {len(shown):,}" if len(shown) < len(table) else f"time {basis}"
    grid = grids.grid("diff-table", shown, columns)
    return widgets.card("Modules", grid, hint, widgets.csv("diff"), area="flush")
