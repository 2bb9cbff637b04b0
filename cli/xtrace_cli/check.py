"""`xtrace check`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import click

from xtrace.errors import XtraceError
from xtrace_cli.options import TraceOptions, format_option, note, trace_options

if TYPE_CHECKING:
    from xtrace.checks.finding import Finding


@dataclass
class _Result:
    findings: list[Finding] = field(default_factory=list)
    facts: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    found: int | None = None
    expected: int | None = None


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...")
@click.option(
    "--log",
    "logs",
    multiple=True,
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

    from xtrace.checks.finding import worst_first
    from xtrace.checks.logs import check_logs

    result = _Result(check_logs(logs))
    try:
        if paths:
            _check_trace(result, paths, options, cross_check)
    except XtraceError as error:
        _check_neuron(result, error, options)
        if not result.findings:
            if result.found is not None:
                _print(result, output_format)
            raise
        note(str(error), "xtrace")
    result.findings = worst_first(result.findings)
    _print(result, output_format)
    if any(strict or finding.severity == "error" for finding in result.findings):
        raise SystemExit(1)


def _check_trace(
    result: _Result, paths: tuple[str, ...], options: TraceOptions, with_xprof: bool
) -> None:
    from xtrace import checks
    from xtrace.checks.cross_check import cross_check
    from xtrace.reports.summary import capture_facts
    from xtrace.trace import whole_of

    trace = options.load(paths)
    whole = whole_of(trace)
    differences, compared = cross_check(whole.merged) if with_xprof else ([], [])
    result.findings += [*checks.findings(whole), *differences]
    result.facts, result.notes = capture_facts(whole), [*trace.notes, *compared]
    result.found, result.expected = trace.cores_found, trace.cores_expected


def _check_neuron(result: _Result, error: XtraceError, options: TraceOptions) -> None:
    from xtrace.checks.neuron import check_neuron
    from xtrace.sources.neuron import NeuronProfileError
    from xtrace.topology import declared_cores

    if isinstance(error, NeuronProfileError):
        declared = declared_cores(options.expect_cores, options.topology)
        result.found = len(error.cores)
        result.expected, findings = check_neuron(error.cores, declared)
        result.findings += findings
        result.facts = [("Cores", f"{result.found} NeuronCores, by the file names")]


def _print(result: _Result, output_format: str) -> None:
    from xtrace.analyses.frames import frame_of_rows
    from xtrace.reports.tabular import markdown_text
    from xtrace.tables import TABLES
    from xtrace_cli import terminal
    from xtrace_cli.table import print_table

    records = [finding.record() for finding in result.findings]
    if output_format == "json":
        counts = {"cores_found": result.found, "cores_expected": result.expected}
        terminal.print_json(
            {"schema": terminal.JSON_SCHEMA, **counts, "findings": records, "notes": result.notes}
        )
    elif output_format == "csv":
        print_table(frame_of_rows(TABLES["findings"], records), "csv")
        for text in result.notes:
            note(text)
    elif output_format == "markdown":
        lines = [f"- **{label}:** {markdown_text(text)}" for label, text in result.facts]
        lines += terminal.findings_markdown(result.findings) or ["- No findings."]
        click.echo(
            "\n".join([*lines, *(f"- Note: {markdown_text(text)}" for text in result.notes)])
        )
    else:
        screen = terminal.Screen()
        screen.facts(result.facts)
        screen.findings(result.findings)
        if not result.findings:
            screen.line(("No findings.", "green"))
        screen.notes(result.notes)
