"""The overview: step time, where it goes, the findings, and which cores are there."""

from __future__ import annotations

import math
from typing import Any

from dash import html

from xtrace import Trace, checks
from xtrace.analyses import balance, breakdown
from xtrace.analyses.census import census
from xtrace.analyses.highlights import highlights, highlights_title
from xtrace.analyses.steps import step_time
from xtrace.merge.view import View
from xtrace.plots import colours, core_figures
from xtrace.plots.style import distinct_names
from xtrace.reports.summary import capture_facts, describe_steps
from xtrace.trace import view_of, whole_of
from xtrace.wording import count, duration, percent, printable
from xtrace_dash import grids, widgets
from xtrace_dash.grids import Column
from xtrace_dash.library import Library
from xtrace_dash.pages.core_grid import core_grid
from xtrace_dash.pages.nothing import why_no_ops
from xtrace_dash.query import Query

_MOST_MODULES = 9
_MOST_ROWS = 200
_PROGRAMS = (
    Column("program", "Program", "text", 120),
    Column("count", "Launches", "integer", 76),
    Column("total_us", "Total", "time", 70, "Summed over cores"),
    Column("p50_us", "Median", "time", 70),
    Column("p99_us", "p99", "time", 70),
)
_COLLECTIVES = (
    Column("op", "Op", "text", 120),
    Column("module", "Module", "module", 100),
    Column("exposed_us", "Exposed", "time", 74, "With no compute beside it, summed over cores"),
    Column("wait_us", "Waiting", "time", 72, "For the last core of its group"),
    Column("bytes", "Size", "bytes", 70, "That one device puts in"),
)
_IDLE = (
    Column("cause", "Cause", "text", 150),
    Column("idle_us", "Idle", "time", 70, "Summed over cores"),
    Column("share", "Share", "share", 96, "Of all idle time"),
)


def page(library: Library, query: Query) -> Any:
    trace = library.run(query.run).select(query.filters)
    view, whole = view_of(trace), whole_of(trace)
    findings = _findings(trace)
    if not whole.cores:
        threads = trace.threads().head(_MOST_ROWS)
        columns = [
            Column("host", "Host", "text", 100),
            Column("thread", "Thread", "text", 160),
            Column("last_event", "Last event", "text", 260),
            Column("last_us", "At", "time"),
            Column("silence_us", "Silent for", "time", 90),
        ]
        table = _table("Host threads", "threads", threads, columns, "The host recorded no events.")
        return html.Div([findings, table], className="page-overview host-only")
    cores = widgets.card("Hosts and cores", core_grid(whole), "share of the time that each is busy")
    if blank := why_no_ops(view):
        return html.Div([blank, findings, cores], className="page-overview host-only")
    if (split := balance.split(view)) and split.per_step:
        chart = widgets.graph(core_figures.steps(view), "step")
        time = widgets.card(
            "Steps", chart, "mean per core; click one to filter", widgets.csv("steps")
        )
    else:
        chart = widgets.graph(core_figures.cores(view), "core")
        time = widgets.card("Time per core", chart, "no step has a period", widgets.csv("cores"))
    programs, collectives, idle = trace.programs(), trace.collectives(), trace.idle()
    rows = min(max(len(programs), len(collectives), len(idle), 3), 5)
    tables = [
        _table("Programs", "programs", programs, _PROGRAMS, "No program ran."),
        _table("Collectives", "collectives", collectives, _COLLECTIVES, "No collective ran."),
        _table("Idle time", "idle", idle, _IDLE, "The cores never idle."),
    ]
    return html.Div(
        [
            html.Div(_tiles(view, whole), className="tiles"),
            html.Div([findings, cores], className="row halves"),
            html.Div([time, _highlights(view), _heaviest(view)], className="row charts"),
            html.Div(tables, className="row tables", style={"--rows": str(rows)}),
        ],
        className="page-overview",
    )


