"""In the place of every view, for programs without times: their ops, each of which opens."""

from __future__ import annotations

from typing import Any

from dash import html

from xtrace.base.wording import count, printable
from xtrace_dash import grids, widgets
from xtrace_dash.grids import Column
from xtrace_dash.pages import advice, modules, op_list
from xtrace_dash.query import Query
from xtrace_dash.run import Run
from xtrace_dash.standing import notes_of

_COLUMNS = (
    Column("op", "Op", "op", 170),
    grids.WHAT,
    Column("module", "Module", "module", 170),
    Column("phase", "Phase", "phase", 98),
    Column("source", "Line", "line", 130),
    Column("program", "Program", "text", 120),
)


def page(run: Run, query: Query) -> Any:
    summary, listed = run.summary(query.filters), op_list.chosen(run, query)
    shown = listed.rows.head(grids.affordable_rows(listed.rows, len(_COLUMNS)))
    hint = f"{count(listed.size, 'op')} in the order of their programs; click one to open it"
    if len(shown) < listed.size:
        hint += f"; the first {len(shown):,} are shown"
    grid = grids.grid("ops", shown, _COLUMNS)
    ops = widgets.card(listed.title, grid, hint, *listed.tools, area="flush")
    if query.node or query.line or query.advice:  # which would be out of sight below the advice
        heading = html.Div(modules.crumbs(query.node), className="module-heading")
        return html.Div([heading, ops], className="page-untimed")
    lines = [*(fact.text for fact in summary.facts), *(note.message for note in notes_of(summary))]
    about = widgets.card("Programs without times", [html.P(printable(line)) for line in lines])
    return html.Div([about, advice.card(run, query.filters), ops], className="page-untimed")
