"""A public table as numpy columns. It becomes a DataFrame only when someone asks for one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from xtrace.base.arrays import MISSING, PS_PER_US, Array, Flags, ints
from xtrace.base.interned import Interned
from xtrace.base.tables import Column, Table

if TYPE_CHECKING:
    import pandas as pd

_CHUNK_ROWS = 100_000


class Rows:
    """Columns in the order, and with the types and units, that `xtrace.TABLES` declares."""

    def __init__(self, columns: Sequence[Column], values: Mapping[str, Any]) -> None:
        self.columns = tuple(columns)
        self._values = values

    @classmethod
    def of_columns(cls, table: Table, given: Mapping[str, Any]) -> Rows:
        """`given` has times in picoseconds, under their names without `_us`. It may be empty.

        Text that is `Interned` becomes a categorical. An integer that is NaN becomes missing.
        """
        columns, values = [], {}
        for column in table.columns:
            own = given[column.name.removesuffix("_us")] if given else []
            if column.unit == "integer" and _has_nan(own):
                column = column._replace(optional=True)
                own = np.where(np.isnan(own), MISSING, own)
            columns.append(column)
            values[column.name] = _stored(column, own)
        return cls(columns, values)

    @classmethod
    def as_declared(cls, table: Table, given: Mapping[str, Any]) -> Rows:
        """`given` has each column under its own name, and so times in microseconds."""
        return cls(table.columns, {c.name: _stored(c, given[c.name], 1) for c in table.columns})

    @classmethod
    def of_records(cls, table: Table, records: Iterable[Mapping[str, Any]]) -> Rows:
        listed = list(records)
        keys = listed[0] if listed else ()
        return cls.of_columns(table, {key: [record[key] for record in listed] for key in keys})

    def __len__(self) -> int:
        return len(self._values[self.columns[0].name])

    def __getitem__(self, name: str) -> Array:
        values = self._values[name]
        if isinstance(values, Interned):
            return np.array(values.values, object)[values.codes]
        array: Array = values
        return array

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def texts(self, name: str) -> Interned[Any]:
        """A column of text, with each distinct value once."""
        values = self._values[name]
        return values if isinstance(values, Interned) else Interned.of(values.tolist())

    def is_unknown(self, column: Column) -> Flags:
        """For a column of numbers."""
        values = self[column.name]
        unknown: Flags = values == MISSING if column.optional else np.isnan(values)
        return unknown

    def take(self, rows: Array) -> Rows:
        """The rows with these numbers, or those that these flags mark."""
        taken = {
            name: values.take(rows) if isinstance(values, Interned) else values[rows]
            for name, values in self._values.items()
        }
        return Rows(self.columns, taken)

    def head(self, most: int) -> Rows:
        return self.take(np.arange(min(most, len(self))))

    def only(self, names: Sequence[str]) -> Rows:
        declared = {column.name: column for column in self.columns}
        return Rows([declared[name] for name in names], {n: self._values[n] for n in names})

    def with_column(self, column: Column, values: Array) -> Rows:
        """`values` are in the column's own unit."""
        return Rows([*self.columns, column], {**self._values, column.name: values})

    def chunks(self) -> Iterator[Rows]:
        for at in range(0, len(self), _CHUNK_ROWS):
            yield self.take(np.arange(at, min(at + _CHUNK_ROWS, len(self))))

    def lists(self) -> dict[str, list[Any]]:
        """Each column as plain Python values, with None for what is unknown."""
        return {column.name: self._plain(column) for column in self.columns}

    def _plain(self, column: Column) -> list[Any]:
        values = self[column.name].astype(object)
        if column.unit != "text":
            values[self.is_unknown(column)] = None
        listed: list[Any] = values.tolist()
        return listed

    def records(self) -> list[dict[str, Any]]:
        """The table as a dict of plain values for each row."""
        lists = self.lists()
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]

    def to_pandas(self) -> pd.DataFrame:
        import pandas as pd

        series = {c.name: _series(c, self._values[c.name]) for c in self.columns}
        return pd.DataFrame(series, copy=False)


def _has_nan(values: Any) -> bool:
    numbers = np.asarray(values)
    return numbers.dtype.kind == "f" and bool(np.isnan(numbers).any())


def _stored(column: Column, values: Any, per_us: float = PS_PER_US) -> Any:
    if column.unit == "text":
        return values if isinstance(values, Interned) else np.array(values, object)
    if column.unit == "flag":
        return np.asarray(values, bool)
    if column.unit == "integer":
        if column.optional and not isinstance(values, np.ndarray):
            return ints(MISSING if value is None else value for value in values)
        return np.asarray(values, np.int64)
    numbers = np.asarray(values, np.float64)
    return numbers / per_us if column.unit == "us" else numbers


def _series(column: Column, values: Any) -> Any:
    """A copy, so that changing the DataFrame changes nothing else."""
    import pandas as pd

    if isinstance(values, Interned):
        codes, names = pd.factorize(np.array(values.values, object), sort=True)
        return pd.Categorical.from_codes(codes.astype(np.int32)[values.codes], pd.Index(names))
    if column.unit == "text":
        has_text = any(value is not None for value in values)
        return pd.Series(values.tolist(), dtype=None if has_text else object)
    if column.optional:
        return pd.arrays.IntegerArray(values.copy(), values == MISSING)
    return values.copy()
