"""The command `xtrace memory`: what holds the peak."""

from __future__ import annotations

import click

import xtrace
from xtrace.base.byte_sizes import parse_size
from xtrace.base.errors import XtraceError
from xtrace_cli.options import (
    TraceOptions,
    format_option,
    paths_argument,
    trace_options,
    warn,
    without_collector,
)
from xtrace_cli.table import print_table
from xtrace_cli.terminal import print_report


def _size(_: click.Context, __: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else parse_size(text)
    except XtraceError as error:
        raise click.BadParameter(str(error)) from error


@click.command()
@paths_argument
@click.option("--all", "show_all", is_flag=True, help="Show every module and buffer.")
@click.option("--depth", type=click.IntRange(min=1), metavar="N", help="Show N levels of modules.")
@click.option(
    "--capacity",
    callback=_size,
    metavar="16GiB",
    help="One device's memory, where the input does not tell.",
)
@click.option(
    "--space",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Another memory space than the main one, such as 1 for a TPU's vmem.",
)
@trace_options
@format_option
def memory(
    paths: tuple[str, ...],
    show_all: bool,
    depth: int | None,
    capacity: int | None,
    space: int,
    options: TraceOptions,
    output_format: str,
) -> None:
    """The peak of the largest program, by kind and by module.

    PATH can be a compiler dump, also of a program that failed to compile.
    """
    if options.filters:
        trace = options.load(paths)
        with without_collector():
            report = trace.memory_report(depth, not show_all, space, capacity)
    else:
        with options.loading() as arguments:
            report = xtrace.memory_report(paths, depth, not show_all, space, capacity, **arguments)
    if output_format == "csv":
        warn(report.findings, report.notes)
        print_table(report.modules, "csv")
    else:
        print_report(report, output_format)
