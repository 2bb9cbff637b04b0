"""The main view: the module tree as an icicle and a table, and the chosen module's details."""

from __future__ import annotations

import uuid
from typing import Any

from dash import dcc, html

from xtrace.analyses import breakdown
from xtrace.merge.view import View
from xtrace.plots import colours, module_figures
from xtrace.plots.style import Spec, shorten
from xtrace.scopes import PHASES
from xtrace.trace import view_of
from xtrace.wording import count, duration, percent, printable
from xtrace_dash import grids, widgets
from xtrace_dash.grids import Column
from xtrace_dash.library import Library, Run
from xtrace_dash.pages.nothing import why_no_ops
from xtrace_dash.query import Query

_MOST_OPS = 500
_MOST_LINES = 200
_EFFICIENCY = (
    Column("peak_flops_share", "FLOPs", "percent", 66, "Share of the core's peak FLOP/s"),
    Column("peak_bandwidth_share", "HBM", "percent", 54, "Share of the core's peak HBM bandwidth"),
)
_RATES = (
    Column("flops_per_s", "FLOP/s", "flops", 72, "Per core. The capture states no peak"),
    Column("bytes_per_s", "Bytes/s", "bandwidth", 80, "Per core. The capture states no peak"),
)
_TREE_OPTIONS = {
    "isExternalFilterPresent": {"function": "xtraceTree.attach(params)"},
    "doesExternalFilterPass": {"function": "xtraceTree.shows(params)"},
    "postSortRows": {"function": "xtraceTree.order(params)"},
    "enableCellTextSelection": False,
    "localeText": {"noMatchingRows": "No module has this in its path."},
}


def page(library: Library, query: Query) -> Any:
    run = library.run(query.run)
    view = view_of(run.select(query.filters))
    if blank := why_no_ops(view):
        return blank
    return html.Div(
        [
            dcc.Store("chosen"),
            widgets.card(
                "Icicle",
                html.Div(icicle(run, query), id="icicle", className="fill"),
                "height is time; click a box to open it",
            ),
            _tree(view),
            html.Div(details(run, query), id="module-details"),
        ],
        className="page-modules",
    )


def _tree(view: View) -> html.Section:
    table = breakdown.module_times(view)
    basis, whole = breakdown.basis(view), breakdown.totals(view)
    phases = [phase for phase in PHASES[:3] if whole[phase]]
    efficiency = grids.known(table, _EFFICIENCY) or grids.known(table, _RATES)
    columns = [
        Column("module", "Module", "tree", 190),
        Column("time", "Total", "time", 70, f"With submodules, {basis}"),
        Column("share", "Share", "share", 96, "Of all op time on the selected cores and steps"),
        Column("own", "Self", "time", 68, f"Without submodules, {basis}"),
        *(Column(phase, phase.title(), "time", 66 + 7 * (len(phase) - 7)) for phase in phases),
        Column("collective", "Comm.", "time", 68, f"In collectives, with submodules, {basis}"),
        *efficiency,
    ]
    if not whole["collective"]:
        columns = [column for column in columns if column.field != "collective"]
    shown = breakdown.heaviest(table, grids.affordable_rows(table, len(columns)))
    hints = [f"time {basis}" if "step" in basis else "totals, as no step is complete"]
    if len(shown) < len(table):
        hints.append(f"the heaviest {len(shown):,} of {len(table):,}; the CSV has all")
    if not efficiency:
        hints.append("no efficiency: the capture records no op costs")
    tree = grids.grid(
        "tree",
        shown,
        columns,
        ["depth"],
        _TREE_OPTIONS,
        getRowId="params.data.module",
        eventListeners={
            "cellClicked": ["xtraceTree.clicked(params)"],
            "cellKeyDown": ["xtraceTree.keyDown(params)"],
        },
    )
    return widgets.card(
        "Modules",
        tree,
        "; ".join(hints),
        html.Div(dcc.Input(id="tree-search", placeholder="Search  /"), className="search"),
        html.Button("Expand all", id="tree-expand", className="button small"),
        widgets.csv("modules"),
        area="flush",
    )


def icicle(run: Run, query: Query) -> Any:
    view = view_of(run.select(query.filters))
    return widgets.graph(module_figures.icicle(view, query.node), "icicle")


