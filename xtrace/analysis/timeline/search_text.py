"""Which names hold what was typed into the search field."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import Flags

_DIGIT = re.compile(r"\d")


class SearchText(NamedTuple):
    """Case does not count, and `*` stands for anything."""

    parts: tuple[str, ...]  # between the stars
    ends_number: bool = False  # then `layer_1` does not find `layer_12`

    @classmethod
    def of(cls, typed: str) -> SearchText:
        parts = tuple(part for part in typed.casefold().split("*") if part)
        return cls(parts or ("",), typed[-1:].isdecimal())

    def holding(self, folded: Sequence[str]) -> Flags:
        """The names must be case-folded."""
        longest = max(self.parts, key=len)
        found = np.array([longest in name for name in folded], bool)
        if self.ends_number or len(self.parts) > 1:
            rows = np.flatnonzero(found).tolist()
            found[rows] = [self._is_in(folded[row]) for row in rows]
        return found

    def _is_in(self, name: str) -> bool:
        """Not by a regular expression, whose time would grow with a power of the stars."""
        at = 0
        for part in self.parts[:-1]:
            if (at := name.find(part, at)) < 0:
                return False
            at += len(part)
        while (at := name.find(self.parts[-1], at)) >= 0:
            if not (self.ends_number and _DIGIT.match(name, at + len(self.parts[-1]))):
                return True
            at += 1
        return False
