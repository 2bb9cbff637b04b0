"""The tables of the memory report: what is live by kind, by module and buffer by buffer."""

from __future__ import annotations

from xtrace.base.byte_sizes import size_text
from xtrace.base.wording import percent
from xtrace.reports.document import Hint, Paragraph, Section, TextColumn, TextRow, TextTable
from xtrace.reports.memory_moment import Moment
from xtrace.reports.memory_tree import main_kind

_SIZE = TextColumn("size", width=11)
_AMOUNT = (_SIZE, TextColumn("share", width=7), TextColumn("", "bar", width=10))
_BUFFER_COLUMNS = (
    _SIZE,
    TextColumn("shape", "name", kept_start=1),
    TextColumn("kind", "name"),
    TextColumn("module", "name", kept_start=0),
)
_LEAST_NAME_WIDTH, _MOST_SHARED_WIDTH = 24, 32


def moment_sections(moment: Moment) -> list[Section]:
    kinds = [
        TextRow([kind.label, *_amount(kind.bytes, kind.share)], subject=kind.kind)
        for kind in moment.main_kinds
    ]
    modules = []
    for row in moment.tree:
        node = row.node
        cells: list[str | float] = [row.label, *_amount(node.total, node.share), main_kind(node)]
        modules.append(TextRow(cells, row.is_last, subject=node.path))
    buffers = [
        TextRow([size_text(b.bytes), b.shape, b.first.kind, b.first.module], caption=b.detail)
        for b in moment.largest
    ]
    # One width for the names of both tables, so that their figures line up.
    width = max([_LEAST_NAME_WIDTH, *(2 * len(r.is_last) + len(r.label) + 1 for r in moment.tree)])
    width = min(width, _MOST_SHARED_WIDTH)
    name, mostly = TextColumn("module", "name", width, 0.45), TextColumn("mostly", "name")
    by_kind = TextTable(kinds, [name._replace(head="kind"), *_AMOUNT])
    by_module = TextTable(modules, [name, *_AMOUNT, mostly._replace(tone="aside")])
    largest = TextTable(buffers, _BUFFER_COLUMNS, needs_heads=False)
    return [
        Section("headline", "", [Paragraph(moment.headline, "strong")]),
        Section("kinds", "By kind", [by_kind]),
        Section("modules", "By module", [by_module, Hint(moment.left_out)]),
        Section("buffers", "Largest buffers", [largest, Hint(moment.other_buffers)]),
    ]


def _amount(size: float, share: float) -> tuple[str, str, float]:
    return size_text(size), percent(share, 1), share
