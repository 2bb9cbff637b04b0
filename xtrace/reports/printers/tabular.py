"""Tables as CSV and as cells for people, in which names from a capture stay text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

from xtrace.base.rows import Rows
from xtrace.base.wording import printable

_FORMULA = re.compile(r"\s*[=+@-]")


def csv_chunks(table: Rows) -> Iterator[str]:
    yield _csv_lines([table.names])
    for chunk in table.chunks():
        columns = chunk.lists()
        for name in (column.name for column in table.columns if column.unit == "text"):
            safe = {text: text and inert(text) for text in set(columns[name])}
            columns[name] = list(map(safe.__getitem__, columns[name]))
        yield _csv_lines(zip(*columns.values(), strict=True))


def _csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def inert(text: str) -> str:
    """A leading quote keeps a spreadsheet from running a name as a formula."""
    return f"'{printable(text)}" if _FORMULA.match(text) else printable(text)


def cell(value: Any) -> str:
    """A value of `Rows.lists` for people to read."""
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) < 1e9 else f"{value:.4g}"
    return "" if value is None else str(value)
