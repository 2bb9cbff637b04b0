"""The command `xtrace op`: one op in depth."""

from __future__ import annotations

from dataclasses import replace

import click

import xtrace
from xtrace_cli.options import TraceOptions, format_option, paths_argument, trace_options, warn
from xtrace_cli.table import print_table
from xtrace_cli.terminal import print_report


@click.command()
@click.argument("name")
@paths_argument
@click.option("--all", "show_all", is_flag=True, help="Show every member, line and frame.")
@trace_options
@format_option
def op(
    name: str, paths: tuple[str, ...], show_all: bool, options: TraceOptions, output_format: str
) -> None:
    """One op in depth: its time, members, neighbours, HLO and Python stack.

    NAME is an instruction's name, such as fusion.635. --program chooses among its namesakes.
    """
    trace = options.load(paths)
    report = trace.op(name)
    warn([finding for finding in xtrace.check(trace).findings if finding.severity == "error"], [])
    if output_format == "csv":
        warn([], report.notes)
        print_table(report.table, "csv")
    else:
        print_report(replace(report, show_all=show_all), output_format)
