"""Prints a report in the chosen format, and as text in a way that suits this terminal."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from xtrace_cli.options import is_brief
from xtrace_cli.table import print_json

if TYPE_CHECKING:
    from xtrace.reports import Report

_WIDEST, _NARROWEST, _OF_A_PIPE = 110, 60, 80


def print_report(report: Report, output_format: str) -> None:
    """In any format but CSV, for which each command chooses a table."""
    if output_format == "json":
        print_json(record_of(report))
    elif output_format == "markdown":
        from xtrace.reports.printers.markdown import markdown

        click.echo(markdown(report.document()))
    else:
        from xtrace.reports.printers.text import text

        is_terminal = sys.stdout is not None and sys.stdout.isatty()
        has_colour = _has_colour(is_terminal)
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        is_ascii = not encoding.lower().startswith("utf")
        lines = text(report.document(), _width(is_terminal), has_colour, is_ascii)
        click.echo(lines, color=has_colour)


def record_of(report: Report) -> dict[str, Any]:
    return report.brief() if is_brief() else report.record()


def _has_colour(is_terminal: bool) -> bool:
    is_capable = is_terminal and os.environ.get("TERM") != "dumb"
    return bool(is_capable or os.environ.get("FORCE_COLOR")) and not os.environ.get("NO_COLOR")


def _width(is_terminal: bool) -> int:
    if not is_terminal and "COLUMNS" not in os.environ:
        return _OF_A_PIPE
    from shutil import get_terminal_size

    return max(min(get_terminal_size().columns, _WIDEST), _NARROWEST)
