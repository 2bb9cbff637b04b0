"""The main view: the module tree as an icicle and a table, and the chosen module's details."""

from __future__ import annotations

import math
from typing import Any

from dash import dcc, html

from xtrace.base.wording import count, duration, percent, printable, shorten
from xtrace.plots import colours, module_figures
from xtrace.reports import PHASES, Breakdown, subtree_pattern
from xtrace_dash import grids, widgets
from xtrace_dash.grids import Column
from xtrace_dash.library import Library
from xtrace_dash.pages import op_list
from xtrace_dash.pages.nothing import why_no_ops
from xtrace_dash.query import Query
from xtrace_dash.run import Run

_MOST_OPS = 500
_MOST_LINES = 200
_EFFICIENCY = (
    Column("peak_flops_share", "FLOPs", "percent", 58, "Share of the core's peak FLOP/s"),
    Column("peak_bandwidth_share", "HBM", "percent", 54, "Share of the core's peak HBM bandwidth"),
)
_ABOVE_FLOOR = Column(
    "above_floor_time_us", "Above", "time", 68, "Time above the floor that FLOPs and bytes set"
)
_COVERAGE = Column(
    "cost_coverage", "Known", "percent", 62, "Share of its time that rates and floors cover"
)
_NEARLY_ALL = 0.95
_RATES = (
    Column("flops_per_s", "FLOP/s", "flops", 72, "Per core. For a share, give a peak"),
    Column("bytes_per_s", "Bytes/s", "bandwidth", 80, "Per core. For a share, give a peak"),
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
    if blank := why_no_ops(run, query.filters):
        return blank
    return html.Div(
        [
            widgets.card(
                "Icicle",
                html.Div(icicle(run, query), id="icicle", className="fill"),
                "height is time; click a box to open it",
            ),
            _tree(run.select(query.filters).breakdown()),
            html.Div(details(run, query), id="module-details"),
        ],
        className="page-modules",
        **widgets.data(turn=query.turn),
    )


def _tree(breakdown: Breakdown) -> html.Section:
    table = breakdown.modules
    basis, whole = printable(breakdown.basis.phrase), breakdown.totals
    phases = [phase for phase in PHASES[:-1] if phase in whole.phases]
    efficiency = grids.known(table, _EFFICIENCY) or grids.known(table, _RATES)
    if efficiency:
        if (table["cost_coverage"][table["depth"] == 0] < _NEARLY_ALL).any():
            efficiency.append(_COVERAGE)
        efficiency += grids.known(table, [_ABOVE_FLOOR])
    columns = [
        Column("module", "Module", "tree", 190),
        Column("time_us", "Total", "time", 70, f"With submodules, {basis}"),
        Column("time_share", "Share", "share", 88, printable(f"Of {breakdown.share_base}")),
        Column("self_time_us", "Self", "time", 68, f"Without submodules, {basis}"),
        *(
            Column(f"{phase}_time_us", phase.title(), "time", 66 + 7 * (len(phase) - 7))
            for phase in phases
        ),
        Column(
            "communication_time_us",
            "Comm.",
            "time",
            68,
            f"In collectives, with submodules, {basis}",
        ),
        *efficiency,
    ]
    if not whole.communication_us:
        columns = [column for column in columns if column.field != "communication_time_us"]
    shown = module_figures.heaviest(table, grids.affordable_rows(table, len(columns)))
    hints = [f"time {basis}" if breakdown.basis.is_per_step else "totals, as no step is complete"]
    if len(shown) < len(table):
        hints.append(f"the heaviest {len(shown):,} of {len(table):,}; the CSV has all")
    if not efficiency:
        hints.append("no efficiency: no op's cost is known")
    elif table["past_peak"].any():
        hints.append("a share of peak leaves out ops that would pass 100%")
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
        html.Div(
            dcc.Input(
                id="tree-search",
                placeholder="Search  /",
                persistence=True,
                persistence_type="memory",
            ),
            className="search",
        ),
        html.Button("Expand all", id="tree-expand", className="button small"),
        widgets.csv("modules"),
        area="flush",
    )


def icicle(run: Run, query: Query) -> Any:
    breakdown = run.select(query.filters).breakdown()
    return widgets.sketch(module_figures.icicle(breakdown, query.node), "icicle")


def details(run: Run, query: Query) -> Any:
    breakdown = run.within(query.filters, query.node).breakdown()
    if not breakdown.has_ops:
        return widgets.blank(
            "The chosen module has no ops here",
            f"No op of {query.node} is in this run under these filters.",
            widgets.action("Show all modules", {"node": ""}),
        )
    figure = module_figures.by_core(breakdown, _colour(query))
    # A legend would take a third of this small card, so its heading holds the key.
    key: list[Any] = [widgets.swatch(colours.ACTIVITIES["communication"]), "comm."]
    keys = [html.Span(key, className="hint key")] if figure["layout"]["showlegend"] else []
    by_core = widgets.sketch(figure, "core")
    steps: Any = html.Div(  # which `assets/actions.js` asks for once the rest is drawn
        widgets.note("Reading the events…"),
        id="by-step",
        className="fill",
        **widgets.data(turn=query.turn),
    )
    if run.timelines.has_events or not breakdown.has_steps:
        steps = by_step(run, query)
    return [
        _heading(run, breakdown, query),
        _ops(breakdown, op_list.chosen(run, query, _MOST_OPS)),
        *_source_lines(breakdown),
        html.Div(
            [
                widgets.card("By core", by_core, printable(breakdown.basis.of_one_core), *keys),
                widgets.card("By step", steps, breakdown.basis.whose, area="by-step"),
                *_by_turn(breakdown, query),
            ],
            className="module-charts",
        ),
    ]


