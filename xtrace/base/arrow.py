"""Tables in Arrow's format. Arrays are made from buffers, because `pyarrow.array` loads pandas."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from xtrace.base.arrays import Array, Flags
from xtrace.base.rows import Rows
from xtrace.base.tables import Column

_INTERNED = pa.dictionary(pa.int32(), pa.string())
_TYPES = {"integer": pa.int64(), "flag": pa.bool_()}


def schema_of(columns: Iterable[Column], interned: bool = False) -> Any:
    """From the declaration, so that an empty table has the types of a full one."""
    types = {**_TYPES, "text": _INTERNED if interned else pa.string()}
    return pa.schema(
        pa.field(
            column.name,
            types.get(column.unit, pa.float64()),
            metadata={"unit": column.unit, "meaning": column.meaning},
        )
        for column in columns
    )


def batch_of(rows: Rows, spell: Callable[[str], str] = str) -> Any:
    """Its text is interned, and has been through `spell`. What is unknown is null."""
    arrays = [_array(rows, column, spell) for column in rows.columns]
    return pa.RecordBatch.from_arrays(arrays, schema=schema_of(rows.columns, interned=True))


def _array(rows: Rows, column: Column, spell: Callable[[str], str]) -> Any:
    if column.unit == "text":
        texts = rows.texts(column.name)
        is_null = texts.equals(None) if None in texts.values else None
        codes = _of_buffers(
            pa.int32(), len(rows), is_null, texts.codes.astype(np.int32, copy=False)
        )
        spelled = _strings([spell(text) if text else "" for text in texts.values])
        return pa.DictionaryArray.from_arrays(codes, spelled, safe=False)
    values = rows[column.name]
    if column.unit == "flag":
        return _of_buffers(pa.bool_(), len(rows), None, np.packbits(values, bitorder="little"))
    is_null = rows.is_unknown(column)
    return _of_buffers(_TYPES.get(column.unit, pa.float64()), len(rows), is_null, values)


def _strings(texts: Sequence[str]) -> Any:
    """A file name that is not UTF-8 reaches a table with surrogates, which Arrow refuses."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    data = np.frombuffer(b"".join(encoded), np.uint8)
    return _of_buffers(pa.string(), len(texts), None, offsets, data)


def _of_buffers(kind: Any, size: int, is_null: Flags | None, *data: Array) -> Any:
    validity = None
    if is_null is not None and is_null.any():
        validity = pa.py_buffer(np.packbits(~is_null, bitorder="little"))
    buffers = [pa.py_buffer(np.ascontiguousarray(part)) for part in data]
    return pa.Array.from_buffers(kind, size, [validity, *buffers])
