"""The command `xtrace query`: SQL over the tables."""

from __future__ import annotations

import click

from xtrace.base.tables import TABLES
from xtrace_cli.options import TraceOptions, format_option, paths_argument, trace_options, warn_of
from xtrace_cli.table import print_table


@click.command(epilog=f"The tables are: {', '.join(TABLES)}.")
@click.argument("sql")
@paths_argument
@trace_options
@format_option
def query(sql: str, paths: tuple[str, ...], options: TraceOptions, output_format: str) -> None:
    """Run SQL over the tables, in DuckDB's dialect. Times are in microseconds.

    \b
    xtrace query 'describe events' logs/
    xtrace query 'select step, sum(self_us) from events group by step order by step' logs/
    """
    trace = options.load(paths)
    rows = trace.query_rows(sql)
    warn_of(trace)
    print_table(rows, output_format)
