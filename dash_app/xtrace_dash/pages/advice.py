"""The card of advice. Each piece links to its ops and to its place on the timeline."""

from __future__ import annotations

from typing import Any

from dash import html

from xtrace.base.wording import clipped, count, printable
from xtrace.reports import AdviceReport, Piece
from xtrace.reports.advice import NO_ADVICE, TITLE
from xtrace_dash import timeline_links, widgets

_MOST_OPS = 3
_LONGEST_OP = 32


def card(report: AdviceReport) -> html.Section:
    items: list[Any] = [_piece(report, piece) for piece in report.pieces]
    items = items or [html.P(NO_ADVICE, className="aside")]
    items += [html.P(printable(note.message), className="aside") for note in report.own_notes]
    is_timed = any(piece.saving_us for piece in report.pieces)
    hint = widgets.hint(
        f"savings {report.basis.phrase}" if is_timed else "",
        f"only for {report.filter.text}" if report.filter else "",
    )
    tools = [widgets.csv("advice")] if report.pieces else []
    return widgets.card(TITLE, items, hint, *tools, area="advice")


def _piece(report: AdviceReport, piece: Piece) -> html.Div:
    head = [html.Span(piece.code, className="badge"), html.B(piece.saving)]
    return html.Div(
        [
            html.Div([*head, html.Span(printable(piece.place))], className="piece-head"),
            html.P(printable(piece.message)),
            html.P([html.B("Remedy "), printable(piece.remedy)], className="remedy"),
            html.Div([*_timeline_link(report, piece), *_op_links(piece)], className="piece-links"),
        ],
        className="piece",
    )


def _op_links(piece: Piece) -> list[Any]:
    links: list[Any] = [
        widgets.action(
            printable(clipped(op.op, _LONGEST_OP)),
            {"op": op.op, "op_program": op.program},
            className="link",
        )
        for op in piece.ops[:_MOST_OPS]
    ]
    rest = piece.op_count - len(links)
    return [*links, html.Span(f"and {count(rest, 'other op')}")] if rest else links


def _timeline_link(report: AdviceReport, piece: Piece) -> list[Any]:
    if report.capture.holdings:
        return []
    # The host's work may come in a few steps only, so those links go to its first span.
    times = None if piece.host_span else report.usual_step_us
    place = timeline_links.to_place(piece.ops[0].op if piece.ops else piece.host_span, times)
    return [widgets.action("On the timeline", place, className="button small")]
