"""One op in depth, in a panel over whichever view is open."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from dash import html

from xtrace.base.wording import clipped, count, duration, printable, shorten
from xtrace.plots.colours import module_colour
from xtrace.reports import UNSCOPED, Brief, OpReport
from xtrace.reports.document import compose
from xtrace_dash import cards, widgets

CLOSED = {"op": "", "op_program": ""}
_MOST_NEIGHBOURS, _MOST_MEMBERS, _MOST_FRAMES = 200, 300, 100
_MOST_BEYOND = 8
_MOST_HLO_CHARACTERS = 100_000
_LONGEST_TEXT = 1000
_IN_THE_HEADING = ("Op", "Inside")


def panel(report: OpReport) -> list[Any]:
    facts = [
        part
        for label, text in report.facts
        if label not in _IN_THE_HEADING
        for part in (html.Dt(label), html.Dd(_text(text)))
    ]
    parts: list[Any] = [html.Dl(facts, className="op-facts")]
    parts += [html.P(_text(note.message), className="op-note") for note in report.notes]
    for section in compose(*report.kernel.sections(show_all=True)):
        parts += [html.H3(section.title), *cards.body(section.blocks)]
    if report.hlo or report.users:
        parts.append(_graph(report))
    if report.members:
        parts += _members(report)
    if report.stack:
        parts += _stack(report)
    if report.hlo:
        lines = clipped(report.hlo, _MOST_HLO_CHARACTERS).split("\n")
        parts += [html.H3("HLO"), html.Pre("\n".join(map(printable, lines)), className="op-hlo")]
    return [_heading(report), html.Div(parts, className="op-body")]


def _text(text: str) -> str:
    return printable(clipped(text, _LONGEST_TEXT))


def _opening(report: OpReport, name: str) -> dict[str, str]:
    return {"op": name, "op_program": report.program}


def _heading(report: OpReport) -> html.Div:
    about, tools = report.about, []
    if report.inside:
        label, changes = f"Inside {_text(report.inside.op)}", _opening(report, report.inside.op)
        tools.append(widgets.action(label, changes, className="button small"))
    if about.module != UNSCOPED and about.time_us is not None:
        changes = {"view": "modules", "node": about.module, **CLOSED}
        tools.append(widgets.action("Open module", changes, className="button small"))
    return html.Div(
        [
            html.H2([widgets.swatch(module_colour(about.module)), _text(about.op)]),
            html.Span(_text(report.program), className="hint"),
            *tools,
            widgets.csv("op"),
            widgets.action("Close", CLOSED, className="button small", title="Esc"),
        ],
        className="card-head",
    )


def _graph(report: OpReport) -> html.Div:
    def beyond(word: str, ops: Sequence[str]) -> list[html.Div]:
        links = [widgets.link(_text(op), _opening(report, op)) for op in ops[:_MOST_BEYOND]]
        rest = [f"and {len(ops) - len(links)} more"] if len(ops) > len(links) else []
        return [html.Div([word, *links, *rest], className="op-beyond")] if ops else []

    def side(
        noun: str, briefs: Sequence[Brief], word: str, far: Mapping[str, list[str]]
    ) -> list[html.Div]:
        title = count(len(briefs), noun)
        if len(briefs) > _MOST_NEIGHBOURS:
            title += f", the first {_MOST_NEIGHBOURS} shown"
        nodes = [
            html.Div(
                [
                    widgets.action(_node(b), _opening(report, b.op), className="op-node"),
                    *beyond(word, far.get(b.op, ())),
                ]
            )
            for b in briefs[:_MOST_NEIGHBOURS]
        ]
        return [
            html.Div(html.H3(title), className=f"op-{noun}s-title"),
            html.Div(nodes, className=f"op-side op-{noun}s"),
        ]

    own = html.Div(html.Div(_node(report.about), className="op-node"), className="op-own")
    operands = side("operand", report.operands, "from", report.producers)
    parts = [*operands, own, *side("user", report.users, "to", report.consumers)]
    return html.Div(parts, className="op-graph")


def _node(brief: Brief) -> list[Any]:
    time = "" if brief.time_us is None else duration(brief.time_us)
    what = _text(" ".join(filter(None, (brief.kind or brief.opcode, brief.shape))))
    module = "" if brief.module == UNSCOPED else shorten(printable(brief.module), 200)
    name = html.B(_text(brief.op), title="\n".join(filter(None, (_text(brief.op), module))))
    return [
        html.Span([widgets.swatch(module_colour(brief.module)), name, html.Span(time)]),
        html.Span(what, className="op-what", title=what),
    ]


def _members(report: OpReport) -> list[Any]:
    members = report.member_cells
    title = count(len(members), "member")
    if len(members) > _MOST_MEMBERS:
        title += f", the first {_MOST_MEMBERS} shown; the CSV has all"
    rows = [
        html.Tr(
            [
                html.Td(widgets.action(_text(name), _opening(report, name), className="link")),
                *(html.Td(_text(cell), title=_text(cell)) for cell in (opcode, shape)),
                *(html.Td(_tail(path), title=_text(path)) for path in paths),
            ]
        )
        for name, opcode, shape, *paths in members[:_MOST_MEMBERS]
    ]
    head = html.Tr([html.Th(word) for word in ("Name", "Opcode", "Shape", "Module", "Line")])
    table = html.Table([html.Thead(head), html.Tbody(rows)], className="op-members")
    return [html.H3(title), table]


def _tail(path: str) -> html.Div:
    return html.Div(html.Bdi(_text(path)), className="tail")


def _stack(report: OpReport) -> list[Any]:
    title = "Python stack, the innermost frame first"
    if len(report.stack) > _MOST_FRAMES:
        title += f"; {_MOST_FRAMES} of {len(report.stack)} shown"
    frames = [
        html.Li([html.Span(_text(frame.function)), _tail(frame.place)], title=_text(frame.place))
        for frame in report.stack[:_MOST_FRAMES]
    ]
    return [html.H3(title), html.Ol(frames, className="op-stack")]