def _tiles(view: View, whole: View) -> list[Any]:
    time, split, tally = step_time(view), balance.split(view), census(whole)
    median = duration(time.median) if time and not math.isnan(time.median) else "unknown"
    detail = describe_steps(view).replace(f", median {median}", "")
    tiles = [widgets.tile("Step time, median", median, f"Steps: {detail}")]
    if split:
        parts = dict(zip(colours.ACTIVITIES, split[1:], strict=True))
        where = "of the mean step" if split.per_step else "of a core's time"
        for part, value in parts.items():
            label = "Exposed communication" if part == "communication" else part.title()
            detail = f"{percent(value / (sum(parts.values()) or 1), 1)} {where}"
            detail += ", all ops" * view.selection.filters_ops
            tiles.append(widgets.tile(label, duration(value), detail, colours.ACTIVITIES[part]))
    found = "unknown" if tally.found is None else f"{tally.found:,}"
    is_short = (tally.expected or 0) > (tally.found or 0)
    found += f" of {tally.expected:,}" if tally.expected else ""
    about = dict(capture_facts(whole))["Cores"].removeprefix(found.replace(",", "")).strip()
    return [*tiles, widgets.tile("Cores", found, about, tone="bad" * is_short)]


def _findings(trace: Trace) -> html.Section:
    found = checks.findings(whole_of(trace))
    items: list[Any] = [
        html.Div(
            [
                html.Div([widgets.badge(finding), " ", printable(finding.message)]),
                html.P([html.B("Remedy "), printable(finding.remedy)]),
            ],
            className=f"finding {finding.severity}",
        )
        for finding in found
    ]
    if not found:
        items = [
            html.Div("No check found anything wrong with this run.", className="finding clean")
        ]
    items += [html.P([html.B("Note "), printable(note)], className="aside") for note in trace.notes]
    hint = f"of the whole run: {printable(dict(capture_facts(whole_of(trace)))['Trace'])}"
    return widgets.card("Findings", items, hint, *[widgets.csv("findings")] * bool(found))


def _highlights(view: View) -> html.Section:
    rows = [
        html.Div(
            [
                html.Div([html.B(percent(item.share)), html.Span(duration(item.cost_us))]),
                html.Div([printable(item.text), widgets.meter(item.share, "var(--accent)")]),
            ],
            className="highlight",
        )
        for item in highlights(view)
    ]
    title = highlights_title(view)
    kinds = [
        html.Div(
            [
                html.Span(printable(category) or "not recorded", className="name"),
                widgets.meter(share, colours.ACTIVITIES["idle"]),
                html.Span(percent(share), className="number"),
            ],
            className="kind",
        )
        for category, _, share in breakdown.categories(view).head(5).itertuples(index=False)
    ]
    return widgets.card(title, [*rows, html.H3("Op time by kind"), *kinds], area="scrolls")


def _heaviest(view: View) -> html.Section:
    table = breakdown.module_times(view).nlargest(_MOST_MODULES, "own")
    table = table[table.own > 0]
    short = distinct_names(table.module, 38)
    rows = [
        widgets.action(
            [
                html.Span(printable(short[module]), className="name"),
                html.Span(duration(own), className="number"),
                widgets.meter(own / table.own.max(), colours.module_colour(module)),
            ],
            {"view": "modules", "node": module},
            className="ranked",
            title=module,
        )
        for module, own in zip(table.module, table.own, strict=True)
    ]
    hint = f"self time {breakdown.basis(view)}"
    return widgets.card("Heaviest modules", rows, hint, area="scrolls")


def _table(title: str, name: str, table: Any, columns: Any, reason: str) -> html.Section:
    if table.empty:
        return widgets.card(title, widgets.note(reason))
    hint = f"the first {_MOST_ROWS} of {count(len(table), 'row')}" * (len(table) > _MOST_ROWS)
    grid = grids.grid(f"{name}-table", table.head(_MOST_ROWS), columns)
    return widgets.card(title, grid, hint, widgets.csv(name), area="flush")
