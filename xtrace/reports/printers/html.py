"""A document as HTML, for a notebook and for the export. It has no script and loads nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from html import escape

from xtrace.base.wording import printable
from xtrace.reports.document import (
    Block,
    Code,
    Document,
    Facts,
    Hint,
    Notes,
    Paragraph,
    Remark,
    Remarks,
    TextRow,
    TextTable,
)

Colouring = Callable[[str], str]  # from the subject of a row to the colour of its bar

# For anything inside `.xtrace`. A page may set the variables, and a notebook's theme shows through.
STYLE = """\
.xtrace :is(h3, p, dl, dd, ul, pre) { margin: 0; }
.xtrace .error, .xtrace .bad { --state: var(--error, #d64545); }
.xtrace .warning { --state: var(--warning, #c98500); }
.xtrace .good { --state: var(--good, #2a9d63); }
.xtrace .accent { --state: var(--accent, #4c78a8); }
.xtrace :is(td, p):is(.bad, .good) { color: var(--state); }
.xtrace .strong { font-weight: 600; }
.xtrace :is(.aside, .remark, .remedy, dt) { color: var(--soft, #7d8797); }
.xtrace .remark { margin-top: 6px; font-size: 12.5px; }
.xtrace .facts { display: grid; grid-template-columns: auto 1fr; gap: 2px 16px; margin: 10px 0 20px; }
.xtrace .facts :is(dt, dd) { float: none; width: auto; padding: 0; }
.xtrace :is(dd, .finding, .notes) { overflow-wrap: anywhere; }
.xtrace .finding { padding: 2px 0 2px 14px; border-left: 3px solid var(--state); }
.xtrace .finding + .finding { margin-top: 14px; }
.xtrace .finding h3 { margin: 0; color: var(--state); font-size: 14px; font-weight: 600; }
.xtrace .remedy { margin-top: 3px; }
.xtrace .notes { padding-left: 18px; }
.xtrace :is(.scroll, pre) { overflow-x: auto; }
.xtrace table.text { margin: 0; border-collapse: collapse; table-layout: auto; }
.xtrace .text :is(th, td) { max-width: none; padding: 3px 16px 3px 0; text-align: left; white-space: nowrap; }
.xtrace .text :is(th, td).number { text-align: right; }
.xtrace .text td.prose { width: 100%; white-space: normal; }
.xtrace .text td.wide { min-width: 90px; }
.xtrace .text small { display: block; }
.xtrace .share { display: block; height: 10px; border-radius: 3px; background: var(--accent, #4c78a8); }
.xtrace h4 { margin: 16px 0 6px; }
"""


def for_notebook(document: Document) -> str:
    pieces = []
    for section in document:
        if section.title:
            pieces.append(f"<h4>{_text(section.title)}</h4>")
        pieces.append(blocks(section.blocks))
    # The last two classes keep MathJax from reading a `$` in a name.
    classes = "xtrace tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}"><style>{STYLE}</style>{"".join(pieces)}</div>'


def blocks(given: Iterable[Block], colouring: Colouring | None = None) -> str:
    return "".join(_block(block, colouring) for block in given)


def _text(words: str) -> str:
    return escape(printable(words))


def _block(block: Block, colouring: Colouring | None) -> str:
    match block:
        case Facts(facts):
            pairs = (f"<dt>{_text(label)}</dt><dd>{_text(words)}</dd>" for label, words in facts)
            return f'<dl class="facts">{"".join(pairs)}</dl>'
        case Paragraph(words, tone):
            return f'<p class="{tone}">{_text(words)}</p>'
        case Hint(words):
            return f'<p class="remark">{_text(words)}</p>'
        case TextTable():
            return _table(block, colouring)
        case Remarks(remarks, is_ranked):
            numbered = enumerate(remarks, 1)
            return "".join(_remark(f"{n}. " if is_ranked else "", remark) for n, remark in numbered)
        case Code(lines):
            return "<pre>" + "\n".join(map(_text, lines)) + "</pre>"
        case Notes(notes):
            return _list(note.message for note in notes)


def _list(lines: Iterable[str]) -> str:
    return f'<ul class="notes">{"".join(f"<li>{_text(line)}</li>" for line in lines)}</ul>'


def _remark(number: str, remark: Remark) -> str:
    pieces = [f"<h3>{_text(f'{number}{remark.label} {remark.headline}'.rstrip())}</h3>"]
    if remark.message:
        pieces.append(f"<p>{_text(remark.message)}</p>")
    for label, words in (("In", remark.place), *remark.details, ("Fix", remark.remedy)):
        if words:
            pieces.append(f'<p class="remedy"><b>{label}</b> {_text(words)}</p>')
    return f'<div class="finding {remark.tone}">{"".join(pieces)}</div>'


def _table(table: TextTable, colouring: Colouring | None) -> str:
    heads = "".join(
        f'<th class="{"number" if c.kind == "number" else ""}">{_text(c.head.strip())}</th>'
        for c in table.columns
    )
    rows = []
    for row in table.rows:
        cells = (_cell(table, row, at, colouring) for at in range(len(table.columns)))
        rows.append(f"<tr>{''.join(cells)}</tr>")
        if row.lines:
            span = len(table.columns)
            rows.append(f'<tr><td class="prose" colspan="{span}">{_list(row.lines)}</td></tr>')
    body = f"<thead><tr>{heads}</tr></thead><tbody>{''.join(rows)}</tbody>"
    return f'<div class="scroll"><table class="text">{body}</table></div>'


def _cell(table: TextTable, row: TextRow, position: int, colouring: Colouring | None) -> str:
    kind, tone = table.columns[position].kind, table.tone(row, position)
    if kind == "bar":
        colour = f";background:{colouring(row.subject)}" if colouring else ""
        style = f"width:{100 * row.share(position):.2f}%{colour}"
        return f'<td class="wide"><i class="share" style="{style}"></i></td>'
    content = _text(row.text(position).strip())
    if kind != "name":
        return f'<td class="{kind} {tone}">{content}</td>'
    if position != table.name_position:
        return f'<td class="{tone}">{content}</td>'
    if row.caption:
        content += f'<small class="aside">{_text(row.caption)}</small>'
    indent = f'style="padding-left:{1.2 * len(row.is_last):.1f}em"'
    return f'<td class="{tone}" title="{_text(row.subject)}"><div {indent}>{content}</div></td>'
