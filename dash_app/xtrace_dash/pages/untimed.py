"""In the place of every view, for programs without times: their ops, each of which opens."""

from __future__ import annotations

from typing import Any

from dash import html

from xtrace.base.filters import Filters
from xtrace.base.wording import count, printable
from xtrace_dash import grids, widgets
from xtrace_dash.grids import Column
from xtrace_dash.library import Run
from xtrace_dash.pages import advice
from xtrace_dash.standing import notes_of

_COLUMNS = (
    Column("op", "Op", "op", 170),
    grids.WHAT,
    Column("module", "Module", "path", 170),
    Column("phase", "Phase", "phase", 98),
    Column("source", "Line", "source", 130),
    Column("program", "Program", "text", 120),
)


def page(run: Run, filters: Filters) -> Any:
    summary, table = run.summary(filters), run.select(filters).rows("ops")
    shown = table.head(grids.affordable_rows(table, len(_COLUMNS)))
    hint = f"{count(len(table), 'op')} in the order of their programs; click one to open it"
    if len(shown) < len(table):
        hint += f"; the first {len(shown):,} are shown"
    lines = [*(fact.text for fact in summary.facts), *(note.message for note in notes_of(summary))]
    return html.Div(
        [
            widgets.card("Programs without times", [html.P(printable(line)) for line in lines]),
            advice.card(run.select(filters).advice_report()),
            widgets.card(
                "Ops", grids.grid("ops", shown, _COLUMNS), hint, widgets.csv("ops"), area="flush"
            ),
        ],
        className="page-untimed",
    )
