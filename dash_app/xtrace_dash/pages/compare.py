"""What changed from a baseline to the current run."""

from __future__ import annotations

import math
from typing import Any

import pandas as pd
from dash import html

import xtrace
from xtrace import checks
from xtrace.analyses import balance
from xtrace.analyses.census import whose_time
from xtrace.analyses.diff import step_change
from xtrace.merge.view import View
from xtrace.plots import colours, diff_figure
from xtrace.scopes import PHASES
from xtrace.trace import view_of
from xtrace.wording import duration
from xtrace_dash import grids, widgets
from xtrace_dash.grids import Column
from xtrace_dash.library import Library
from xtrace_dash.pages.nothing import why_no_ops
from xtrace_dash.query import Query


def page(library: Library, query: Query) -> Any:
    name, base = query.run or library.first, library.base_of(query.run, query.base)
    if not base:
        return widgets.blank(
            "There is no other run to compare with",
            "Start with a logdir that holds several runs, or name the baseline:",
            html.Code("xtrace view NEW --compare OLD"),
        )
    old_run, new_run = library.run(base), library.run(name)
    old, new = old_run.select(query.filters), new_run.select(query.filters)
    swap = widgets.action("Swap", {"run": base, "base": name}, className="button small")
    heading = html.Div(
        [html.Span("From"), html.B(base), html.Span("to"), html.B(name), swap],
        className="module-heading sides",
    )
    lines = [widgets.finding_line(f, "baseline ") for f in checks.findings(old_run.whole)[:3]]
    blanks = [why_no_ops(view_of(trace)) for trace in (old, new)]
    if blanks[1] and (blanks[0] or not new_run.whole.cores):
        return html.Div([heading, *lines, blanks[1]], className="page-compare")
    if not old_run.whole.cores:
        blank = widgets.blank("The baseline has no device ops", "Choose another baseline above.")
        return html.Div([heading, *lines, blank], className="page-compare")
    old_run.read_events()
    new_run.read_events()
    table = xtrace.diff(old, new)
    basis = whose_time(view_of(old), view_of(new))
    basis += " per step" if (table.basis == "step").all() else ", in total"
    chart = widgets.card(
        "Largest changes",
        widgets.graph(diff_figure.changes(table), "node"),
        f"self time {basis}; grey is within the noise",
    )
    return html.Div(
        [
            heading,
            *lines,
            html.Div(_tiles(view_of(old), view_of(new), table), className="tiles"),
            html.Div([chart, _table(table, basis)], className="row"),
        ],
        className="page-compare",
    )


def _tiles(old: View, new: View, table: pd.DataFrame) -> list[Any]:
    step = step_change(old, new)
    if math.isnan(step.relative):
        tiles = [widgets.tile("Step time, median", "unknown", "one of the runs has no step period")]
    else:
        noise = "noise unknown" if math.isnan(step.noise) else f"noise {duration(step.noise)}"
        detail = f"{duration(step.old)} to {duration(step.new)}, {'within ' * step.is_noise}{noise}"
        tone = "" if step.is_noise or not step.relative else "bad" if step.relative > 0 else "good"
        tiles = [widgets.tile("Step time, median", f"{step.relative:+.1%}", detail, tone=tone)]
    before, after = balance.split(old), balance.split(new)
    if before and after and before.per_step == after.per_step:
        where = "per mean step" if after.per_step else "per core"
        where += ", all ops" * new.selection.filters_ops
        for part, colour in colours.ACTIVITIES.items():
            was, now = getattr(before, part), getattr(after, part)
            label = "Exposed communication" if part == "communication" else part.title()
            detail = f"{duration(was)} to {duration(now)} {where}"
            change = duration(now - was, signed=True) if now != was else "no change"
            tiles.append(widgets.tile(label, change, detail, colour))
    counts = table.status.value_counts()
    changed = ", ".join(f"{n:,} {status}" for status, n in counts.items() if status != "unchanged")
    number = f"{len(table) - counts.get('unchanged', 0):,} of {len(table):,}"
    return [*tiles, widgets.tile("Modules changed", number, changed or "all within the noise")]


def _table(table: pd.DataFrame, basis: str) -> html.Section:
    phases = [phase for phase in PHASES[:3] if table[f"{phase}_delta_us"].any()]
    columns = [
        Column("module", "Module", "module", 150),
        Column("status", "Status", "status", 98),
        Column("old_us", "Old", "time", 66),
        Column("new_us", "New", "time", 66),
        Column("delta_us", "Change", "change", 76, "With submodules"),
        Column("self_delta_us", "Self", "change", 76, "Without submodules"),
        *(Column(f"{phase}_delta_us", phase.title(), "change", 82) for phase in phases),
        Column("noise_us", "Noise", "time", 66, "How large a change can be by chance"),
    ]
    shown = table.head(grids.affordable_rows(table, len(columns)))
    hint = f"time {basis}" + f"; the first {len(shown):,}" * (len(shown) < len(table))
    grid = grids.grid("diff-table", shown, columns)
    return widgets.card("Modules", grid, hint, widgets.csv("diff"), area="flush")
