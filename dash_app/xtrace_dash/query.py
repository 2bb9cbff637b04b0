"""The state of one browser tab. All of it is in the URL, and none of it on the server."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from urllib.parse import urlencode

VIEWS = ("overview", "modules", "timeline", "cores", "compare", "memory")


@dataclass(frozen=True)
class Filters:
    """As typed. Lists are separated by commas."""

    core: str = ""
    step: str = ""
    phase: str = ""
    module: str = ""
    program: str = ""
    series: str = ""

    def __bool__(self) -> bool:
        return any(asdict(self).values())

    def search(self) -> str:
        """As the query part of a URL."""
        given = {name: value for name, value in asdict(self).items() if value}
        return urlencode(given, safe=",")


@dataclass(frozen=True)
class Query:
    view: str = "modules"
    run: str = ""
    base: str = ""  # the run to compare with
    node: str = ""  # the chosen module
    filters: Filters = Filters()
    op: str = ""  # the opened one
    op_program: str = ""  # needed only where several programs have that name
    at: str = ""  # the chosen point of a program's schedule
    stack: str = ""  # what memory is stacked by, if not by module
    turn: str = ""  # not in the URL: it numbers the tab's requests, so that late replies are known

    @classmethod
    def parse(cls, given: Mapping[str, object] | None) -> Query:
        def text(name: str) -> str:
            return str((given or {}).get(name) or "")

        filters = Filters(*(text(field.name) for field in fields(Filters)))
        view = text("view") if text("view") in VIEWS else cls.view
        places = ("run", "base", "node", "op", "op_program", "at", "stack", "turn")
        return cls(view, filters=filters, **{name: text(name) for name in places})
