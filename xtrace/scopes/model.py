"""Where in the model an op belongs, and the splitting that all name dialects need."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from xtrace import limits

UNSCOPED = "(unscoped)"
FORWARD, BACKWARD, RECOMPUTE, OTHER = PHASES = ("forward", "backward", "recompute", "other")

_PUNCTUATION = re.compile(r"[()\[\]{}/;:]")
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
    if separator not in name:
        return [name]
    parts, depth, begin = [], 0, 0
    for found in _PUNCTUATION.finditer(name):
        mark = found[0]
        if mark in "([{":
            depth += 1
        elif mark in ")]}":
            depth = max(depth - 1, 0)
        elif mark == separator and depth == 0:
            parts.append(name[begin : found.start()])
            begin = found.end()
    return [*parts, *name[begin:].split(separator)] if depth else [*parts, name[begin:]]
