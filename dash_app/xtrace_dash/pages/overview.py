"""The overview: step time, where it goes, the findings, and which cores are there."""

from __future__ import annotations

import math
from typing import Any

from dash import html

from xtrace.base.rows import Rows
from xtrace.base.wording import count, duration, percent, printable
from xtrace.plots import colours, core_figures, roofline_figure
from xtrace.plots.style import distinct_names
from xtrace.reports import Breakdown, Summary
from xtrace.reports.document import Facts, Notes, Section
from xtrace.reports.summary_sections import rate_text
from xtrace_dash import cards, grids, timeline_links, widgets
from xtrace_dash.grids import Column
from xtrace_dash.library import Library
from xtrace_dash.pages import advice
from xtrace_dash.pages.core_grid import core_grid
from xtrace_dash.pages.nothing import why_no_ops
from xtrace_dash.query import Query
from xtrace_dash.run import Run
from xtrace_dash.standing import notes_of

# Any other section of the summary becomes a card under the advice.
_PLACED = ("facts", "findings", "series", "budget", "advice", "notes", "slow-steps")
_OTHER_FACTS = ("Run", "Loop")  # that no tile holds
_MOST_MODULES = 9
_MOST_KINDS = 5
_MOST_ROWS = 200
_ROOFLINE_HEIGHT = "360px"
_PROGRAMS = (
    Column("program", "Program", "text", 130),
    Column("count", "Launches", "integer", 76),
    Column("total_us", "Total", "time", 70, "Summed over cores"),
    Column("p50_us", "Median", "time", 70),
    Column("p99_us", "p99", "time", 70),
)
_COLLECTIVES = (
    Column("op", "Op", "op", 120),
    Column("module", "Module", "module", 100),
    Column("exposed_us", "Exposed", "time", 74, "With no compute beside it, summed over cores"),
    Column("wait_us", "Waiting", "time", 72, "For the last core of its group"),
    Column("bytes", "Size", "bytes", 70, "That one device puts in"),
    Column("bytes_per_s", "Bus", "bandwidth", 78, "Bus bandwidth; at least this if async"),
    Column("groups", "Groups", "text", 104, "How many, of what size, and how far apart"),
    Column("axis", "Axis", "text", 72, "The mesh axes that it runs along"),
)
_LOOPS = (
    Column("op", "Loop", "op", 90),
    Column("module", "Module", "module", 130),
    Column("phase", "Phase", "phase", 90),
    Column("most_turns", "Turns", "integer", 56, "The most in one run of it"),
    Column("turn_us", "Per turn", "time", 76),
    Column("total_us", "Total", "time", 70, "Summed over cores"),
)
_COMPILES = (
    Column("program", "Program", "text", 120),
    Column("duration_us", "Time", "time", 70),
    Column("reason", "Reason", "text", 160),
    Column("slowest_pass", "Slowest pass", "text", 110),
)
_IDLE = (
    Column("cause", "Cause", "text", 140),
    Column("idle_us", "Idle", "time", 70, "Summed over cores"),
    Column("share", "Share", "share", 96, "Of all idle time"),
)


