"""`xtrace diff`."""

from __future__ import annotations

import dataclasses
import math

import click

from xtrace.errors import XtraceError
from xtrace_cli.options import TraceOptions, format_option, note, trace_options, warn_of


def _percentage(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        value = float(text.strip().removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise click.BadParameter(f"{text!r} is not a percentage such as 5%.")
    return value / 100


@click.command()
@click.argument("old")
@click.argument("new")
@click.option(
    "--fail-over",
    callback=_percentage,
    metavar="5%",
    help="Exit 1 if the step time grew by more than this, and by more than the noise.",
)
@click.option("--all", "show_all", is_flag=True, help="Show every module, changed or not.")
@click.option("--old-run", metavar="NAME", help="Which run of OLD, to compare two of one logdir.")
@trace_options
@format_option
def diff(
    old: str,
    new: str,
    fail_over: float | None,
    show_all: bool,
    old_run: str | None,
    options: TraceOptions,
    output_format: str,
) -> None:
    """What changed between two runs, by module and phase."""
    before = dataclasses.replace(options, run=old_run or options.run).load([old])
    after = options.load([new])

    from xtrace_cli import diff_output
    from xtrace_cli.table import print_table

    comparison = diff_output.compare(before, after, show_all)
    if output_format == "text":
        diff_output.print_text(comparison)
    elif output_format == "markdown":
        click.echo(diff_output.markdown(comparison))
    else:
        warn_of(before, "old: ")
        warn_of(after, "new: ")
        print_table(comparison.table, output_format)
    if fail_over is None:
        return
    step = comparison.step
    if math.isnan(step.relative):
        raise XtraceError(
            f"{old if math.isnan(step.old) else new}: there is no step time for --fail-over to "
            "compare, because no complete step is followed by another. Capture at least three steps."
        )
    if options.module or options.phase or options.program:
        note("--fail-over gates on the whole step, whatever ops the filters select.")
    if excess := step.growth_past(fail_over):
        average, growth = excess
        note(f"The {average} step grew by {growth:.1%}, more than {100 * fail_over:g}%.", "failed")
        raise SystemExit(1)
