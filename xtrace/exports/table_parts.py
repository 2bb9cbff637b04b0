"""Every table, as small Arrow tables. Those with a row per event come a core at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES, Column
from xtrace.exports.cores import each_core, view_of_core
from xtrace.store.backends.model import Timeline
from xtrace.store.merge.model import Core
from xtrace.trace import Trace, view_of

_PER_CORE = ("events", "tracks")
_PART_ROWS = 1 << 17
_TYPES = {"text": pa.string(), "integer": pa.int64(), "flag": pa.bool_()}


def schema_of(name: str) -> Any:
    """From the declaration, so that an empty table has the types of a full one."""
    return pa.schema(
        pa.field(
            column.name,
            _TYPES.get(column.unit, pa.float64()),
            metadata={"unit": column.unit, "meaning": column.meaning},
        )
        for column in TABLES[name].columns
    )


def each_part(trace: Trace, use: Callable[[str, Any], None], spell: Callable[[str], str]) -> None:
    """Call `use` with a table's name and its next rows, whose text has been through `spell`."""

    def use_table(source: Trace, name: str) -> None:
        table, schema = source.rows(name), schema_of(name)
        columns = [_column(table, column, spell) for column in table.columns]
        for at in range(0, len(table), _PART_ROWS):
            parts = [column.slice(at, _PART_ROWS) for column in columns]
            use(name, pa.table(parts, names=schema.names).cast(schema))

    def use_core(core: Core, timeline: Timeline) -> None:
        part = Trace(view_of_core(view_of(trace), core, timeline))
        for name in _PER_CORE:
            use_table(part, name)

    for name in TABLES:
        if name not in _PER_CORE:
            use_table(trace, name)
    each_core(view_of(trace), use_core)


def _column(table: Rows, column: Column, spell: Callable[[str], str]) -> Any:
    if column.unit != "text":
        values = table[column.name]
        return pa.array(values, mask=table.is_unknown(column))
    texts = table.texts(column.name)
    spelled = pa.array([text and spell(text) for text in texts.values], pa.string())
    return pa.DictionaryArray.from_arrays(pa.array(texts.codes), spelled)
