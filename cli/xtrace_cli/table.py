"""The command `xtrace table`, and the printing of any table."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

from xtrace.base.tables import TABLES
from xtrace.base.wording import printable
from xtrace_cli.options import (
    TraceOptions,
    format_option,
    is_brief,
    note,
    paths_argument,
    trace_options,
    warn_of,
)

if TYPE_CHECKING:
    from xtrace.base.rows import Rows

_WIDEST_CELL = 100


@click.command(epilog=f"NAME is one of: {', '.join(TABLES)}.")
@click.argument("name", type=click.Choice(list(TABLES)), metavar="NAME")
@paths_argument
@click.option("--columns", metavar="A,B", help="Only these columns, in this order.")
@click.option("--limit", type=click.IntRange(min=0), metavar="N", help="Only the first N rows.")
@trace_options
@format_option
def table(
    name: str,
    paths: tuple[str, ...],
    columns: str | None,
    limit: int | None,
    options: TraceOptions,
    output_format: str,
) -> None:
    """Print one table. Times are in microseconds."""
    known = [column.name for column in TABLES[name].columns]
    chosen = list(dict.fromkeys(map(str.strip, columns.split(",")))) if columns else known
    if unknown := [column for column in chosen if column not in known]:
        message = f"{name} has no column {unknown[0]!r}. It has: {', '.join(known)}."
        raise click.BadParameter(message, param_hint="--columns")
    trace = options.load(paths)
    rows = trace.rows(name).only(chosen)
    if name != "findings":
        warn_of(trace)
    if limit is not None and limit < len(rows):
        note(f"Showing {limit:,} of {len(rows):,} rows.")
        rows = rows.head(limit)
    print_table(rows, output_format)


def print_json(value: Any) -> None:
    layout: dict[str, Any] = {"separators": (",", ":")} if is_brief() else {"indent": 2}
    click.echo(json.dumps(value, allow_nan=False, **layout))


def print_table(rows: Rows, output_format: str) -> None:
    from xtrace.reports.printers import markdown, tabular

    if output_format == "csv":
        for chunk in tabular.csv_chunks(rows):
            click.echo(chunk, nl=False)
    elif output_format == "json":
        separator = "[\n"
        for part in rows.chunks():
            click.echo(separator + ",\n".join(map(json.dumps, part.records())), nl=False)
            separator = ",\n"
        click.echo("\n]" if len(rows) else "[]")
    elif output_format == "markdown":
        click.echo(markdown.table(rows))
    else:
        columns = []
        for column, values in zip(rows.columns, rows.lists().values(), strict=True):
            cells = [column.name, *(printable(tabular.cell(value)) for value in values)]
            # Longer cells stick out rather than lose text.
            width = min(max(map(len, cells)), _WIDEST_CELL)
            align = str.ljust if column.unit == "text" else str.rjust
            columns.append([align(cell, width) for cell in cells])
        click.echo("\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True)))
