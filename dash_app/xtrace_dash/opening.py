"""Opens the runs behind the paths that a dashboard is started with."""

from __future__ import annotations

from collections.abc import Sequence

import xtrace
from xtrace.base.errors import UnreadableError
from xtrace.base.wording import printable
from xtrace_dash.library import Library, Loader, Shelf


def open_library(sources: Sequence[xtrace.Source], run: str | None, load: Loader) -> Library:
    """The run that other commands would read, and every other run in the same places.

    If the newest is damaged and no run was asked for, it starts with the newest that can be read.
    """
    shelf = Shelf(sources, load)
    names = [listed.name for listed in shelf.runs if not listed.lacks]
    failures: dict[str, UnreadableError] = {}
    for wanted in [run] if run else [None, *names[1:]]:
        try:
            trace = load(sources, wanted)
        except UnreadableError as error:
            failures[wanted or names[0]] = error
        else:
            break
    else:
        raise next(iter(failures.values()))
    library = Library(trace.run or wanted or names[0], trace, shelf)  # lone files have no name
    for name, failure in failures.items():
        library.note_failure(printable(name), failure)
    return library
