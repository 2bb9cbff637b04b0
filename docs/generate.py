"""Rewrites the parts of the docs that come from the code: `python docs/generate.py`."""

from __future__ import annotations

import inspect
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import click

from xtrace.base.tables import CHANGES, DIFF, HISTORY, TABLES, Column
from xtrace.base.tables.columns import COMMON
from xtrace_cli.main import main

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
_COMMANDS = """# Commands

`PATH` is any [input](inputs.md), such as a capture file, a logdir, an archive, a URL or a compiler dump.
[Filters, JSON and Python](usage.md) has the details that the commands share. This page is generated from
`xtrace --help` by `python docs/generate.py`.

## Shared options"""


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


def _options(command: click.Command) -> dict[str, str]:
    """Their meanings by their spellings, without click's ranges such as `[x>=1]`."""
    options = (each for each in command.params if isinstance(each, click.Option))
    records = filter(None, (option.get_help_record(click.Context(command)) for option in options))
    return {spelling: re.sub(r"  \[\S*=\S*\]", "", meaning) for spelling, meaning in records}


def _listed(options: dict[str, str]) -> str:
    rows = ([f"`{spelling}`".replace("|", "\\|"), meaning] for spelling, meaning in options.items())
    return "| Option | Meaning |\n|---|---|\n" + "\n".join(f"| {a} | {b} |" for a, b in rows)


def _names(spellings: Iterable[str]) -> str:
    return ", ".join(sorted(f"`{spelling.split()[0]}`" for spelling in spellings))


def commands_page() -> str:
    shared = _options(main.commands["advise"])  # which has none of its own
    parts = [_COMMANDS, _listed(shared)]
    for name, command in main.commands.items():
        usage = " ".join(command.collect_usage_pieces(click.Context(command)))
        parts += [f"## {name}", f"`xtrace {name} {usage}`"]
        for paragraph in inspect.cleandoc(command.help).strip().split("\n\n"):
            is_verbatim = paragraph.startswith("\b")
            parts.append(f"```text{paragraph[1:]}\n```" if is_verbatim else paragraph)
        options = _options(command)
        taken, lacking = shared.keys() & options.keys(), shared.keys() - options.keys()
        if 0 < len(taken) < len(lacking):
            parts.append(f"Of the shared options it takes only {_names(taken)}.")
        elif taken and lacking:
            parts.append(f"It does not take {_names(lacking)}.")
        if own := {spelling: text for spelling, text in options.items() if spelling not in shared}:
            parts.append(_listed(own))
    return "\n\n".join(parts) + "\n"


def readme() -> str:
    """With the current output of the command that it shows."""
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    shown = re.search(r"```console\n\$ xtrace (.*)\n((?s:.*?))```", text)
    assert shown
    command = [sys.executable, "-X", "utf8", "-m", "xtrace_cli", *shown[1].split()]
    environment = {"COLUMNS": "80", "NO_COLOR": "1", "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    output = subprocess.check_output(command, cwd=ROOT, env=environment, encoding="utf-8")
    return text[: shown.start(2)] + output + text[shown.end(2) :]


PAGES = {"docs/commands.md": commands_page, "docs/tables.md": tables_page, "README.md": readme}

if __name__ == "__main__":
    for path, write in PAGES.items():
        (ROOT / path).write_text(write(), encoding="utf-8")