def details(run: Run, query: Query) -> Any:
    view = view_of(run.within(query.filters, query.node))
    if not view.times.op_times.any():
        return widgets.blank(
            "The chosen module has no ops here",
            f"No op of {query.node} is in this run under these filters.",
            widgets.action("Show all modules", {"node": ""}),
        )
    figure = module_figures.by_core(view, _colour(query))
    # A legend would take a third of this small card, so its heading holds the key.
    key: list[Any] = [widgets.swatch(colours.ACTIVITIES["communication"]), "comm."]
    keys = [html.Span(key, className="hint key")] * figure["layout"]["showlegend"]
    figure["layout"]["showlegend"] = False
    by_core = widgets.graph(_compact(figure), "core")
    steps: Any = [
        dcc.Store("by-step-query"),  # set by `assets/actions.js` once the rest is drawn
        html.Div(
            widgets.note("Reading the events…"),
            id="by-step",
            className="fill",
            **widgets.data(pending=uuid.uuid4().hex),
        ),
    ]
    if run.has_events or not any(len(core.step_numbers) for core in view.cores):
        steps = by_step(run, query)
    return [
        _heading(view, query.node),
        _ops(view),
        *_source_lines(view),
        widgets.card("By core", by_core, breakdown.basis(view).removeprefix("per core "), *keys),
        widgets.card("By step", steps, "per core", area="by-step"),
    ]


def by_step(run: Run, query: Query) -> Any:
    view = view_of(run.within(query.filters, query.node))
    if any(len(core.step_numbers) for core in view.cores):
        run.read_events()
    return widgets.graph(_compact(module_figures.by_step(view, _colour(query))), "step")


def _compact(figure: Spec) -> Spec:
    """With few ticks, and without an axis title that only repeats the card's."""
    figure["layout"]["yaxis"]["nticks"] = 4
    axis = figure["layout"]["xaxis"]
    if axis.get("title", {}).get("text") in ("core", "step"):
        del axis["title"]
    return figure


def _colour(query: Query) -> str:
    return colours.module_colour(query.node) if query.node else colours.ACTIVITIES["compute"]


def _heading(view: View, node: str) -> html.Div:
    levels = node.split("/") if node else []
    crumbs: list[Any] = [widgets.action("All modules", {"node": ""}, className="crumb")]
    for depth, level in enumerate(levels, 1):
        path = "/".join(levels[:depth])
        label = [widgets.swatch(colours.module_colour(path)), shorten(printable(level), 28)]
        crumbs.append(widgets.action(label, {"node": path}, className="crumb", title=path))
    whole = breakdown.totals(view)
    phases = [phase for phase in PHASES if whole[phase]]
    split = [
        html.Span(
            [
                widgets.swatch(colours.PHASES[phase]),
                f"{phase} {percent(whole[phase] / whole['time'])}",
            ]
        )
        for phase in (phases if phases != ["other"] else ())
    ]
    tools = []
    if node:
        only = {"module": breakdown.subtree_pattern(node)}
        tools = [
            widgets.action("Filter to it", only, className="button small"),
            widgets.action("Timeline", {"view": "timeline", **only}, className="button small"),
        ]
    return html.Div(
        [
            html.Div(crumbs, className="crumbs"),
            html.B(duration(whole["time"])),
            html.Span(f"{breakdown.basis(view)}, {percent(whole['share'], 1)} of op time"),
            *split,
            *tools,
        ],
        className="module-heading",
    )


def _ops(view: View) -> html.Section:
    table = breakdown.op_times(view)
    columns = [
        Column("op", "Op", "path" if table.op.str.contains("/").any() else "text", 140),
        Column(
            "time", "Self", "time", 70, f"Without the ops nested inside, {breakdown.basis(view)}"
        ),
        Column("share", "Share", "percent", 58, "Of all op time"),
        Column("category", "Category", "text", 128),
        *[Column("phase", "Phase", "phase", 98)] * bool((table.phase != "other").any()),
        *[Column("module", "Module", "module", 140)] * (len(set(table.module)) > 1),
        *grids.known(table, _EFFICIENCY),
        Column("count", "Count", "integer", 64, "Executions on all selected cores"),
    ]
    if len(columns) < 9 or breakdown.source_lines(view).empty:  # there is room for it
        columns.append(Column("mean", "Mean", "time", 70, "Self time of one execution"))
    hint = count(len(table), "op") + f", the heaviest {_MOST_OPS} shown" * (len(table) > _MOST_OPS)
    hint += "; the capture has no source lines for them" * breakdown.source_lines(view).empty
    shown = table.head(min(_MOST_OPS, grids.affordable_rows(table, len(columns)) // 4))
    grid = grids.grid("ops", shown, columns)
    return widgets.card("Ops", grid, hint, widgets.csv("module_ops"), area="flush ops")


def _source_lines(view: View) -> list[html.Section]:
    table = breakdown.source_lines(view)
    if table.empty:
        return []
    columns = [
        Column("source", "Line", "path", 110),
        Column("time", "Self", "time", 70),
        Column("ops", "Ops", "integer", 42),
    ]
    covered = table.self_us.sum() / (breakdown.op_times(view).self_us.sum() or 1)
    card = widgets.card(
        "Source lines",
        grids.grid("sources", table.head(_MOST_LINES), columns),
        f"cover {percent(covered)}",
        widgets.csv("source_lines"),
        area="flush sources",
    )
    return [card]