def page(library: Library, query: Query) -> Any:
    run = library.run(query.run)
    trace, summary = run.select(query.filters), run.summary(query.filters)
    sections = {section.key: section for section in summary.page()}
    breakdown, findings = trace.breakdown(), _findings(summary, sections.get("findings"))
    if not summary.capture.has_ops:
        threads = trace.rows("threads").head(_MOST_ROWS)
        columns = [
            Column("host", "Host", "text", 100),
            Column("thread", "Thread", "text", 160),
            Column("last_event", "Last event", "text", 260),
            Column("last_us", "At", "time"),
            Column("silence_us", "Silent for", "time", 90),
        ]
        table = _table("Host threads", "threads", threads, columns, "The host recorded no events.")
        return html.Div([findings, table], className="page-overview host-only")
    whole_run = "the whole run, whatever the filter" if summary.filter else ""
    all_ops = widgets.ALL_OPS if summary.hides_ops else ""
    cores = widgets.card(
        "Hosts and cores",
        core_grid(breakdown.slots, summary.capture),
        widgets.hint("share of the time that each is busy", whole_run),
    )
    if blank := why_no_ops(run, query.filters):
        return html.Div([blank, findings, cores], className="page-overview host-only")
    series, in_steps = breakdown.series, breakdown.in_steps
    if summary.step and summary.step.has_period:
        chart = widgets.graph(core_figures.steps(breakdown), "step")
        time = widgets.card(
            "Steps",
            chart,
            widgets.hint(f"mean per core{in_steps}", all_ops, "click one to filter"),
            widgets.csv("steps", series),
        )
    else:
        chart = widgets.graph(core_figures.cores(breakdown), "core")
        time = widgets.card(
            "Time per core",
            chart,
            widgets.hint(f"in total{in_steps}, as no step has a period", all_ops),
            widgets.csv("cores", series),
        )
    programs, collectives, idle = trace.rows("programs"), breakdown.collectives, breakdown.idle
    rows = min(max(len(programs), len(collectives), len(idle), 3), 5)
    absent = "passes the filter" if summary.filter else "ran"
    whole = "whole launches, whatever ops the filter passes" if summary.hides_ops else ""
    whole = widgets.hint("of all series" if len(summary.series) > 1 else "", whole)
    never = "No core idles here." if summary.filter or series else "The cores never idle."
    none = f"No collective {absent}{in_steps}."
    tables = [
        _table("Programs", "programs", programs, _PROGRAMS, f"No program {absent}.", whole),
        _table("Idle time", "idle", idle, _IDLE, never, all_ops, breakdown),
        _table("Collectives", "collectives", collectives, _COLLECTIVES, none, "", breakdown),
    ]
    further = [
        _table(title, name, listed, columns, "", whole_run * (name == "compiles"))
        for title, name, columns in (
            ("Loops", "loops", _LOOPS),
            ("Compiles", "compiles", _COMPILES),
        )
        if len(listed := trace.rows(name))
    ]
    return html.Div(
        [
            html.Div(_tiles(summary), className="tiles"),
            *_series(summary, sections.get("series")),
            *_slow_steps(run, summary, sections.get("slow-steps")),
            advice.card(run, query.filters),
            html.Div([findings, cores], className="row halves"),
            *(cards.card(own) for key, own in sections.items() if key not in _PLACED),
            html.Div(
                [time, _budget(summary, breakdown), _heaviest(breakdown)],
                className="row charts",
            ),
            html.Div(tables, className="row tables", style={"--rows": str(rows)}),
            *[html.Div(further, className="row tables", style={"--rows": "4"})] * bool(further),
            *_rooflines(breakdown),
        ],
        className="page-overview",
    )


def _tiles(summary: Summary) -> list[Any]:
    step, split, capture = summary.step, summary.split, summary.capture
    median, detail = "unknown", f"Steps: {summary.steps_detail}"
    if step and step.has_period:
        median, detail = duration(step.median_us), f"Mean {duration(step.mean_us)}. {detail}"
    all_ops = ", all ops" if summary.hides_ops else ""
    tiles = [widgets.tile(f"Step time, median{all_ops}", median, detail)]
    for part in split.parts if split else ():
        time, detail = (
            duration(part.time_us),
            f"{percent(part.share, 1)} of {split and split.whole}{all_ops}",
        )
        if math.isnan(part.time_us):
            time, detail = "unknown", "no step follows, so there is no period"
        tiles.append(widgets.tile(part.label, time, detail, colours.ACTIVITIES[part.name]))
    if summary.tokens_per_s:
        tiles.append(widgets.tile("Tokens", rate_text(summary.tokens_per_s), "per second"))
    if summary.utilization:
        tiles.append(widgets.tile(*summary.utilization.tile))
    tone = "bad" if capture.cores_missing else ""
    label = "Cores, whole run" if summary.filter else "Cores"
    return [*tiles, widgets.tile(label, capture.cores_count, capture.cores_detail, tone=tone)]


def _rooflines(breakdown: Breakdown) -> list[html.Div]:
    cards = []
    for title, click in (("modules", "node"), ("ops", "op")):
        chart = breakdown.roofline(of_ops=click == "op")
        if chart.points:
            graph = widgets.graph(roofline_figure.roofline(chart), click)
            hint = f"area is time; click one to open it; {chart.hint}"
            cards.append(widgets.card(f"Roofline of {title}", graph, hint))
    style = {"gridAutoRows": _ROOFLINE_HEIGHT}
    return [html.Div(cards, className="row halves rooflines", style=style)] if cards else []


