"""`xtrace diff`."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING

import click

import xtrace
from xtrace_cli.options import PATH, TraceOptions, format_option, note, trace_options, warn
from xtrace_cli.table import print_json, print_table
from xtrace_cli.terminal import print_report

if TYPE_CHECKING:
    from xtrace.reports import Comparison, ProgramChanges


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
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@click.option(
    "--fail-over",
    callback=_percentage,
    metavar="5%",
    help="Exit 1 if the step time grew by more than this, and by more than the noise.",
)
@click.option("--all", "show_all", is_flag=True, help="Show every module, changed or not.")
@click.option("--old-run", metavar="NAME", help="Which run of OLD, to compare two of one logdir.")
@click.option(
    "--report", is_flag=True, help="With --format json: the whole report, not only the modules."
)
@click.option(
    "--changes", is_flag=True, help="Only the table of what differs between the programs."
)
@trace_options
@format_option
def diff(
    old: str,
    new: str,
    fail_over: float | None,
    show_all: bool,
    old_run: str | None,
    report: bool,
    changes: bool,
    options: TraceOptions,
    output_format: str,
) -> None:
    """What changed between two runs, by module and phase, and what changed in their programs.

    OLD and NEW may also both be compiler dumps.
    """
    if changes and (report or fail_over is not None):
        raise click.UsageError("--changes prints one table. Leave out --report and --fail-over.")
    before = dataclasses.replace(options, run=old_run or options.run).load([old])
    after = options.load([new])

    if changes:
        _print_changes(xtrace.program_changes(before, after), output_format)
        return
    comparison = xtrace.compare(before, after, show_all)
    # A refusal comes before any output for programs, but after the text that people read.
    is_for_people = output_format in ("text", "markdown")
    gate = None if fail_over is None or is_for_people else comparison.gate(fail_over)
    if output_format == "json" and report:
        print_json({**comparison.record(), "gate": gate and gate._asdict()})
    else:
        _print(comparison, output_format)
    if fail_over is not None:
        _apply_gate(comparison, fail_over)


def _print(comparison: Comparison, output_format: str) -> None:
    if output_format in ("text", "markdown"):
        print_report(comparison, output_format)
    elif not comparison.has_times:
        _print_changes(comparison.programs, output_format)
    else:
        for name, side in comparison.sides.items():
            warn(side.findings, side.notes, f"{name}: ")
        warn([], comparison.own_notes)
        print_table(comparison.modules, output_format)


def _print_changes(programs: ProgramChanges, output_format: str) -> None:
    warn([], programs.notes)
    print_table(programs.table, output_format)


def _apply_gate(comparison: Comparison, threshold: float) -> None:
    gate = comparison.gate(threshold)
    if comparison.hides_ops:
        note("--fail-over gates on the whole step, whatever ops the filters select.")
    if gate.failed:
        note(gate.message, "failed")
        raise SystemExit(1)
    if gate.message:
        note(gate.message, "passed")
