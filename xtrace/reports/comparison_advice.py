"""The advice that only one of two runs gets."""

from __future__ import annotations

from typing import Any, NamedTuple

from xtrace.analyses.program_changes import RunChanges
from xtrace.differences.change import ARGUMENT, PROGRAM
from xtrace.merge.view import View
from xtrace.reports.advice import Piece, pieces, unread_notes
from xtrace.reports.comparison_blocks import pattern
from xtrace.wording import count

_OF_THE_TIMELINE = ("exposed-collective", "launch-bound", "host-work", "below-floor")
_MOST_SHOWN = 3
_MOST_IN_JSON = 20


class AdviceLine(NamedTuple):
    is_new: bool
    lead: str
    title: str
    message: str  # this and the remedy are empty for advice that is gone
    remedy: str


class AdviceChange(NamedTuple):
    """Each the largest saving first."""

    new: list[Piece]
    gone: list[Piece]
    show_all: bool

    @classmethod
    def of(cls, old: View, new: View, found: RunChanges, show_all: bool) -> AdviceChange | None:
        """None if some advice could not be worked out, which would then seem to be gone."""
        if unread_notes(old) or unread_notes(new):
            return None
        before, after = (
            [piece for piece in pieces(view) if _can_change(piece, found)] for view in (old, new)
        )
        return cls(_lacking(after, before), _lacking(before, after), show_all)

    @property
    def lines(self) -> list[AdviceLine]:
        most = None if self.show_all else _MOST_SHOWN
        new = [
            AdviceLine(True, "New advice", f"{_title(p)}; {p.saving}", p.message, p.remedy_at_line)
            for p in self.new[:most]
        ]
        return new + [AdviceLine(False, "Advice gone", _title(p), "", "") for p in self.gone[:most]]

    @property
    def left_out(self) -> str:
        rest = len(self.new) + len(self.gone) - len(self.lines)
        text = f"Not shown: {count(rest, 'piece')} of advice that came or went. --all shows them."
        return text if rest else ""

    def record(self) -> dict[str, Any]:
        sides = {"new": self.new, "gone": self.gone}
        return {
            **{name: [p.record() for p in own[:_MOST_IN_JSON]] for name, own in sides.items()},
            "left_out": sum(len(own[_MOST_IN_JSON:]) for own in sides.values()),
        }


def _can_change(piece: Piece, found: RunChanges) -> bool:
    """A pattern of the program that is in both can pass the least saving in just one run."""
    if piece.code in _OF_THE_TIMELINE or not found.compared:
        return True
    kinds = {each.change.kind for each in found.all}
    if piece.code == "undonated":
        return bool(kinds & {ARGUMENT, PROGRAM})
    return bool(kinds) or found.is_rearranged


def _title(piece: Piece) -> str:
    return f"{piece.code} in {piece.module}" if piece.module else piece.code


def _lacking(own: list[Piece], other: list[Piece]) -> list[Piece]:
    return [piece for piece in own if not any(_is_same(piece, each) for each in other)]


def _is_same(first: Piece, second: Piece) -> bool:
    """A piece's module is what its ops have in common, which one op more or less can widen."""
    outer, inner = sorted((pattern(piece.module) for piece in (first, second)), key=len)
    return first.code == second.code and (not outer or f"{inner}/".startswith(f"{outer}/"))
