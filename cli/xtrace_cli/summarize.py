"""The command `xtrace summarize`: where the step goes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from xtrace_cli.options import TraceOptions, format_option, paths_argument, trace_options, warn_of
from xtrace_cli.table import print_table
from xtrace_cli.terminal import print_report

if TYPE_CHECKING:
    from xtrace import Trace


@click.command()
@paths_argument
@click.option("--all", "show_all", is_flag=True, help="Show every module, and every note in full.")
@click.option("--depth", type=click.IntRange(min=1), metavar="N", help="Show N levels of modules.")
@trace_options
@format_option
def summarize(
    paths: tuple[str, ...],
    show_all: bool,
    depth: int | None,
    options: TraceOptions,
    output_format: str,
) -> None:
    """Where the step goes, what to fix first, and the findings."""
    print_summary(options.load(paths), output_format, depth, show_all)


def print_summary(
    trace: Trace, output_format: str, depth: int | None = None, show_all: bool = False
) -> None:
    summary = trace.summary(depth, fold=not show_all)
    if output_format == "csv":
        warn_of(trace)
        print_table(summary.modules, "csv")
    else:
        print_report(summary, output_format)
