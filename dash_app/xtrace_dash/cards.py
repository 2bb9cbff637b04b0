"""The sections of a report's document as cards. React shows every string given here as text."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from dash import html

from xtrace.base.wording import printable
from xtrace.reports.document import (
    Block,
    Code,
    Facts,
    Hint,
    Notes,
    Paragraph,
    Remark,
    Remarks,
    Section,
    TextRow,
    TextTable,
)
from xtrace_dash import widgets

# From the subject of a remark to the links under it, or from that of a row to its name as a link.
Links = Callable[[Any], list[Any]]


def card(
    section: Section,
    hint: str = "",
    *tools: Any,
    links: Links | None = None,
    place_links: Links | None = None,
) -> html.Section:
    title, area = printable(section.title), f"text {section.key}"
    return widgets.card(title, body(section.blocks, links, place_links), hint, *tools, area=area)


def body(
    blocks: Iterable[Block], links: Links | None = None, place_links: Links | None = None
) -> list[Any]:
    """`place_links` stand in for the place of a remark."""
    return [part for block in blocks if block[0] for part in _elements(block, links, place_links)]


def _elements(block: Block, links: Links | None, place_links: Links | None) -> list[Any]:
    match block:
        case Facts(facts):
            return [_aside(label, words) for label, words in facts]
        case Notes(notes):
            return [_aside("Note", note.message) for note in notes]
        case Paragraph(words, tone):
            return [html.P(widgets.for_the_page(words), className=tone)]
        case Hint(words, in_python):  # the page has controls in place of a command's options
            return [] if in_python else [html.P(widgets.for_the_page(words), className="aside")]
        case TextTable():
            return [_table(block, links)]
        case Remarks(remarks):
            return [_remark(remark, links, place_links) for remark in remarks]
        case Code(lines):
            return [html.Pre("\n".join(map(printable, lines)))]


def _aside(label: str, words: str) -> html.P:
    return html.P([html.B(f"{label} "), widgets.for_the_page(words)], className="aside")


def _remark(remark: Remark, links: Links | None, place_links: Links | None) -> html.Div:
    """Links take the place of its details."""
    head = [
        html.Span(remark.label, className="badge"),
        html.B(printable(remark.headline)),
        *(place_links(remark.subject) if place_links else [html.Span(printable(remark.place))]),
    ]
    parts: list[Any] = [html.Div(head, className="piece-head")]
    if remark.message:
        parts.append(html.P(printable(remark.message)))
    if remark.remedy:
        parts.append(html.P([html.B("Remedy "), printable(remark.remedy)], className="remedy"))
    if links:
        parts.append(html.Div(links(remark.subject), className="piece-links"))
    else:
        parts += [_aside(label, words) for label, words in remark.details if words]
    return html.Div(
        parts, className="piece" if remark.tone == "accent" else f"finding {remark.tone}"
    )


def _table(table: TextTable, links: Links | None) -> html.Table:
    has_lines = any(row.lines for row in table.rows)
    rows = []
    for row in table.rows:
        cells = [_cell(table, row, at, links) for at in range(len(table.columns))]
        if has_lines:
            cells.append(html.Td([html.Div(printable(line)) for line in row.lines]))
        rows.append(html.Tr(cells))
    heads = [
        html.Th(_capitalized(column.head), className=f"{column.kind}-cell")
        for column in table.columns
    ]
    parts: list[Any] = [html.Thead(html.Tr(heads))] if table.needs_heads else []
    return html.Table([*parts, html.Tbody(rows)], className="explained" if has_lines else "plain")


def _capitalized(head: str) -> str:
    return printable(head[:1].upper() + head[1:])


def _cell(table: TextTable, row: TextRow, position: int, links: Links | None) -> html.Td:
    kind, style = table.columns[position].kind, None
    content: list[Any] = [printable(row.text(position))]
    if kind == "bar":
        content = [widgets.meter(row.share(position), "var(--accent)")]
    elif position == table.name_position:
        content = links(row.subject) if links and row.subject else content
        content += [html.Div(printable(row.caption), className="aside")] if row.caption else []
        style = {"textIndent": f"{len(row.is_last)}em"} if row.is_last else None
    return html.Td(content, className=f"{kind}-cell {table.tone(row, position)}", style=style)
