"""`xtrace whatif`."""

from __future__ import annotations

import click

from xtrace_cli.options import TraceOptions, format_option, paths_argument, trace_options, warn
from xtrace_cli.table import print_table
from xtrace_cli.terminal import print_report


def _factors(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    factors = {}
    for text in texts:
        pattern, _sign, factor = text.rpartition("=")
        try:
            factors[pattern] = float(factor.removesuffix("x"))
        except ValueError:
            pattern = ""
        if not pattern:
            raise click.BadParameter(f"{text!r} is not REGEX=FACTOR, such as attn=2.")
    return factors


@click.command()
@paths_argument
@click.option(
    "--faster",
    multiple=True,
    metavar="REGEX=FACTOR",
    callback=_factors,
    help="Make these modules or ops so many times as fast. Repeatable.",
)
@click.option(
    "--without",
    multiple=True,
    metavar="CAUSE",
    help="straggler, communication, pauses, host, or a span of the host. Repeatable.",
)
@trace_options
@format_option
def whatif(
    paths: tuple[str, ...],
    faster: dict[str, float],
    without: tuple[str, ...],
    options: TraceOptions,
    output_format: str,
) -> None:
    """The step, replayed with a part made faster or taken away."""
    report = options.load(paths).what_if(faster, without)
    if output_format == "csv":
        warn(report.findings, report.notes)
        print_table(report.table, "csv")
    else:
        print_report(report, output_format)
