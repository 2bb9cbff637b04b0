"""The command `xtrace advise`: what to fix first."""

from __future__ import annotations

import click

from xtrace_cli.options import TraceOptions, format_option, paths_argument, trace_options, warn
from xtrace_cli.table import print_table
from xtrace_cli.terminal import print_report


@click.command()
@paths_argument
@trace_options
@format_option
def advise(paths: tuple[str, ...], options: TraceOptions, output_format: str) -> None:
    """What to fix first, with the evidence and what it would save.

    PATH can be a compiler dump, for the advice that needs no times.
    """
    report = options.load(paths).advice_report()
    if output_format == "csv":
        warn(report.findings, report.notes)
        print_table(report.table, "csv")
    else:
        print_report(report, output_format)
