"""Where in the model an op belongs, and the splitting that all name dialects need."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from xtrace.base import limits

UNSCOPED = "(unscoped)"
FORWARD, BACKWARD, RECOMPUTE, OTHER = PHASES = ("forward", "backward", "recompute", "other")

_ATEN_LEVEL = re.compile(r"(aten|xla|prim|prims|torchvision|c10d|_c10d_functional)(__|::)")


class Scope(NamedTuple):
    module: str = UNSCOPED
    phase: str = OTHER
    shared: bool = False  # the name itself lists several modules

    @classmethod
    def of(cls, levels: Iterable[str], phase: str) -> Scope:
        # A slash inside brackets is no level, so it must not look like one in the path.
        kept = [level.replace("/", "\N{DIVISION SLASH}") for level in levels if level]
        return cls("/".join(kept[: limits.MAX_NAME_DEPTH]) or UNSCOPED, phase)


def is_aten(level: str) -> bool:
    return bool(_ATEN_LEVEL.match(level))


def split(name: str, separator: str) -> list[str]:
    """Split outside brackets. If they do not balance, they are just characters."""
    pieces = name.split(separator)
    opened = list(map(_opened, pieces[:-1]))
    if not any(opened):
        return pieces
    parts, depth, first = [], 0, 0
    for position, change in enumerate([*opened, _opened(pieces[-1])]):
        depth = max(depth + change, 0)
        if depth == 0:
            parts.append(separator.join(pieces[first : position + 1]))
            first = position + 1
    return parts + pieces[first:]


@lru_cache(maxsize=1 << 12)
def _opened(piece: str) -> int:
    return sum(map(piece.count, "([{")) - sum(map(piece.count, ")]}"))
