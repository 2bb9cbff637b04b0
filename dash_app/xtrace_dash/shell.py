"""What every view has around it: tabs, the filters, what was captured, and the findings."""

from __future__ import annotations

from typing import Any

from dash import dcc, html

import xtrace
from xtrace import TABLES, XtraceError
from xtrace.plots import colours
from xtrace.wording import count, percent, printable
from xtrace_dash import widgets
from xtrace_dash.library import Library, Run
from xtrace_dash.query import VIEWS, Filters, Query

_FIELDS = {"core": "0,2-5", "step": "3-7", "module": "regex", "program": "name", "series": "name"}
CONTROLS = ("run", "base", *_FIELDS)


def layout(library: Library) -> html.Div:
    tabs = [
        html.Button(
            view.title(), className="view-tab", title=f"Key {key}", **widgets.data(view=view)
        )
        for key, view in enumerate(VIEWS, 1)
    ]
    downloads = [
        html.Button(name, title=f"One row per {table.row}", **widgets.data(csv=name))
        for name, table in TABLES.items()
    ]
    header = [
        html.Span([html.Span(className="logo"), "xtrace"], className="brand"),
        html.Nav(tabs),
        html.Div(id="facts"),
        html.Details(
            [html.Summary("Tables", className="button download"), html.Div(downloads)],
            className="menu",
            title="Download any table as CSV, under the current filters",
        ),
        html.Button(id="theme", className="button", title="Switch between light and dark"),
    ]
    return html.Div(
        [
            dcc.Store("query"),
            dcc.Store("opened"),
            html.Header(header),
            _filters(library),
            html.Div(id="progress"),
            html.Div(id="findings"),
            html.Main(widgets.note("Loading…"), id="page"),
            html.Aside(id="op-panel"),
        ],
        id="app",
        **widgets.data(first=library.first),
    )


def _filters(library: Library) -> html.Div:
    phases = [
        html.Button([widgets.swatch(colour), phase], className="chip", **widgets.data(phase=phase))
        for phase, colour in colours.PHASES.items()
    ]
    fields = {
        name: html.Label(
            [
                html.Span(name.title()),
                dcc.Input(id=f"control-{name}", placeholder=hint, debounce=True, spellCheck=False),
            ],
            className=f"field field-{name}",
        )
        for name, hint in _FIELDS.items()
    }
    return html.Div(
        [
            _run_choice("run", "Run", library, library.first),
            _run_choice("base", "Baseline", library, None),
            fields["series"],
            fields["core"],
            fields["step"],
            html.Div([html.Span("Phase"), *phases], className="field"),
            fields["module"],
            fields["program"],
            widgets.action("Clear", widgets.NO_FILTERS, id="clear"),
        ],
        className="filters",
    )


def _run_choice(name: str, label: str, library: Library, value: str | None) -> html.Div:
    choice = dcc.Dropdown(
        library.names,
        value,
        id=f"control-{name}",
        clearable=False,
        searchable=len(library.names) > 8,
        disabled=len(library.names) == 1,
        placeholder="automatic" if len(library.names) > 1 else "none",
        maxHeight=360,
    )
    return html.Div([html.Span(label), choice], className=f"field field-{name}")


def facts(run: Run, query: Query) -> list[Any]:
    capture = run.summary(Filters()).capture
    parts = [html.Span(printable(f"Cores: {capture.cores}"), title=printable(capture.title))]
    try:
        if chosen := run.summary(query.filters).filter:
            shown = f"{percent(chosen.share, 1)} of op time: {chosen.text}"
            parts.insert(0, html.Span(printable(shown), className="pill", title=shown))
    except XtraceError:
        parts.insert(0, html.Span("The filters cannot be applied", className="pill error"))
    return parts


def findings(run: Run, query: Query) -> list[Any] | None:
    """One line each, on every view but the one that has them in full."""
    found = xtrace.check(run.trace).findings
    if query.view == "overview" or not found:
        return None
    lines: list[Any] = [widgets.finding_line(finding) for finding in found[:3]]
    if len(found) > 3:
        more = f"{count(len(found) - 3, 'more finding')} in the overview"
        lines.append(widgets.action(more, {"view": "overview"}, className="link"))
    return lines
