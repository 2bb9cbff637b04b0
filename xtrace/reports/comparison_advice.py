"""The advice that only one of two runs gets."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from xtrace.analysis.op_parts import op_parts_us
from xtrace.analysis.program_changes import RunChanges
from xtrace.analysis.split import step_split
from xtrace.base.arrays import Ints, flags
from xtrace.base.layers import any_layer
from xtrace.base.wording import count
from xtrace.diagnosis.causes import advise
from xtrace.diagnosis.causes.advice import Advice
from xtrace.hlo.differences.change import ARGUMENT, PROGRAM
from xtrace.reports.advice import unread_notes
from xtrace.reports.document import (
    Block,
    Hint,
    Remark,
    Remarks,
    Section,
)
from xtrace.store.merge.view import View

_OF_IDLE_TIME = ("launch-bound", "host-work")
_OF_THE_TIMELINE = ("exposed-collective", *_OF_IDLE_TIME, "below-floor")
_MOST_SHOWN = 3
_MOST_IN_JSON = 20


class AdviceChange(NamedTuple):
    """Each the largest saving first."""

    new: list[Advice]
    gone: list[Advice]
    show_all: bool

    @classmethod
    def of(cls, old: View, new: View, found: RunChanges, show_all: bool) -> AdviceChange | None:
        """None if some advice could not be worked out, which would then seem to be gone."""
        if unread_notes(old) or unread_notes(new):
            return None
        return cls(_only_in(new, old, found), _only_in(old, new, found), show_all)

    def section(self) -> Section:
        most = None if self.show_all else _MOST_SHOWN
        remarks = [
            Remark(
                "New advice:", "warning", f"{_title(p)}; {p.saving}", p.message, p.remedy_at_line
            )
            for p in self.new[:most]
        ]
        remarks += [Remark("Advice gone:", "good", _title(piece)) for piece in self.gone[:most]]
        rest = len(self.new) + len(self.gone) - len(remarks)
        text = f"Not shown: {count(rest, 'piece')} of advice that came or went. --all shows them."
        blocks: list[Block] = [Remarks(remarks, is_compact=True), Hint(text if rest else "")]
        return Section("advice", "Advice", blocks)

    def record(self) -> dict[str, Any]:
        sides = {"new": self.new, "gone": self.gone}
        return {
            **{name: [p.record() for p in own[:_MOST_IN_JSON]] for name, own in sides.items()},
            "left_out": sum(len(own[_MOST_IN_JSON:]) for own in sides.values()),
        }


def _only_in(view: View, other: View, found: RunChanges) -> list[Advice]:
    others = advise(other)
    return [
        piece
        for piece in advise(view)
        if _can_change(piece, found)
        and not any(_is_same(piece, each) for each in others)
        and not _costs_as_much(piece, view, other)
    ]


def _costs_as_much(piece: Advice, view: View, other: View) -> bool:
    """A run can lack advice and have its cost, as when a late core makes a collective wait."""
    if piece.code not in (*_OF_THE_TIMELINE, "recompute"):
        return False
    kinds = set(_kinds(view, np.array(piece.ops, np.int64)))

    def cost_us(run: View) -> float:
        is_alike = flags(kind in kinds for kind in _kinds(run, np.arange(len(run.merged.ops))))
        step = step_split(run)
        idle_us = step.idle_us if step and piece.code in _OF_IDLE_TIME else 0
        return float(op_parts_us(run)[is_alike].sum()) + idle_us

    return cost_us(other) > cost_us(view) - piece.saving_us / 2


def _kinds(view: View, rows: Ints) -> Iterator[tuple[str, str, str]]:
    """What these ops keep when the compiler numbers them anew."""
    ops = view.merged.ops
    columns = (column.take(rows).tolist() for column in (ops.module, ops.phase, ops.category))
    return zip(*columns, strict=True)


def _can_change(piece: Advice, found: RunChanges) -> bool:
    """A pattern of the program that is in both can pass the least saving in just one run."""
    if piece.code in _OF_THE_TIMELINE or not found.compared:
        return True
    kinds = {each.change.kind for each in found.all}
    if piece.code == "undonated":
        return bool(kinds & {ARGUMENT, PROGRAM})
    return bool(kinds) or found.is_rearranged


def _title(piece: Advice) -> str:
    return f"{piece.code} in {piece.module}" if piece.module else piece.code


def _is_same(first: Advice, second: Advice) -> bool:
    """A piece's module is what its ops have in common, which one op more or less can widen."""
    outer, inner = sorted((any_layer(piece.module) for piece in (first, second)), key=len)
    return first.code == second.code and (not outer or f"{inner}/".startswith(f"{outer}/"))
