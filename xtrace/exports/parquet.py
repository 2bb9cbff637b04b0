"""One Parquet file per table. Each carries the findings and notes in its metadata."""

from __future__ import annotations

import json
from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet

from xtrace.base.arrow import schema_of
from xtrace.base.tables import TABLES
from xtrace.exports.about import About
from xtrace.exports.table_parts import each_part
from xtrace.trace import Trace


def write(trace: Trace, about: About, folder: Path) -> None:
    with ExitStack() as stack:
        writers = {}
        for name, table in TABLES.items():
            schema = schema_of(table.columns).with_metadata({"xtrace": json.dumps(about.record())})
            file = stack.enter_context((folder / f"{name}.parquet").open("wb"))
            writers[name] = stack.enter_context(pyarrow.parquet.ParquetWriter(file, schema))
        each_part(trace, lambda name, rows: writers[name].write_table(rows))