def by_step(run: Run, query: Query) -> Any:
    breakdown = run.within(query.filters, query.node).breakdown()
    if breakdown.has_steps:
        run.timelines.read_events()
    return widgets.sketch(module_figures.by_step(breakdown, _colour(query)), "step")


def replayed(run: Run, query: Query) -> list[Any]:
    """The step with the chosen module changed. Like `by_step`, it needs the events."""
    trace, step = run.select(query.filters), run.summary(query.filters).step
    if not (query.node and step and step.has_period):
        return []
    halved, gone = (trace.what_if({subtree_pattern(query.node): n}) for n in (2, math.inf))
    return [
        *(f"Replayed, the step of {duration(gone.baseline_us)} takes ", _bold(halved.step_us)),
        *(" with this twice as fast, and ", _bold(gone.step_us), " without it"),
    ]


def _bold(time_us: float) -> html.Strong:
    return html.Strong(duration(time_us))


def _by_turn(breakdown: Breakdown, query: Query) -> list[html.Section]:
    if (turns := breakdown.by_turn) is None:
        return []
    chart = widgets.sketch(module_figures.by_turn(turns, _colour(query)), "")
    hint = widgets.hint(turns.loop, breakdown.basis.of_one_core)
    return [widgets.card(f"By {turns.noun}", chart, hint, widgets.csv("turns"))]


def _colour(query: Query) -> str:
    return colours.module_colour(query.node) if query.node else colours.ACTIVITIES["compute"]


def crumbs(node: str) -> html.Div:
    levels = node.split("/") if node else []
    links: list[Any] = [widgets.action("All modules", {"node": ""}, className="crumb")]
    for depth, level in enumerate(levels, 1):
        path = "/".join(levels[:depth])
        label = [widgets.swatch(colours.module_colour(path)), shorten(printable(level), 28)]
        links.append(widgets.action(label, {"node": path}, className="crumb", title=path))
    return html.Div(links, className="crumbs")


def _heading(run: Run, breakdown: Breakdown, query: Query) -> html.Div:
    node = query.node
    whole = breakdown.totals
    split = [
        html.Span([widgets.swatch(colours.PHASES[phase]), f"{phase} {percent(share)}"])
        for phase, share in whole.phases.items()
        if list(whole.phases) != ["other"]
    ]
    if whole.floor_us is not None:
        about = "The least time that FLOPs and bytes allow, of the ops whose cost is known"
        floor = f"floor {duration(whole.floor_us)}"
        if whole.floor_without_recompute_us:
            floor += f", without recomputation {duration(whole.floor_without_recompute_us)}"
        split.insert(0, html.Span(floor, title=about))
    amount = f" {breakdown.basis.phrase}"
    if node or breakdown.hides_ops:
        amount += f", {percent(whole.share, 1)} of {breakdown.share_base}"
    tools = []
    if node:
        only = {"module": run.narrowed(query.filters, subtree_pattern(node))}
        tools = [
            widgets.action("Filter to it", only, className="button small"),
            widgets.action("Timeline", {"view": "timeline", **only}, className="button small"),
        ]
    return html.Div(
        [
            crumbs(node),
            html.Span(["Op time ", html.B(duration(whole.time_us)), printable(amount)]),
            *split,
            *tools,
            html.Span(replayed(run, query) if run.timelines.has_events else [], id="replayed"),
        ],
        className="module-heading",
    )


def _ops(breakdown: Breakdown, listed: op_list.OpList) -> html.Section:
    table, basis = listed.rows, printable(breakdown.basis.phrase)
    has_lines = len(breakdown.lines) > 0
    columns = [
        Column("op", "Op", "op", 130),
        Column("time_us", "Self", "time", 70, f"Without the ops nested inside, {basis}"),
        Column("time_share", "Share", "percent", 58, printable(f"Of {breakdown.share_base}")),
        grids.WHAT,
    ]
    if (table["phase"] != "other").any():
        columns.append(Column("phase", "Phase", "phase", 94))
    if len(set(table["module"])) > 1:
        columns.append(Column("module", "Module", "module", 130))
    columns += grids.known(table, [*_EFFICIENCY, _ABOVE_FLOOR])
    columns.append(
        Column("count", "Count", "integer", 64, "Executions in total, on all selected cores")
    )
    if not has_lines:  # there is room for it
        columns.append(Column("mean_us", "Mean", "time", 70, "Self time of one execution"))
    shown = table.head(grids.affordable_rows(table, len(columns)) // 4)
    hint = f"time {basis}; {count(listed.size, 'op')}"
    if len(shown) < listed.size:
        hint += f", the heaviest {len(shown)} shown"
    if passing := int(shown["past_peak"].sum()):
        hint += f"; {passing} would pass 100% of a peak, shown as n/a"
    if not has_lines:
        hint += "; the capture has no source lines for them"
    grid = grids.grid("ops", shown, columns)
    return widgets.card(listed.title, grid, hint, *listed.tools, area="flush ops")


def _source_lines(breakdown: Breakdown) -> list[html.Section]:
    table = breakdown.lines.head(_MOST_LINES)
    if not len(table):
        return []
    columns = [
        Column("source", "Line", "line", 110, "Click one to list its ops"),
        Column("time_us", "Self", "time", 66, printable(f"Time {breakdown.basis.phrase}")),
        Column("ops", "Ops", "integer", 42),
    ]
    card = widgets.card(
        "Lines",
        grids.grid("sources", table, columns),
        f"cover {percent(breakdown.lines_coverage)}",
        widgets.csv("source_lines"),
        area="flush sources",
    )
    return [card]
