"""The command `xtrace diff`: what changed between two runs."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING

import click

import xtrace
from xtrace_cli.options import (
    PATH,
    TraceOptions,
    format_option,
    is_brief,
    note,
    trace_options,
    warn,
)
from xtrace_cli.table import print_json, print_table
from xtrace_cli.terminal import print_report, record_of

if TYPE_CHECKING:
    from xtrace.reports import Comparison, ProgramChanges
    from xtrace.reports.step_change import Gate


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
@click.option(
    "--fail-memory-over",
    callback=_percentage,
    metavar="5%",
    help="Exit 1 if the peak of memory grew by more than this. It needs no times.",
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
    fail_memory_over: float | None,
    show_all: bool,
    old_run: str | None,
    report: bool,
    changes: bool,
    options: TraceOptions,
    output_format: str,
) -> None:
    """What changed between two runs, by module and phase, and what changed in their programs.

    Either may be a baseline, from `xtrace export --to baseline`. Both may be compiler dumps.
    """
    has_gate = fail_over is not None or fail_memory_over is not None
    if changes and (report or has_gate):
        raise click.UsageError("--changes prints one table. Leave out --report and the gates.")
    before = dataclasses.replace(options, run=old_run or options.run).load_to_compare(old)
    after = options.load_to_compare(new)

    if changes:
        _print_changes(xtrace.program_changes(before, after), output_format)
        return
    comparison = xtrace.compare(before, after, show_all)
    # People can use the diff of runs that the gate refuses. A program gets only the error.
    if is_for_people := output_format in ("text", "markdown"):
        print_report(comparison, output_format)
    gate = comparison.gate(fail_over, fail_memory_over) if has_gate else None
    if output_format == "json" and (report or is_brief()):
        print_json({**record_of(comparison), "gate": gate and gate._asdict()})
    elif not is_for_people:
        _print_table(comparison, output_format)
    if gate:
        _apply(gate, comparison)


def _print_table(comparison: Comparison, output_format: str) -> None:
    if not comparison.has_times:
        _print_changes(comparison.programs, output_format)
    else:
        for name, side in comparison.sides.items():
            warn(side.findings, side.notes, f"{name}: ")
        warn([], comparison.own_notes)
        print_table(comparison.modules, output_format)


def _print_changes(programs: ProgramChanges, output_format: str) -> None:
    warn([], programs.notes)
    print_table(programs.table, output_format)


def _apply(gate: Gate, comparison: Comparison) -> None:
    if comparison.hides_ops and gate.threshold is not None:
        note("--fail-over gates on the whole step, whatever ops the filters select.")
    if gate.failed:
        note(gate.message, "failed")
        raise SystemExit(1)
    if gate.message:
        note(gate.message, "passed")
