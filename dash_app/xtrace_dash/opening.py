"""Opens the runs behind the paths that a dashboard is started with."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import xtrace
from xtrace_dash.library import Library, Loader


def open_library(sources: Sequence[xtrace.Source], run: str | None, load: Loader) -> Library:
    """The run that other commands would read, and every other run in the same places."""
    trace = load(sources, run)
    names = xtrace.runs(sources)
    own = trace.run or run or names[0]  # files that make one run give it no name
    library = Library(own, trace)
    # Older runs first, so that the next one in the list is the natural baseline.
    at = names.index(own) if own in names else -1
    for name in names[at + 1 :] + names[: max(at, 0)]:
        library.add(name, partial(load, sources, name))
    return library
