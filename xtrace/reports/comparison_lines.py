"""Says in a line what many changes of one sort amount to."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath
from typing import NamedTuple

from xtrace.base.byte_sizes import size_text
from xtrace.base.wording import clipped, count
from xtrace.hlo.differences.change import (
    ADDED,
    COLLECTIVE,
    DTYPE,
    MOVED,
    REMOVED,
    REPEATS,
    SETTING,
    SHAPE,
    Change,
)
from xtrace.hlo.differences.programs import total
from xtrace.hlo.kinds import ELEMENTWISE
from xtrace.hlo.scopes.model import RECOMPUTE

_DTYPE_WORDS = {"f": "float", "bf": "bfloat", "s": "int", "u": "uint", "c": "complex"}
_DTYPE = re.compile(r"(bf|[fsuc])(\d+)(.*)")
_PLURALS = {"copy": "copies"}
_NOUNS = {ELEMENTWISE: "elementwise op", "random": "random op"}
_ALWAYS_WIDE = ("f64", "c128")
_NEARLY_ALL = 0.9
_LONGEST_NAME = 40


class Theme(NamedTuple):
    """What the changes of one line have in common."""

    change: str
    about: str = ""  # COLLECTIVE, RECOMPUTE or DTYPE, where that says more than the change does
    detail: str = ""


class OpCounts(NamedTuple):
    """A number of ops by the two weightiest kinds, such as `2 matmuls` and `9 other ops`."""

    first: str
    second: str = ""
    light: int = 0  # the number in `second`, if those ops are only elementwise or of mixed kinds

    def text(self, light_ops: str) -> str:
        second = light_ops if self.light and light_ops else self.second
        return f"{self.first} and {second}" if second else self.first


class Line(NamedTuple):
    theme: Theme
    changes: list[Change]  # the weightiest first

    @property
    def weight(self) -> float:
        return sum(change.weight for change in self.changes)

    @property
    def is_notable(self) -> bool:
        """Worth saying, however little work it is."""
        is_wide = self.theme.about == DTYPE and self.theme.detail in _ALWAYS_WIDE
        return is_wide or (self.theme.about == COLLECTIVE and self.theme.change != SHAPE)

    @property
    def ops(self) -> OpCounts:
        return _op_counts(self.changes)

    def gist(self, light_ops: str = "") -> str:
        """The change in a few words, such as `7 new all-gathers`.

        `light_ops` stands for the count of light ops, in which layers that are alike often differ.
        """
        (change, about, detail), first, ops = self.theme, self.changes[0], self.ops.text(light_ops)
        if about == COLLECTIVE:
            number = sum(each.ops for each in self.changes)
            words = {ADDED: f"new {detail}", REMOVED: f"fewer {detail}"}
            return count(number, words[change]) if change in words else f"other shapes in {ops}"
        if about == RECOMPUTE:
            return f"{'now' if change == ADDED else 'no longer'} recomputes {ops}"
        if about == DTYPE:
            was = next((c.old_array for c in self.changes if c.change == DTYPE), None)
            if was and was.dtype != detail:
                return f"{dtype_name(was.dtype)} became {dtype_name(detail)} in {ops}"
            return f"new {dtype_name(detail)} work in {ops}"
        if change == SHAPE:
            return f"{_growth(self.changes)} shapes in {ops}"
        if change == REPEATS:
            return f"runs {ops} {first.new} per call, not {first.old_runs:,}"
        if change == SETTING:
            return f"{first.new}, not {first.old}, in {ops}"
        if change == MOVED:
            return f"takes over {ops} from {detail}"
        return f"{'adds' if change == ADDED else 'drops'} {ops}"

    def text(self, light_ops: str = "") -> str:
        """The gist, with the bytes of collectives, the largest op's shape and its line."""
        first, parts = self.changes[0], [self.gist(light_ops)]
        sent = total(change.delta_bytes for change in self.changes)
        if self.theme.about == COLLECTIVE and sent:
            parts.append(f"{size_text(sent, signed=True)} per call")
        if self.theme.change in (REPEATS, SETTING, MOVED):
            return parts[0]
        arrays = dict.fromkeys(str(array) for array in (first.old_array, first.new_array) if array)
        if self.theme.about == DTYPE:
            arrays = dict.fromkeys(list(arrays)[-1:])
        place = f" ({clipped(PureWindowsPath(first.source).name, _LONGEST_NAME)})"  # either slash
        example = " to ".join(arrays) + (place if first.source else "")
        return ", ".join(filter(None, [*parts, example.strip()]))


