"""Rewrites the parts of the docs that come from the code: `python docs/generate.py`."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from xtrace.base.tables import CHANGES, DIFF, HISTORY, TABLES, Column
from xtrace.base.tables.columns import COMMON

ROOT = Path(__file__).parents[1]
_INTRODUCTION = """# Tables

Each table is a method of `Trace` that returns a new DataFrame, and a `NAME` for `xtrace table`,
except that `diff` and `changes` come from `xtrace.diff` and `xtrace.changes`. Times are in microseconds,
and are summed over the selected cores unless it says otherwise. Shares run from 0 to 1. An unknown
value is NaN or missing, never zero. A table that rescans reads the captures again, and raises
`XtraceError` if they have changed.

`xtrace.TABLES` gives the columns in their order, with their units. This page is generated from
`xtrace/base/tables/` by `python docs/generate.py`.
"""


def _described(columns: Iterable[Column]) -> str:
    rows = "".join(f"| `{column.name}` | {column.meaning} |\n" for column in columns)
    return f"| Column | Meaning |\n|---|---|\n{rows}"


def tables_page() -> str:
    parts = [_INTRODUCTION, f"## Common columns\n\n{_described(COMMON)}"]
    for name, table in {**TABLES, "diff": DIFF, "changes": CHANGES, "history": HISTORY}.items():
        about = f"One row per {table.row}.{' It rescans.' * table.rescans}"
        if common := [f"`{column.name}`" for column in table.columns if column in COMMON]:
            about += f"\n\n[Common columns](#common-columns): {', '.join(common)}."
        own = (column for column in table.columns if column not in COMMON)
        parts.append(f"## {name}\n\n{about}\n\n{_described(own)}")
    return "\n".join(parts)


def readme() -> str:
    """With the current output of the command that it shows."""
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    shown = re.search(r"```console\n\$ xtrace (.*)\n((?s:.*?))```", text)
    assert shown
    command = [sys.executable, "-X", "utf8", "-m", "xtrace_cli", *shown[1].split()]
    environment = {"COLUMNS": "80", "NO_COLOR": "1", "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    output = subprocess.check_output(command, cwd=ROOT, env=environment, encoding="utf-8")
    return text[: shown.start(2)] + output + text[shown.end(2) :]


PAGES = {"docs/tables.md": tables_page, "README.md": readme}

if __name__ == "__main__":
    for path, write in PAGES.items():
        (ROOT / path).write_text(write(), encoding="utf-8")
