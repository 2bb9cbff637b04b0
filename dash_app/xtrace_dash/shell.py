"""What every view has around it: tabs, the filters, what was captured, and the findings."""

from __future__ import annotations

import json
from typing import Any

from dash import dcc, html, set_props

import xtrace
from xtrace import TABLES
from xtrace.base.wording import count, printable
from xtrace.plots import colours
from xtrace_dash import widgets
from xtrace_dash.library import Library
from xtrace_dash.query import VIEWS, Query
from xtrace_dash.run import Run

_FIELDS = {
    "core": "",
    "step": "",
    "module": "name or regex",
    "program": "name",
    "series": "",
    "capacity": "16GiB",
}
RUN_LISTS = ("run", "base")


def run_list(library: Library) -> dict[str, Any]:
    """What `assets/runs.js` keeps."""
    marks = {name: library.mark(name) for name in library.names}
    options = [
        {"label": library.label(name) + (f" ({mark})" if mark else ""), "value": name}
        for name, mark in marks.items()
    ]
    known = {"first": library.first, "bases": library.bases(), "aliases": library.aliases}
    return {"options": options, **known}


def layout(library: Library, serial: str) -> html.Div:
    runs = run_list(library)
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
        html.Details(
            [html.Summary("Tables", className="button download"), html.Div(downloads)],
            className="menu",
            title="Download any table as CSV, under the current filters",
        ),
        html.Button(id="theme", className="button", title="Switch between light and dark"),
    ]
    return html.Div(
        [
            # Dash would run a store's callback again, with old data, whenever a view redrew it.
            *map(dcc.Store, ("query", "chosen", "by-step-query", "opened")),
            html.Header(header),
            _filters(runs["options"]),
            html.Div(id="progress"),
            html.Div(id="trouble", role="alert"),
            html.Div(id="facts"),
            html.Div(id="findings"),
            html.Main(widgets.note("Loading…"), id="page"),
            html.Aside(id="op-panel", tabIndex=-1, role="dialog", **widgets.aria(label="Op")),
        ],
        id="app",
        **widgets.data(runs=json.dumps(runs), serial=serial),
    )


def _filters(runs: list[Any]) -> html.Div:
    phases = [
        html.Button([widgets.swatch(colour), phase], className="chip", **widgets.data(phase=phase))
        for phase, colour in colours.PHASES.items()
    ]
    fields = {
        name: html.Label(
            [
                html.Span(name.title()),
                dcc.Input(id=f"control-{name}", placeholder=hint, spellCheck=False),
            ],
            className=f"field field-{name}",
            **widgets.data(field=name),
        )
        for name, hint in _FIELDS.items()
    }
    return html.Div(
        [
            _run_choice("run", "Run", runs),
            _run_choice("base", "Baseline", runs),
            fields["series"],
            fields["core"],
            fields["step"],
            html.Div([html.Span("Phase"), *phases], className="field"),
            fields["module"],
            fields["program"],
            fields["capacity"],
            widgets.action("Clear", widgets.NO_FILTERS, id="clear"),
        ],
        className="filters",
    )


def _run_choice(name: str, label: str, runs: list[Any]) -> html.Div:
    choice = dcc.Dropdown(
        runs,
        id=f"control-{name}",
        clearable=False,
        searchable=len(runs) > 8,
        placeholder="none",
        maxHeight=360,
    )
    return html.Div([html.Span(label), choice], className=f"field field-{name}")


def suggest(run: Run | None) -> None:
    """Has the empty filters show values that this run has."""
    for name, table in (("core", "cores"), ("step", "steps"), ("series", "series")):
        values = run.trace.rows(table)[name].tolist() if run else []
        ends = dict.fromkeys(values[:1] if name == "series" else values[:1] + values[-1:])
        text = printable("-".join(map(str, ends))) or "none"
        set_props(f"control-{name}", {"placeholder": text})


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
