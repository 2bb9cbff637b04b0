"""Lists of numbers as people type them: `0,2-5`."""

from __future__ import annotations

import re

from xtrace.base.errors import XtraceError

_RANGE = re.compile(r"\s*(\d{1,18})(?:\s*-\s*(\d{1,18}))?\s*")
_MOST_NUMBERS = 1_000_000


def parse_numbers(noun: str, text: str) -> list[int] | None:
    numbers: list[int] = []
    for part in filter(str.strip, text.split(",")):
        found = _RANGE.fullmatch(part)
        low, high = (int(found[1]), int(found[2] or found[1])) if found else (1, 0)
        if not 0 <= high - low < _MOST_NUMBERS - len(numbers):
            raise XtraceError(
                f"The {noun} filter cannot take {part.strip()!r}. "
                "Give numbers or ranges, as in 0,2-5."
            )
        numbers += range(low, high + 1)
    return numbers or None
