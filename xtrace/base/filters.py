"""Filters as people type them, on the command line and in the dashboard's address."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from xtrace.base.errors import XtraceError

_OUTER_COMMA = re.compile(r",(?![^,(\[{]*[)\]}])")  # not that of a pattern such as `a{1,2}`
_RANGE = re.compile(r"\s*(\d{1,18})(?:\s*-\s*(\d{1,18}))?\s*")
_MOST_NUMBERS = 1_000_000


class Filters(NamedTuple):
    """Each is text, and empty if it is not set. Lists are separated by commas."""

    core: str = ""
    step: str = ""
    phase: str = ""
    module: str = ""
    program: str = ""
    series: str = ""

    def __bool__(self) -> bool:
        return any(self)

    def arguments(self) -> dict[str, Any]:
        """The arguments for `Trace.select`. Raises `XtraceError` for a list that is malformed."""
        return {
            "core": parse_numbers("core", self.core),
            "step": parse_numbers("step", self.step),
            "phase": _listed(self.phase),
            "module": self.module or None,
            "program": _listed(self.program),
            "series": self.series or None,
        }


def _listed(text: str) -> list[str] | None:
    return [part.strip() for part in _OUTER_COMMA.split(text) if part.strip()] or None


def parse_numbers(noun: str, text: str) -> list[int] | None:
    """The numbers of a list such as `0,2-5`, or None for an empty one."""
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
