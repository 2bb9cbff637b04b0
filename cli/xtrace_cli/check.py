"""The command `xtrace check`: whether a capture can be trusted."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

import xtrace
from xtrace_cli.options import PATH, TraceOptions, format_option, note, trace_options, warn
from xtrace_cli.table import print_table
from xtrace_cli.terminal import print_report

if TYPE_CHECKING:
    from xtrace.reports import Check


@click.command()
@click.argument("paths", nargs=-1, type=PATH, metavar="PATH...")
@click.option(
    "--log",
    "logs",
    multiple=True,
    type=PATH,
    metavar="FILE",
    help="Explain a missing capture from the run's log; - is standard input. Needs no PATH.",
)
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
@click.option("--cross-check", is_flag=True, help="Compare each op's time with XProf's.")
@trace_options
@format_option
def check(
    paths: tuple[str, ...],
    logs: tuple[str, ...],
    strict: bool,
    cross_check: bool,
    options: TraceOptions,
    output_format: str,
) -> None:
    """Is every core here, and can the capture be trusted?"""
    if not paths and not logs:
        raise click.UsageError("Give a PATH, or a log with --log.")

    if options.filters:
        note("check always looks at the whole capture, so the filters are ignored.")
    with options.loading() as arguments:
        report = xtrace.check(paths or None, logs, cross_check=cross_check, **arguments)
    if report.error and report.findings:
        note(report.error.message, "xtrace")
    _print(report, output_format)
    if report.error and not report.findings:
        raise report.error
    if report.fails(strict):
        raise SystemExit(1)


def _print(report: Check, output_format: str) -> None:
    if output_format == "csv":
        print_table(report.table, "csv")
        warn([], report.notes)
    else:
        print_report(report, output_format)
