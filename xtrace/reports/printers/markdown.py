"""A document or a table as Markdown, in which names from a capture stay text."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Sequence

from xtrace.base.rows import Rows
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
from xtrace.reports.printers.tabular import cell

_MARKUP = re.compile(r"[\\`*\[\]<>|~&$!#@]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)|(?<=www)\.")
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def markdown(document: Document) -> str:
    pieces = []
    for section in document:
        if section.title:
            pieces.append(f"### {_text(section.title)}")
        pieces += map(_block, section.blocks)
    return "\n\n".join(pieces)


def table(rows: Rows) -> str:
    left = {position for position, column in enumerate(rows.columns) if column.unit == "text"}
    cells = ([_text(cell(value)) for value in row.values()] for row in rows.records())
    return _grid(rows.names, cells, left)


def _text(words: str) -> str:
    return _MARKUP.sub(lambda found: _ENTITIES.get(found[0], f"\\{found[0]}"), printable(words))


def _block(block: Block) -> str:
    match block:
        case Facts(facts):
            return "\n".join(f"- **{_text(label)}:** {_text(words)}" for label, words in facts)
        case Paragraph(words) | Hint(words):
            return _text(words)
        case TextTable():
            return _table(block)
        case Remarks(remarks, is_ranked):
            return "\n".join(
                f"{f'{number}.' if is_ranked else '-'} {_remark(remark)}"
                for number, remark in enumerate(remarks, 1)
            )
        case Code(lines):
            # Nothing in an indented block can end it, unlike in a fenced one.
            return "\n".join(f"    {printable(line)}".rstrip() for line in lines)
        case Notes(notes):
            return "\n".join(f"- {_text(note.message)}" for note in notes)


def _remark(remark: Remark) -> str:
    headline = ", in ".join(filter(None, (remark.headline, remark.place)))
    pieces = [
        f"**{_text(remark.label)}**",
        headline and f"{_text(headline)}.",
        _text(remark.message),
    ]
    for label, words in (*remark.details, ("Fix", remark.remedy)):
        pieces.append(words and f"*{label}:* {_text(words)}")
    return " ".join(filter(None, pieces))


def _table(block: TextTable) -> str:
    """A cell cannot hold a list, so the lines of rows follow the table, or replace it."""
    kept = [at for at, column in enumerate(block.columns) if column.kind != "bar"]
    name = block.name_position

    def cells(row: TextRow) -> list[str]:
        texts = {at: _text(row.text(at).strip()) for at in kept}
        caption = f" ({_text(row.caption)})" if row.caption else ""
        texts[name] = "&emsp;" * len(row.is_last) + texts[name] + caption
        return list(texts.values())

    is_list = not block.needs_heads and all(row.lines for row in block.rows)
    items = []
    for row in (row for row in block.rows if row.lines):
        others = [_text(row.text(at)) for at in kept if is_list and at != name]
        items.append(" ".join([f"- **{_text(row.text(name))}**", *others]).rstrip())
        items += (f"  - {_text(line)}" for line in row.lines)
    if is_list:
        return "\n".join(items)
    heads = [_text(block.columns[at].head.strip()) for at in kept]
    left = {place for place, at in enumerate(kept) if block.columns[at].kind != "number"}
    return "\n\n".join(filter(None, (_grid(heads, map(cells, block.rows), left), "\n".join(items))))


def _grid(heads: Sequence[str], rows: Iterable[Sequence[str]], left: Container[int]) -> str:
    """Cells are escaped already. `left` holds the columns that are not numbers."""
    rule = ["---" if position in left else "---:" for position in range(len(heads))]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heads, rule, *rows))
