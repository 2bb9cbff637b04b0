"""Pieces of text output. Nothing from a capture is ever read as markup or as an escape code."""

from __future__ import annotations

import os
import sys
import textwrap
from collections.abc import Iterable, Sequence

import click
from rich.cells import cell_len, set_cell_size

from xtrace.base.wording import printable
from xtrace.reports import Finding, Note

_WIDEST = 110
_NARROWEST = 60
_COLOURS = ("red", "green", "yellow", "cyan")
_SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow"}
_ASCII = str.maketrans({"├": "|", "└": "`", "│": "|", "…": "~", "×": "x", "█": "#", "▌": ":"})  # noqa: RUF001


class Screen:
    def __init__(self) -> None:
        is_terminal = sys.stdout is not None and sys.stdout.isatty()
        is_capable = is_terminal and os.environ.get("TERM") != "dumb"
        wants_colour = is_capable or bool(os.environ.get("FORCE_COLOR"))
        self._has_colour = wants_colour and not os.environ.get("NO_COLOR")
        width = 80
        if is_terminal or "COLUMNS" in os.environ:
            from shutil import get_terminal_size

            width = get_terminal_size().columns
        self.width = max(min(width, _WIDEST), _NARROWEST)
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        self._is_ascii = not encoding.lower().startswith("utf")

    def line(self, *parts: str | tuple[str, str]) -> None:
        """Each part is text, or text and its style, such as "bold red"."""
        styled = [(part, "") if isinstance(part, str) else part for part in parts]
        while styled and not styled[-1][0].strip():
            styled.pop()
        if styled:
            styled[-1] = (styled[-1][0].rstrip(" "), styled[-1][1])
        click.echo("".join(self._styled(*part) for part in styled), color=self._has_colour)

    def _styled(self, text: str, style: str) -> str:
        text = printable(text).translate(_ASCII) if self._is_ascii else printable(text)
        words = style.split()
        if not words:
            return text
        colour = next((word for word in words if word in _COLOURS), None)
        return click.style(text, colour, bold="bold" in words or None, dim="dim" in words or None)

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

    def notes(self, notes: Sequence[Note], show_all: bool = True) -> None:
        """Unless `show_all`, the notes that most captures have are folded into one."""
        texts = [note.message for note in notes if show_all or not note.brief]
        if not show_all and (clauses := "; ".join(note.brief for note in notes if note.brief)):
            texts.append(f"{clauses[0].upper()}{clauses[1:]}. --all explains.")
        if texts:
            self.line()
        for text in texts:
            self.paragraph("Note: ", text, "dim", "dim")


def bar(share: float, cells: int) -> str:
    full, half = divmod(round(2 * cells * share), 2)
    return ("█" * full + "▌" * half).ljust(cells)


def fit(text: str, width: int, kept_start: float = 1.0) -> str:
    """Pad or cut to `width` cells. `kept_start` is the share of them that comes before the cut."""
    text = printable(text)
    if cell_len(text) > width:
        start = set_cell_size(text, round((width - 1) * kept_start))
        text = f"{start}…{set_cell_size(text[::-1], width - 1 - cell_len(start))[::-1]}"
    return text + " " * (width - cell_len(text))