def lines_of(changes: Sequence[Change], everywhere: Themes) -> list[Line]:
    """The weightiest first."""
    found: dict[Theme, list[Change]] = {}
    for change in sorted(changes, key=lambda change: -change.weight):
        found.setdefault(everywhere.of(change), []).append(change)
    return sorted((Line(*item) for item in found.items()), key=lambda line: -line.weight)


class Themes:
    """Sorts a change by what else has changed."""

    def __init__(self, changes: Iterable[Change]) -> None:
        self._new_dtypes = set(_ALWAYS_WIDE)
        self._outside_recompute = set()
        for change in changes:
            if change.change == DTYPE and change.new_array:
                self._new_dtypes.add(change.new_array.dtype)
            if change.phase != RECOMPUTE:
                self._outside_recompute.add(_identity(change))

    def of(self, change: Change) -> Theme:
        sort, dtype = change.change, change.new_array.dtype if change.new_array else ""
        if change.kind == COLLECTIVE and sort in (ADDED, REMOVED, SHAPE):
            return Theme(sort, COLLECTIVE, change.opcode)
        if sort == DTYPE or (sort == ADDED and change.kind == "cast" and dtype in self._new_dtypes):
            return Theme(DTYPE, DTYPE, dtype)
        for wide in _ALWAYS_WIDE:
            if sort == ADDED and wide in change.new_dtypes:
                return Theme(DTYPE, DTYPE, wide)
        is_only_recomputed = _identity(change) not in self._outside_recompute
        if sort in (ADDED, REMOVED) and is_only_recomputed:
            return Theme(sort, RECOMPUTE)
        if sort == MOVED:
            return Theme(sort, detail=_as_seen_from(change.module, change.old))
        return Theme(sort, detail=change.old + change.new if sort in (REPEATS, SETTING) else "")


def dtype_name(dtype: str) -> str:
    """As NumPy and JAX spell it."""
    found = _DTYPE.fullmatch(dtype)
    if not found:
        return "bool" if dtype == "pred" else dtype
    return "_".join(filter(None, [_DTYPE_WORDS[found[1]] + found[2], found[3]]))


def _identity(change: Change) -> tuple[str, ...]:
    return change.module, change.change, change.opcode, change.old, change.new


def _op_counts(changes: Sequence[Change]) -> OpCounts:
    numbers: Counter[str] = Counter()
    weights: dict[str, float] = {}
    opcodes = {change.opcode for change in changes if change.kind == ELEMENTWISE}
    for change in changes:
        noun = change.opcode if change.kind == COLLECTIVE else _NOUNS.get(change.kind, change.kind)
        if change.kind == ELEMENTWISE and len(opcodes) == 1:
            noun = f"{change.opcode} op"
        if change.opcode == "custom-call" and change.kind == "kernel":
            noun = f"{change.detail} kernel"
        numbers[noun] += change.ops
        weights[noun] = weights.get(noun, 0) + change.weight
    nouns = sorted(numbers, key=lambda noun: (noun != "matmul", -weights[noun]))
    first, *rest = (count(numbers[noun], noun, _PLURALS.get(noun, "")) for noun in nouns)
    others = sum(numbers[noun] for noun in nouns[1:])
    if len(rest) > 1:
        return OpCounts(first, count(others, "other op"), others)
    is_light = nouns[1:] == [_NOUNS[ELEMENTWISE]]
    return OpCounts(first, "".join(rest), others if is_light else 0)


def _growth(changes: Sequence[Change]) -> str:
    """By nearly all of their weight, since the compiler reshapes a few ops in any case."""
    whole = sum(change.weight for change in changes)
    for word, sign in (("larger", 1), ("smaller", -1)):
        agreeing = sum(c.weight for c in changes if sign * (c.delta_bytes or 0) > 0)
        if agreeing > _NEARLY_ALL * whole:
            return word
    return "other"


def _as_seen_from(module: str, other: str) -> str:
    """Without the parent that both share, so that repeated layers read alike."""
    parent = module.rpartition("/")[0]
    while parent and not other.startswith(f"{parent}/"):
        parent = parent.rpartition("/")[0]
    return other[len(parent) + 1 :] if parent else other
