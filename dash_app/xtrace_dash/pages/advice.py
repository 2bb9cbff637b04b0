"""The card of advice. Each piece links to its module, its line, its ops and its evidence."""

from __future__ import annotations

from dash import html

from xtrace.base.filters import Filters
from xtrace.base.wording import clipped, count, duration
from xtrace.reports import Advice, AdviceReport
from xtrace.reports.advice import advice_section
from xtrace.reports.document import Hint
from xtrace_dash import cards, timeline_links, widgets
from xtrace_dash.run import Run

_MOST_OPS = 3
_LONGEST_OP = 32
# The kind of idle time that a piece is about, unless it names the host's span.
_IDLE_KINDS = {
    "launch-bound": "dispatch",
    "compile": "compile",
    "host-transfer": "transfer",
    "unexplained-idle": "unexplained",
}


def card(run: Run, filters: Filters) -> html.Section:
    report = run.select(filters).advice_report()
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
        links=lambda piece: [
            *_replayed(piece),
            *_evidence(run, filters, report, piece),
            *_op_links(report, piece),
        ],
        place_links=lambda piece: _place(run, filters, piece),
    )


def _replayed(piece: Advice) -> list[html.Span]:
    if not piece.series or not piece.saving_share:
        return []
    before_us = piece.saving_us / piece.saving_share
    after = f"{'at best ' * piece.is_upper_bound}{duration(before_us - piece.saving_us)}"
    return [
        html.Span(
            ["Without it, the mean step of ", duration(before_us), " takes ", html.B(after)],
            className="replayed",
        )
    ]


def _place(run: Run, filters: Filters, piece: Advice) -> list[html.Button]:
    links = [widgets.link(piece.module, run.link_to(filters, piece.module))] if piece.module else []
    if piece.source:
        its_ops = {"view": "modules", "node": "", "line": piece.source}
        links.append(widgets.link(piece.source, its_ops))
    return links


def _op_links(report: AdviceReport, piece: Advice) -> list[html.Button]:
    links = [
        widgets.link(clipped(op.op, _LONGEST_OP), {"op": op.op, "op_program": op.program})
        for op in piece.costliest[:_MOST_OPS]
    ]
    if len(piece.ops) > len(links):
        listed = {"view": "modules", "node": "", "advice": str(report.pieces.index(piece))}
        links.append(widgets.link(f"all {count(len(piece.ops), 'op')}", listed))
    return links


def _evidence(run: Run, filters: Filters, report: AdviceReport, piece: Advice) -> list[html.Button]:
    places: dict[str, dict[str, str] | None] = {}
    if run.has_times and piece.ops:
        op = piece.costliest[0].op
        places["On the timeline"] = timeline_links.to_place(op, report.usual_step_us)
    elif piece.saves_time or not piece.saving_bytes:
        cause = piece.host_span or _IDLE_KINDS.get(piece.code, "")
        places["On the timeline"] = timeline_links.to_idle_time(run, filters, cause)
    if piece.saving_bytes:
        places["In memory"] = {"view": "memory", "at": ""}
    return [
        widgets.action(label, place, className="button small")
        for label, place in places.items()
        if place
    ]
