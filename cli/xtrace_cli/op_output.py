"""An op's report as text for a terminal."""

from __future__ import annotations

from rich.cells import cell_len

from xtrace.base.wording import clipped, count, printable
from xtrace.reports import OpReport
from xtrace.reports.printers.op_parts import Listing, listings
from xtrace_cli.terminal import Screen, fit

_MOST_ROWS, _MOST_HLO_LINES, _MOST_FRAMES = 24, 32, 16
_LONGEST_HLO_LINE = 1000
_NARROWEST_COLUMN = 8
_GAP = "  "
# The share of a cut cell that comes before the cut. Paths differ at their ends.
_KEPT_STARTS = (0.5, 1.0, 1.0, 0.0, 0.0)


def print_text(report: OpReport, show_all: bool) -> None:
    screen = Screen()
    screen.facts(report.facts)
    for listing in listings(report):
        screen.line()
        _print_listing(screen, listing, show_all)
    if report.hlo:
        lines = report.hlo.split("\n")
        screen.line()
        screen.line(("HLO", "bold"))
        for line in lines if show_all else lines[:_MOST_HLO_LINES]:
            screen.line(_GAP + (line if show_all else clipped(line, _LONGEST_HLO_LINE)))
        _print_rest(screen, 0 if show_all else len(lines) - _MOST_HLO_LINES, "line")
    if report.stack:
        screen.line()
        screen.line(("Python stack, the innermost frame first", "bold"))
        for frame in report.stack if show_all else report.stack[:_MOST_FRAMES]:
            screen.line(_GAP, frame.function and frame.function + _GAP, (frame.place, "dim"))
        _print_rest(screen, 0 if show_all else len(report.stack) - _MOST_FRAMES, "frame")
    screen.notes(report.notes)


def _print_listing(screen: Screen, listing: Listing, show_all: bool) -> None:
    shown = listing.rows if show_all else listing.rows[:_MOST_ROWS]
    rows = [(listing.title, *listing.head), *((_GAP + name, *rest) for name, *rest in shown)]
    used = [column for column in range(len(rows[0])) if any(row[column] for row in rows[1:])]
    widths = {column: max(cell_len(printable(row[column])) for row in rows) for column in used}
    if not show_all:
        _narrow(widths, screen.width - len(_GAP) * (len(used) - 1))
    for position, row in enumerate(rows):
        cells = (fit(row[column], widths[column], _KEPT_STARTS[column]) for column in used)
        screen.line((_GAP.join(cells), "" if position else "bold"))
    _print_rest(screen, len(listing.rows) - len(shown), listing.title.lower().removesuffix("s"))


def _narrow(widths: dict[int, int], room: int) -> None:
    """The widest columns give way. The first does not, since its names are typed in again."""
    others = list(widths)[1:]
    for column in others:
        widths[column] = min(widths[column], room)
    while others and sum(widths.values()) > room:
        widest = max(others, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST_COLUMN:
            return
        widths[widest] -= 1


def _print_rest(screen: Screen, rest: int, noun: str) -> None:
    if rest > 0:
        screen.line((f"{_GAP}and {count(rest, f'more {noun}')}; --all shows them.", "dim"))
