"""Gathers the lines of a terminal: wrapped, coloured, and with control characters spelled out."""

from __future__ import annotations

import textwrap

from xtrace.base.wording import count, printable

_ANSI = {
    "strong": "1",
    "aside": "2",
    "accent": "1;36",
    "tint": "36",
    "good": "32",
    "bad": "31",
    "warning": "1;33",
    "error": "1;31",
}
_ASCII = str.maketrans({"├": "|", "└": "`", "│": "|", "…": "~", "×": "x", "█": "#", "▌": ":"})  # noqa: RUF001


class Screen:
    def __init__(self, width: int, has_colour: bool, is_ascii: bool) -> None:
        self.width = width
        self.lines: list[str] = []
        self._has_colour, self._is_ascii = has_colour, is_ascii

    def line(self, *parts: str | tuple[str, str]) -> None:
        """Each part is text, or text and its tone."""
        toned = [(part, "") if isinstance(part, str) else part for part in parts]
        while toned and not toned[-1][0].strip():
            toned.pop()
        if toned:
            toned[-1] = (toned[-1][0].rstrip(" "), toned[-1][1])
        self.lines.append("".join(self._coloured(*part) for part in toned))

    def _coloured(self, text: str, tone: str) -> str:
        text = printable(text).translate(_ASCII) if self._is_ascii else printable(text)
        return f"\x1b[{_ANSI[tone]}m{text}\x1b[0m" if text and tone and self._has_colour else text

    def paragraph(self, lead: str, text: str, lead_tone: str = "", tone: str = "") -> None:
        """Wraps `text` so that it hangs from `lead`. Without text, it adds no line."""
        room = max(self.width - len(lead), 1)
        lines = textwrap.wrap(printable(text), room, break_on_hyphens=False, break_long_words=False)
        for position, content in enumerate(lines):
            self.line((" " * len(lead) if position else lead, lead_tone), (content, tone))

    def rest(self, number: int, noun: str) -> None:
        """Counts the rows or lines that were left out, if any."""
        if number:
            self.line((f"  and {count(number, f'more {noun}')}; --all shows them.", "aside"))
