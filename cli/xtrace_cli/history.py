"""`xtrace history`."""

from __future__ import annotations

import gc

import click

import xtrace
from xtrace.exports.destination import Destination
from xtrace_cli.options import (
    PATH,
    TraceOptions,
    format_option,
    note,
    paths_argument,
    trace_options,
    warn,
)
from xtrace_cli.table import print_table
from xtrace_cli.terminal import print_report


@click.command()
@paths_argument
@click.option(
    "--plot", type=PATH, metavar="OUT.html", help="Also write a plot, as an offline page."
)
@click.option("-f", "--force", is_flag=True, help="Replace the plot, but never a capture.")
@trace_options
@format_option
def history(
    paths: tuple[str, ...], plot: str | None, force: bool, options: TraceOptions, output_format: str
) -> None:
    """The step, MFU and peak of each run or baseline, and where they moved.

    The rows are in the order given. A logdir gives all its runs, the oldest first.
    """
    destination = Destination(plot, is_folder=False, force=force) if plot else None
    if destination:
        destination.check()
    with options.loading() as arguments:
        gc.enable()  # unlike in other commands, each trace becomes garbage
        report = xtrace.history(paths, options.filters.arguments(), **arguments)
    if destination:
        destination.spare(paths)
        with destination.staged(dict) as path:
            xtrace.plots.history(report).write_html(path, config={"displaylogo": False})
        note(str(destination.given), "plot")
    if output_format in ("text", "markdown"):
        print_report(report, output_format)
    else:
        warn([], report.notes)
        print_table(report.table, output_format)
