"""The small parts that views are made of. React shows every string given here as text."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from typing import Any

import msgspec
from dash import dcc, html
from dash_ag_grid import AgGrid

from xtrace.base.filters import Filters
from xtrace.base.wording import printable
from xtrace.plots.style import Spec
from xtrace.reports import Finding
from xtrace_dash import grids, timeline_links

NO_FILTERS = Filters()._asdict()
ALL_OPS = "all ops, whatever the filter"
_CONTROLS = (
    (r"--run chooses another", "The Run list has another"),
    (r"Choose one with --program", "Choose one with the Program filter"),
    (r" ?--all shows them\.", ""),
)
_GRAPH_CONFIG: Any = {"displayModeBar": False, "doubleClick": False, "showTips": False}


def data(**values: str) -> dict[str, Any]:
    """`data-*` attributes, which the scripts in `assets` act on."""
    return {f"data-{name}": value for name, value in values.items()}


def aria(**values: str) -> dict[str, Any]:
    return {f"aria-{name}": value for name, value in values.items()}


def chip(label: str, changes: Mapping[str, str], is_pressed: bool) -> html.Button:
    return action(label, changes, className="chip", **aria(pressed=str(is_pressed).lower()))


def go(**changes: str) -> dict[str, Any]:
    """Makes a click on the element change these parts of the URL."""
    return data(go=json.dumps(changes))


def action(label: Any, changes: Mapping[str, str], **props: Any) -> html.Button:
    return html.Button(label, **{"className": "button", **props}, **go(**changes))


def link(label: str, changes: Mapping[str, str]) -> html.Button:
    return action(printable(label), changes, className="link")


def csv(table: str, series: str = "") -> html.Button:
    """`series` narrows the download as the card is narrowed, beyond the tab's filters."""
    return html.Button("CSV", className="button small download", **data(csv=table, series=series))


def swatch(colour: str) -> html.Span:
    return html.Span(className="swatch", style={"background": colour})


def card(title: Any, body: Any, hint: str = "", *tools: Any, area: str = "") -> html.Section:
    head = [html.H2(title), html.Span(hint, className="hint"), *tools]
    return html.Section(
        [html.Div(head, className="card-head"), html.Div(body, className="card-body")],
        className=f"card {area}",
        style=grids.room(body) if isinstance(body, AgGrid) else None,
    )


def graph(figure: Spec, click: str = "") -> html.Div:
    """`click` names what a click on a point chooses: a `core`, a `step` or a `node`."""
    if not figure["data"] and figure["layout"].get("annotations"):
        return note(figure["layout"]["annotations"][0]["text"])
    drawn = dcc.Graph(
        figure=figure, config=_GRAPH_CONFIG, responsive=True, style={"height": "100%"}
    )
    return html.Div(drawn, className="graph", **data(click=click))


def sketch(figure: Spec, click: str) -> html.Div | html.Figure:
    """An icicle or bars, which `assets/sketch.js` draws long before Plotly would have loaded."""
    if not figure["data"]:
        return graph(figure)
    # A tag that nothing else here has, so that React never takes over what the script drew.
    return html.Figure(
        className="graph", **data(click=click, sketch=msgspec.json.encode(figure).decode())
    )


def hint(*parts: str) -> str:
    return printable("; ".join(filter(None, parts)))


def for_the_page(message: str) -> str:
    """Where a message advises an option that has a control here, it names the control."""
    for option, control in _CONTROLS:
        message = re.sub(option, control, message)
    return printable(message)


def tile(label: str, value: str, detail: str, colour: str = "", tone: str = "") -> html.Div:
    return html.Div(
        [
            html.Div([swatch(colour) if colour else None, label], className="tile-label"),
            html.Div(value, className="tile-value"),
            html.Div(printable(detail), className="tile-detail", title=printable(detail)),
        ],
        className=f"tile {tone}",
    )


def meter(share: float, colour: str) -> html.Span:
    width = f"{100 * min(max(share, 0), 1):.2f}%" if not math.isnan(share) else "0"
    return html.Span(html.Span(style={"width": width, "background": colour}), className="meter")


def note(text: str) -> html.Div:
    return html.Div(printable(text), className="note")


def blank(title: str, reason: str, *extras: Any, tone: str = "") -> html.Div:
    """In place of a view that has nothing to show."""
    return html.Div(
        [html.H2(title), html.P(for_the_page(reason)), *extras], className=f"blank {tone}"
    )


def failure(reason: str, changes: Mapping[str, str] | None = None, label: str = "") -> html.Div:
    remedy = [action(label, changes)] if changes else []
    return blank("This cannot be shown", reason, *remedy, tone="failure")


def badge(finding: Finding, prefix: str = "") -> html.Span:
    return html.Span(f"{prefix}{finding.severity}: {finding.code}", className="badge")


def finding_link(finding: Finding) -> html.Button | None:
    place = timeline_links.to_finding(finding)
    return action("On the timeline", place, className="link") if place else None


def finding_line(finding: Finding, prefix: str = "") -> html.Details:
    """Opens to show the remedy."""
    message = html.Span(printable(finding.message), className="message")
    links = [None if prefix else finding_link(finding), html.Span("Remedy", className="link")]
    return html.Details(
        [
            html.Summary([badge(finding, prefix), message, *links]),
            html.P(printable(finding.remedy)),
        ],
        className=f"finding-line {finding.severity}",
    )
