"""The cores side by side, so that the one that differs stands out."""

from __future__ import annotations

from typing import Any

from dash import html

from xtrace.analyses import balance, breakdown
from xtrace.plots import core_figures
from xtrace.trace import view_of
from xtrace_dash import grids, widgets
from xtrace_dash.grids import Column
from xtrace_dash.library import Library
from xtrace_dash.pages.nothing import why_no_ops
from xtrace_dash.query import Query

_MOST_ROWS = 2048
_COLUMNS = (
    Column("core", "Core", "integer", 54),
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
    hint = f"self time {basis} without collectives; red is slower than the median core"
    if sum(core.computed for core in view.cores) < 2:
        hint = f"self time {basis} without collectives; with one core there is none to compare with"
    table = balance.core_splits(view)
    table = table.assign(device=table.device.where(table.device != "", table.kind.str.upper()))
    all_ops = "all ops, " * view.selection.filters_ops
    return html.Div(
        [
            widgets.card(
                "Compute by module and core",
                widgets.graph(core_figures.heat_map(view), "node"),
                hint,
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
