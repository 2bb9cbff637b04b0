"""Rewrites the parts of the docs that come from the code: `python docs/generate.py`."""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

from xtrace.tables import DIFF, TABLES

ROOT = Path(__file__).parents[1]
_INTRODUCTION = """# Tables

Each table is a method of `Trace` that returns a new DataFrame, and a `NAME` for `xtrace table`.
`diff` is the result of `xtrace.diff`. Times are summed over the selected cores unless a column
says otherwise. Shares run from 0 to 1. What is unknown is NaN or missing, never zero. A table
that rescans reads the captures again, and raises `XtraceError` if they have changed.

This page is generated from `xtrace/tables.py` by `python docs/generate.py`.
"""


def tables_page() -> str:
    parts = [_INTRODUCTION]
    for name, table in {**TABLES, "diff": DIFF}.items():
        rows = "".join(f"| `{c.name}` | {c.unit} | {c.meaning} |\n" for c in table.columns)
        about = f"One row per {table.row}.{' Rescans.' * table.rescans}"
        parts.append(f"## {name}\n\n{about}\n\n| Column | Unit | Meaning |\n|---|---|---|\n{rows}")
    return "\n".join(parts)


def readme() -> str:
    """With the current output of the command that it shows."""
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    shown = re.search(r"```console\n\$ xtrace (.*)\n((?s:.*?))```", text)
    assert shown
    command = [sys.executable, "-X", "utf8", "-m", "xtrace_cli", *shown[1].split()]
    environment = {"COLUMNS": "80", "NO_COLOR": "1"}
    output = subprocess.check_output(command, cwd=ROOT, env=environment, encoding="utf-8")
    return text[: shown.start(2)] + output + text[shown.end(2) :]


PAGES = {"docs/tables.md": tables_page, "README.md": readme}

if __name__ == "__main__":
    for path, write in PAGES.items():
        (ROOT / path).write_text(write(), encoding="utf-8")
