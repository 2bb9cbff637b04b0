"""The state of one browser tab. All of it is in the URL, and none of it on the server."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from itertools import groupby
from urllib.parse import urlencode

from xtrace.errors import XtraceError

VIEWS = ("overview", "modules", "timeline", "cores", "compare")
_RANGE = re.compile(r"\s*(\d{1,18})(?:\s*-\s*(\d{1,18}))?\s*")
_MOST_NUMBERS = 1_000_000


@dataclass(frozen=True)
class Filters:
    """As typed. Lists are separated by commas."""

    core: str = ""
    step: str = ""
    phase: str = ""
    module: str = ""
    program: str = ""

    def __bool__(self) -> bool:
        return any(asdict(self).values())

    def search(self) -> str:
        """As the query part of a URL."""
        given = {name: value for name, value in asdict(self).items() if value}
        return f"?{urlencode(given, safe=',')}" if given else ""


@dataclass(frozen=True)
class Query:
    view: str = "modules"
    run: str = ""
    base: str = ""  # the run to compare with
    node: str = ""  # the chosen module
    filters: Filters = Filters()

    @classmethod
    def parse(cls, given: Mapping[str, object] | None) -> Query:
        def text(name: str) -> str:
            return str((given or {}).get(name) or "")

        filters = Filters(*(text(field.name) for field in fields(Filters)))
        view = text("view") if text("view") in VIEWS else cls.view
        return cls(view, text("run"), text("base"), text("node"), filters)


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


def format_numbers(numbers: Iterable[int]) -> str:
    runs = groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0])
    ends = ([number for _, number in run] for _, run in runs)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in ends)
