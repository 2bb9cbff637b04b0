"""Tables as JSON records, CSV and Markdown, in which names from a capture stay text."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from xtrace.wording import printable

_FORMULA = re.compile(r"\s*[=+@-]")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$!#@]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)|(?<=www)\.")
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_CHUNK_ROWS = 100_000


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Plain Python values, with None for what is missing."""
    columns = [
        table[name].astype(object).where(table[name].notna(), None).tolist() for name in table
    ]
    names = list(map(str, table.columns))
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def chunks(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """At least one, even of an empty table."""
    return (table.iloc[at : at + _CHUNK_ROWS] for at in range(0, len(table) or 1, _CHUNK_ROWS))


def csv_chunks(table: pd.DataFrame) -> Iterator[str]:
    """A leading quote keeps a spreadsheet from running a name as a formula."""
    texts = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    for position, chunk in enumerate(chunks(table)):
        safe = chunk.assign(**{str(n): chunk[n].map(inert, na_action="ignore") for n in texts})
        yield safe.to_csv(index=False, header=position == 0, lineterminator="\n")


def inert(text: str) -> str:
    return "'" * bool(_FORMULA.match(text)) + printable(text)


def markdown_text(text: str) -> str:
    return _MARKUP.sub(lambda found: _ENTITIES.get(found[0], f"\\{found[0]}"), printable(text))


def markdown_table(
    head: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[bool]
) -> str:
    """Cells are escaped already. `right` says which columns are numbers."""
    rule = ["---:" if is_number else "---" for is_number in right]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *rows))


def cell(value: Any) -> str:
    """A value for people to read."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) < 1e9 else f"{value:.4g}"
    return str(value)


def to_markdown(table: pd.DataFrame) -> str:
    right = [pd.api.types.is_numeric_dtype(table[name]) for name in table]
    rows = ([markdown_text(cell(value)) for value in row.values()] for row in records(table))
    return markdown_table(list(map(str, table.columns)), rows, right)
