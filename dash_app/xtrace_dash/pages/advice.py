"""The card of advice. Each piece links to its ops and to its place on the timeline."""

from __future__ import annotations

from typing import Any

from dash import html

from xtrace.base.wording import clipped, count, printable
from xtrace.reports import Advice, AdviceReport
from xtrace.reports.advice import advice_section
from xtrace.reports.document import Hint
from xtrace_dash import cards, timeline_links, widgets

_MOST_OPS = 3
_LONGEST_OP = 32


def card(report: AdviceReport) -> html.Section:
    section = advice_section(report.pieces)
    blocks = [*section.blocks, *(Hint(note.message) for note in report.own_notes)]
    is_timed = any(piece.saves_time for piece in report.pieces)
    hint = widgets.hint(
        f"savings {report.basis.phrase}" if is_timed else "",
        f"only for {report.filter.text}" if report.filter else "",
    )
    tools = [widgets.csv("advice")] if report.pieces else []
    return cards.card(
        section._replace(blocks=blocks),
        hint,
        *tools,
        links=lambda piece: [*_timeline_link(report, piece), *_op_links(piece)],
    )


def _op_links(piece: Advice) -> list[Any]:
    links: list[Any] = [
        widgets.action(
            printable(clipped(op.op, _LONGEST_OP)),
            {"op": op.op, "op_program": op.program},
            className="link",
        )
        for op in piece.costliest[:_MOST_OPS]
    ]
    rest = len(piece.ops) - len(links)
    return [*links, html.Span(f"and {count(rest, 'other op')}")] if rest else links


def _timeline_link(report: AdviceReport, piece: Advice) -> list[Any]:
    if report.capture.holdings:
        return []
    # The host's work may come in a few steps only, so those links go to its first span.
    times = None if piece.host_span else report.usual_step_us
    place = timeline_links.to_place(piece.costliest[0].op if piece.ops else piece.host_span, times)
    return [widgets.action("On the timeline", place, className="button small")]
