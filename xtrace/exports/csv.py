"""One CSV file per table, in which no name can run as a spreadsheet formula."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pyarrow.csv

from xtrace.base.tables import TABLES
from xtrace.exports.about import About
from xtrace.exports.table_parts import each_part
from xtrace.reports.printers.tabular import inert
from xtrace.trace import Trace


def write(trace: Trace, about: About, folder: Path) -> None:
    for name, table in TABLES.items():
        head = ",".join(column.name for column in table.columns)
        (folder / f"{name}.csv").write_bytes(f"{head}\n".encode())
    options = pyarrow.csv.WriteOptions(include_header=False)

    def append(name: str, rows: Any) -> None:
        with (folder / f"{name}.csv").open("ab") as file:
            pyarrow.csv.write_csv(rows, file, options)

    each_part(trace, append, inert)
