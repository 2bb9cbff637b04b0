"""Pieces of text output. Nothing from a capture is ever read as markup or as an escape code."""

from __future__ import annotations

import json
import os
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import click
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from xtrace.checks.finding import Finding
from xtrace.wording import printable

JSON_SCHEMA = 1
_WIDEST = 110
_NARROWEST = 60
_SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow"}
_ASCII = str.maketrans({"├": "|", "└": "`", "│": "|", "…": "~", "×": "x", "█": "#", "▌": ":"})  # noqa: RUF001


class Screen:
    def __init__(self) -> None:
        plain = bool(os.environ.get("NO_COLOR"))
        self._console = Console(highlight=False, color_system=None if plain else "auto")
        width = self._console.width if sys.stdout.isatty() or "COLUMNS" in os.environ else 80
        self.width = max(min(width, _WIDEST), _NARROWEST)
        self._is_ascii = not self._console.encoding.lower().startswith("utf")

    def line(self, *parts: str | tuple[str, str]) -> None:
        """Each part is text, or text and its style."""
        text = Text()
        for part in parts:
            content, style = (part, "") if isinstance(part, str) else part
            content = printable(content)
            text.append(content.translate(_ASCII) if self._is_ascii else content, style)
        text.rstrip()
        self._console.print(text, soft_wrap=True)

    def paragraph(self, lead: str, text: str, lead_style: str = "", style: str = "") -> None:
        """`text`, wrapped and hanging from `lead`."""
        lines = textwrap.wrap(
            printable(text), self.width - len(lead), break_on_hyphens=False, break_long_words=False
        )
        for position, content in enumerate(lines):
            self.line((" " * len(lead) if position else lead, lead_style), (content, style))

    def facts(self, facts: Iterable[tuple[str, str]]) -> None:
        for label, text in facts:
            self.paragraph(f"{label:<7}", text, "bold")

    def findings(self, findings: Sequence[Finding], suffix: str = "") -> None:
        for finding in findings:
            self.line()
            self.line(
                (f"{finding.severity}: {finding.code}", _SEVERITY_STYLES[finding.severity]), suffix
            )
            self.paragraph("  ", finding.message)
            self.paragraph("  Fix: ", finding.remedy, "dim", "dim")

    def notes(self, notes: Sequence[str]) -> None:
        if notes:
            self.line()
        for note in notes:
            self.paragraph("Note: ", note, "dim", "dim")


def fit(text: str, width: int, kept_start: float = 1.0) -> str:
    """Pad or cut to `width` cells. `kept_start` is the share of them that comes before the cut."""
    text = printable(text)
    if cell_len(text) > width:
        start = set_cell_size(text, round((width - 1) * kept_start))
        text = f"{start}…{set_cell_size(text[::-1], width - 1 - cell_len(start))[::-1]}"
    return text + " " * (width - cell_len(text))


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def findings_markdown(findings: Sequence[Finding], suffix: str = "") -> list[str]:
    from xtrace.reports.tabular import markdown_text

    return [
        f"- **{finding.severity}: {finding.code}**{suffix} {markdown_text(finding.message)} "
        f"*Fix:* {markdown_text(finding.remedy)}"
        for finding in findings
    ]
