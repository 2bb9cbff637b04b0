"""The cores side by side, so that the one that differs stands out."""

from __future__ import annotations

from typing import Any

from dash import html

from xtrace.analyses import balance, breakdown
from xtrace.analyses.stragglers import straggler
from xtrace.merge.view import View
from xtrace.plots import core_figures
from xtrace.trace import view_of
from xtrace.wording import percent
from xtrace_dash import grids, widgets
from xtrace_dash.grids import Column
from xtrace_dash.library import Library
from xtrace_dash.pages.nothing import why_no_ops
from xtrace_dash.query import Query

_MOST_ROWS = 1024
_EVEN = 0.05
_COLUMNS = (
    Column("core", "Core", "id", 54),
    Column("host", "Host", "text", 100),
    Column("device", "Device", "text", 100),
    Column("busy_share", "Busy", "share", 130, "Share of its window in which an op ran"),
    Column("compute", "Compute", "time", 84),
    Column("communication", "Exposed comm.", "time", 112),
    Column("idle", "Idle", "time"),
    Column("lost_us", "Dropped", "time", 80, "Time for which the profiler dropped events"),
    Column("launches", "Launches", "integer", 80),
    Column("steps", "Steps", "integer", 60, "Complete steps"),
    Column("plane", "Plane", "text", 100),
)


def page(library: Library, query: Query) -> Any:
    view = view_of(library.run(query.run).select(query.filters))
    if blank := why_no_ops(view):
        return blank
    basis = breakdown.basis(view).removeprefix("per core ")
    hint = f"time {basis} without collectives; red is above the median"
    table = balance.core_splits(view)
    table = table.assign(device=table.device.where(table.device != "", table.kind.str.upper()))
    all_ops = "all ops, " * view.selection.filters_ops
    return html.Div(
        [
            widgets.card(
                "Compute by module and core",
                widgets.graph(core_figures.heat_map(view), "node"),
                hint,
                *_verdict(view),
                widgets.csv("core_modules"),
                area="heat-map",
            ),
            widgets.card(
                "Time per core",
                widgets.graph(core_figures.cores(view), "core"),
                f"{all_ops}in total; click one to filter",
            ),
            widgets.card(
                "Compute by step and core",
                widgets.graph(core_figures.step_heat_map(view)),
                f"{all_ops}a straggler is a red column",
            ),
            widgets.card(
                "Cores",
                grids.grid("cores-table", table.head(_MOST_ROWS), _COLUMNS),
                f"the first {_MOST_ROWS:,}" * (len(table) > _MOST_ROWS),
                widgets.csv("cores"),
                area="flush wide",
            ),
        ],
        className="page-cores",
        style={"--rows": str(min(len(table), 8))},
    )


def _verdict(view: View) -> list[html.Span]:
    slowest = balance.slowest_core(view)
    if slowest is None:
        return [html.Span("No other core to compare with", className="verdict warning")]
    core, excess = slowest
    if excess < _EVEN:
        text = f"No core is {percent(_EVEN)} above the median"
        return [html.Span(text, className="verdict clean")]
    text = f"Core {core} computes {percent(excess)} longer"
    if straggler(view):
        return [html.Span(text, className="verdict error")]
    about = "It is no straggler by the check, which wants nearly every step to show it."
    return [html.Span(f"{text} on average", className="verdict warning", title=about)]