def _series(summary: Summary, section: Section | None) -> list[html.Section]:
    def link(name: str) -> list[Any]:
        return [widgets.action(printable(name), {"series": name}, className="link")]

    if section is None:
        return []
    hint = widgets.hint(
        f"times are of {summary.basis.series}; click another to see its own",
        widgets.ALL_OPS if summary.hides_ops else "",
    )
    return [
        cards.card(section._replace(title="Kinds of step"), hint, widgets.csv("series"), links=link)
    ]


def _slow_steps(run: Run, summary: Summary, section: Section | None) -> list[html.Section]:
    slow = summary.slow_steps
    captures = dict(zip(slow.table["step"].tolist(), slow.captures, strict=True))

    def link(step: str) -> list[Any]:
        place = timeline_links.to_slow_step(run, int(step), f"host-{captures[int(step)]}")
        return [widgets.link(f"Step {step}", place)]

    if section is None:
        return []
    hint = f"{count(slow.count, 'step')} far above the median; click one for its critical path"
    return [cards.card(section, hint, widgets.csv("slow_steps"), links=link)]


def _findings(summary: Summary, found: Section | None) -> html.Section:
    items: list[Any] = [
        html.Div("No check found anything wrong with this run.", className="finding clean")
    ]
    if found:
        items = cards.body(found.blocks, lambda finding: [widgets.finding_link(finding)])
    elif summary.findings:
        codes = ", ".join(dict.fromkeys(finding.code for finding in summary.findings))
        items = [html.Div(f"{codes}: the advice above has the cause.", className="finding warning")]
    facts = [fact for fact in summary.facts if fact.label in _OTHER_FACTS]
    items += cards.body([Facts(facts), Notes(notes_of(summary))])
    hint = f"of the whole run: {printable(summary.capture.title)}"
    return widgets.card("Findings", items, hint, widgets.csv("findings") if found else None)


def _budget(summary: Summary, breakdown: Breakdown) -> html.Section:
    rows = [
        html.Div(
            [
                html.Div([html.B(percent(item.share)), html.Span(duration(item.time_us))]),
                html.Div(
                    [
                        printable(item.text),
                        widgets.meter(item.share, colours.ACTIVITIES[item.activity]),
                    ]
                ),
            ],
            className="budget-item",
        )
        for item in summary.budget
    ]
    title = f"Where {summary.split.whole} goes" if summary.split else ""
    kinds = [
        html.Div(
            [
                html.Span(printable(category) or "not recorded", className="name"),
                widgets.meter(share, colours.ACTIVITIES["idle"]),
                html.Span(percent(share), className="number"),
            ],
            className="kind",
        )
        for category, _, share in breakdown.categories[:_MOST_KINDS]
    ]
    heading = html.H3(printable(f"Kinds, of {breakdown.share_base}"))
    return widgets.card(title, [*rows, heading, *kinds], area="scrolls")


def _heaviest(breakdown: Breakdown) -> html.Section:
    table = breakdown.modules.to_pandas().nlargest(_MOST_MODULES, "self_time_us")
    table = table[table.self_time_us > 0]
    short = distinct_names(table.module, 30)
    rows = [
        widgets.action(
            [
                html.Span(printable(short[module]), className="name"),
                html.Span(duration(own), className="number"),
                widgets.meter(own / table.self_time_us.max(), colours.module_colour(module)),
            ],
            {"view": "modules", "node": module},
            className="ranked",
            title=module,
        )
        for module, own in zip(table.module, table.self_time_us, strict=True)
    ]
    hint = printable(f"self time {breakdown.basis.phrase}")
    return widgets.card("Heaviest modules", rows, hint, area="scrolls")


def _table(
    title: str,
    name: str,
    table: Rows,
    columns: Any,
    reason: str,
    scope: str = "",
    source: Breakdown | None = None,
) -> html.Section:
    """A table that comes from a breakdown keeps to its series."""
    if not len(table):
        return widgets.card(title, widgets.note(reason))
    series, in_steps = (source.series, source.in_steps) if source else ("", "")
    hint = widgets.hint(f"in total{in_steps or ', not per step'}", scope)
    if len(table) > _MOST_ROWS:
        hint += f"; the first {_MOST_ROWS} of {count(len(table), 'row')}"
    grid = grids.grid(f"{name}-table", table.head(_MOST_ROWS), columns)
    return widgets.card(title, grid, hint, widgets.csv(name, series), area="flush")
