"""SQL over the public tables, run by DuckDB. A table is computed only when the query scans it."""

from __future__ import annotations

import re
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from xtrace.analysis.events import IN_PARTS
from xtrace.base.arrays import MISSING
from xtrace.base.arrow import batch_of, schema_of
from xtrace.base.errors import XtraceError
from xtrace.base.pulling import Pulled
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES, Column
from xtrace.store.backends.model import Timeline
from xtrace.store.merge.each_core import each_core
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View

# No extension is fetched, no file or URL is opened, and no query can change that.
_SEALED = (
    "autoinstall_known_extensions = false",
    "autoload_known_extensions = false",
    "python_enable_replacements = false",
    "enable_progress_bar = false",
    "enable_external_access = false",
    "lock_configuration = true",
)
_INTEGER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER")
_NUMBER = re.compile(r"FLOAT|DOUBLE|DECIMAL\([\d, ]*\)")
_SQL_TYPES = {"integer": "BIGINT", "number": "DOUBLE", "flag": "BOOLEAN", "text": "VARCHAR"}


def query(sql: str, view: View, table: Callable[[str], Rows]) -> Rows:
    """`table` computes one of `TABLES` by its name."""
    if not isinstance(sql, str):
        raise XtraceError(f"A query is a string of SQL, not {repr(sql)[:80]}.")
    # Without a folder of its own, DuckDB would spill a large sort into the current one.
    with (
        closing(_TableSource(view, table)) as source,
        tempfile.TemporaryDirectory(prefix="xtrace-") as spill,
        duckdb.connect(config={"temp_directory": spill}) as database,
    ):
        for name in TABLES:
            database.register(name, _Stream(source, name))
        for setting in _SEALED:
            database.execute(f"SET {setting}")
        try:
            result = database.sql(sql.encode(errors="replace").decode())
            if result is None:
                raise XtraceError(f"The query selects nothing. {_what_exists(sql)}")
            return _rows(result)
        except duckdb.Error as error:
            raise source.failure or XtraceError(_explained(error, sql)) from None
        except RuntimeError as error:  # as which DuckDB reports Ctrl-C and other signals
            raise error.__cause__ or error from None


class _TableSource:
    """DuckDB reads from several threads, and keeps only the text of an error."""

    def __init__(self, view: View, table: Callable[[str], Rows]) -> None:
        self._view, self._table = view, table
        self._computed: dict[str, Rows] = {}
        self._scans: list[Pulled[Any]] = []
        self._lock = threading.Lock()
        self.failure: BaseException | None = None

    def batches(self, name: str) -> Iterator[Any]:
        try:
            if name in IN_PARTS:
                self._scans.append(scan := Pulled(partial(self._scan, name)))
                yield from scan
            else:
                yield from map(batch_of, self._whole(name).chunks())
        except GeneratorExit:
            raise
        except BaseException as error:
            self.failure = error
            raise

    def close(self) -> None:
        """A query with a limit leaves its scans unfinished."""
        for scan in self._scans:
            scan.close()

    def _whole(self, name: str) -> Rows:
        with self._lock:
            if name not in self._computed:
                self._computed[name] = self._table(name)
            return self._computed[name]

    def _scan(self, name: str, hand_over: Callable[[Any], None]) -> None:
        def use(core: Core, timeline: Timeline) -> None:
            for part in filter(len, IN_PARTS[name](self._view, core, timeline)):
                hand_over(batch_of(part))

        each_core(self._view, use)


class _Stream:
    """Arrow's protocol for a table that can be scanned any number of times."""

    def __init__(self, source: _TableSource, name: str) -> None:
        self._source, self._name = source, name
        self._schema = schema_of(TABLES[name].columns, interned=True)

    def __arrow_c_schema__(self) -> Any:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        batches = self._source.batches(self._name)
        return pa.RecordBatchReader.from_batches(self._schema, batches).__arrow_c_stream__()


def _rows(result: Any) -> Rows:
    """With the few types that tables have. A list or a struct becomes its text."""
    units = [_unit(str(kind)) for kind in result.types]
    casts = (f"CAST(#{at} AS {_SQL_TYPES[unit]}) AS c{at}" for at, unit in enumerate(units, 1))
    fetched = result.project(", ".join(casts)).fetchnumpy().values()
    columns, values = [], {}
    for name, unit, own in zip(result.columns, units, fetched, strict=True):
        while name in values:  # as after a join
            name += "_"
        column, values[name] = _column(name, unit, own)
        columns.append(column)
    return Rows(columns, values)


def _unit(kind: str) -> str:
    if _INTEGER.fullmatch(kind):
        return "integer"
    return "number" if _NUMBER.fullmatch(kind) else "flag" if kind == "BOOLEAN" else "text"


def _column(name: str, unit: str, fetched: Any) -> tuple[Column, Any]:
    is_null, values = np.ma.getmaskarray(fetched), np.ma.getdata(fetched)
    if unit == "integer":
        return Column(name, unit, "", bool(is_null.any())), np.where(is_null, MISSING, values)
    if unit == "number":  # a division by zero is infinite, which JSON cannot hold
        return Column(name, unit, ""), np.where(is_null | np.isinf(values), np.nan, values)
    if unit == "flag" and not is_null.any():
        return Column(name, unit, ""), values
    objects = values.astype(object)
    objects[is_null] = None
    return Column(name, "text", ""), objects


def _explained(error: duckdb.Error, sql: str) -> str:
    if isinstance(error, duckdb.PermissionException):
        return f"A query reads the trace's tables, and no file or URL. {_what_exists('')}"
    # Its further lines guess among DuckDB's own tables, or point into the query.
    cause = str(error).partition("\n")[0].rstrip(".!")
    return f"The query failed: {cause}. {_what_exists(sql, isinstance(error, duckdb.CatalogException))}"


def _what_exists(sql: str, with_tables: bool = False) -> str:
    """The columns of the tables that the query seems to name, or else the tables."""
    words = set(re.findall(r"\w+", sql.lower()))
    sentences = [
        f"The columns of {name} are {', '.join(column.name for column in table.columns)}."
        for name, table in TABLES.items()
        if name in words and not with_tables
    ]
    return " ".join(sentences) or f"The tables are {', '.join(TABLES)}."
