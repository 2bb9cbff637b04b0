"""The state of one browser tab. All of it is in the URL, and none of it on the server."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from urllib.parse import urlencode

from xtrace.base.filters import Filters

VIEWS = ("overview", "modules", "timeline", "cores", "compare", "memory")


def search_of(filters: Filters) -> str:
    """The filters as the query part of a URL."""
    return urlencode({name: text for name, text in filters._asdict().items() if text}, safe=",")


@dataclass(frozen=True)
class Query:
    view: str = "overview"
    run: str = ""
    base: str = ""  # the run to compare with
    node: str = ""  # the chosen module
    filters: Filters = field(default_factory=Filters)
    op: str = ""  # the opened one
    op_program: str = ""  # needed only where several programs have that name
    at: str = ""  # the chosen point of a program's schedule
    stack: str = ""  # what memory is stacked by, if not by module
    capacity: str = ""  # of one device's memory, as typed
    line: str = ""  # the `file:line` whose ops are listed
    advice: str = ""  # the position of the piece of advice whose ops are listed
    history: str = ""  # whether Compare shows all runs
    turn: str = ""  # not in the URL: it numbers the tab's requests, so that late replies are known

    @classmethod
    def parse(cls, given: Mapping[str, object] | None) -> Query:
        def text(name: str) -> str:
            return str((given or {}).get(name) or "")

        filters = Filters(*map(text, Filters._fields))
        view = text("view") if text("view") in VIEWS else cls.view
        others = (field.name for field in fields(cls) if field.name not in ("view", "filters"))
        return cls(view, filters=filters, **{name: text(name) for name in others})


def position(text: str) -> int | None:
    """Of something in a list, as an address has it."""
    return int(text) if text.isdecimal() and len(text) < 19 else None
