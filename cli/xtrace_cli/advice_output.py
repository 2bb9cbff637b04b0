"""Advice as text for a terminal."""

from __future__ import annotations

from dataclasses import replace

from xtrace.base.wording import clipped, count, duration, shorten
from xtrace.reports import AdviceReport, Piece
from xtrace.reports.advice import NO_ADVICE, TITLE
from xtrace_cli.terminal import Screen

_INDENT = "   "
_MOST_OPS = 4
_LONGEST_OP = 56
_LEAST_PLACE_WIDTH = 24


def print_text(report: AdviceReport) -> None:
    screen = Screen()
    screen.facts(report.facts)
    screen.findings([finding for finding in report.findings if finding.severity == "error"])
    screen.line()
    if report.pieces:
        screen.line((TITLE, "bold"))
    else:
        screen.paragraph("", NO_ADVICE)
    for number, piece in enumerate(report.pieces, 1):
        if number > 1:
            screen.line()
        screen.line(f"{number}. ", (piece.code, "bold cyan"), " ", (piece.saving, "bold"))
        screen.paragraph(_INDENT, piece.message)
        screen.paragraph(f"{_INDENT}In:  ", piece.place, "dim")
        screen.paragraph(f"{_INDENT}Ops: ", _ops(piece), "dim")
        screen.paragraph(f"{_INDENT}Fix: ", piece.remedy, "dim")
    screen.findings([finding for finding in report.findings if finding.severity != "error"])
    screen.notes(report.notes)


def print_briefly(screen: Screen, pieces: list[Piece]) -> None:
    """For the summary: without the ops, and with each remedy spelled out once."""
    first_with: dict[str, int] = {}
    for number, piece in enumerate(pieces, 1):
        first = first_with.setdefault(piece.remedy, number)
        shown = piece if first == number else replace(piece, remedy=f"The same as for {first}.")
        _print_piece_briefly(screen, number, shown)


def _print_piece_briefly(screen: Screen, number: int, piece: Piece) -> None:
    lead = f"{number}. "
    room = screen.width - len(f"{lead}{piece.code} {piece.saving} in ")
    place = f" in {shorten(piece.module, max(room, _LEAST_PLACE_WIDTH))}" if piece.module else ""
    has_room = room >= _LEAST_PLACE_WIDTH
    screen.line(lead, (piece.code, "bold cyan"), f" {piece.saving}", place if has_room else "")
    if not has_room:
        screen.paragraph(_INDENT, place.lstrip())
    screen.paragraph(_INDENT, piece.message)
    screen.paragraph(f"{_INDENT}Fix: ", piece.remedy_at_line, "dim", "dim")


def _ops(piece: Piece) -> str:
    shown = [
        clipped(op.op, _LONGEST_OP) + (f" ({duration(op.time_us)})" if op.time_us else "")
        for op in piece.ops[:_MOST_OPS]
    ]
    rest = piece.op_count - len(shown)
    return ", ".join(shown) + (f" and {count(rest, 'other')}" if rest else "")
