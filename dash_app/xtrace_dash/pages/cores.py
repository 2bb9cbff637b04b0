"""The cores side by side, so that the one that differs stands out."""

from __future__ import annotations

from typing import Any

import numpy as np
from dash import html

from xtrace.base import tables
from xtrace.base.rows import Rows
from xtrace.base.wording import printable
from xtrace.plots import core_figures
from xtrace.reports import Breakdown
from xtrace_dash import grids, widgets
from xtrace_dash.grids import Column
from xtrace_dash.library import Library
from xtrace_dash.pages.nothing import why_no_ops
from xtrace_dash.query import Query

_MOST_ROWS = 1024
_ROWS_IN_SIGHT = 8
_COLUMNS = (
    Column("core", "Core", "id", 54),
    Column("host", "Host", "text", 100),
    Column("model", "Device", "text", 100),
    Column("busy_share", "Busy", "share", 130, "Share of its window in which an op ran"),
    Column("busy_compute_us", "Compute", "time", 84, "Busy time without exposed communication"),
    Column("exposed_us", "Exposed comm.", "time", 112),
    Column("idle_us", "Idle", "time"),
    Column("lost_us", "Dropped", "time", 80, "Time for which the profiler dropped events"),
    Column("launches", "Launches", "integer", 80),
    Column("steps", "Steps", "integer", 60, "Complete steps"),
    Column("plane", "Plane", "text", 100),
)


def page(library: Library, query: Query) -> Any:
    run = library.run(query.run)
    if blank := why_no_ops(run, query.filters):
        return blank
    breakdown = run.select(query.filters).breakdown()
    basis, verdict = printable(breakdown.basis.of_one_core), breakdown.verdict
    hint = f"time {basis} without collectives; the redder, the more time above the median"
    table, all_ops = _table(breakdown), widgets.ALL_OPS if breakdown.hides_ops else ""
    order = "the slowest first" if len(table) > _ROWS_IN_SIGHT else ""
    rest = f"{_MOST_ROWS:,} of {len(table):,}" if len(table) > _MOST_ROWS else ""
    in_total = f"in total{breakdown.in_steps}"
    return html.Div(
        [
            widgets.card(
                "Compute by module and core",
                widgets.graph(core_figures.heat_map(breakdown), "node"),
                hint,
                html.Span(verdict.text, className=f"verdict {verdict.tone}", title=verdict.about),
                widgets.csv("core_modules"),
                area="heat-map",
            ),
            widgets.card(
                "Time per core",
                widgets.graph(core_figures.cores(breakdown), "core"),
                widgets.hint(in_total, all_ops, "click one to filter"),
            ),
            widgets.card(
                "Compute by step and core",
                widgets.graph(core_figures.step_heat_map(breakdown)),
                widgets.hint(all_ops, "a straggler is a red column"),
            ),
            widgets.card(
                "Cores",
                grids.grid("cores-table", table.head(_MOST_ROWS), _COLUMNS),
                widgets.hint(in_total, all_ops, order, rest),
                widgets.csv("cores", breakdown.series),
                area="flush wide",
            ),
        ],
        className="page-cores",
        style={"--rows": str(min(len(table), _ROWS_IN_SIGHT))},
    )


def _table(breakdown: Breakdown) -> Rows:
    table = breakdown.cores
    models = [row["device"] or row["kind"].upper() for row in table.records()]
    table = table.with_column(
        tables.Column("model", "text", "Its device"), np.array(models, object)
    )
    if len(table) <= _ROWS_IN_SIGHT:
        return table
    return table.take(np.argsort(-table["busy_compute_us"], kind="stable"))
