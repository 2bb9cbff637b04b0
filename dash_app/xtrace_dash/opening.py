"""Opens the runs behind the paths that a dashboard is started with."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import xtrace
from xtrace.base.errors import UnreadableError, XtraceError
from xtrace_dash.library import Library, Loader, place_of


def open_library(sources: Sequence[xtrace.Source], run: str | None, load: Loader) -> Library:
    """The run that other commands would read, and every other run in the same places.

    If the newest is damaged and no run was asked for, the newest that can be read comes first.
    """
    unreadable: dict[str, XtraceError] = {}
    try:
        trace = load(sources, run)
    except UnreadableError as error:
        if run:
            raise
        trace = _newest_readable(sources, load, error, unreadable)
    names = xtrace.runs(sources)
    own = trace.run or run or names[0]  # files that make one run give it no name
    library = Library(own, trace, place_of(sources))
    library.unreadable = unreadable
    # Older runs first, so that the next one in the list is the natural baseline.
    at = names.index(own) if own in names else -1
    for name in names[at + 1 :] + names[: max(at, 0)]:
        library.add(name, partial(load, sources, name))
    library.aliases = _former_names(library.names)
    return library


def _newest_readable(
    sources: Sequence[xtrace.Source],
    load: Loader,
    error: UnreadableError,
    unreadable: dict[str, XtraceError],
) -> xtrace.Trace:
    try:
        newest, *older = xtrace.runs(sources)
    except XtraceError:
        raise error from None
    unreadable[newest] = error
    for name in older:
        try:
            return load(sources, name)
        except UnreadableError as another:
            unreadable[name] = another
    raise error


def _former_names(names: list[str]) -> dict[str, str]:
    """A run's name gains its logdir once there is a second logdir. Addresses from before hold."""
    ends = defaultdict(list)
    for name in names:
        levels = name.split("/")
        for depth in range(1, len(levels)):
            ends["/".join(levels[depth:])].append(name)
    return {end: found[0] for end, found in ends.items() if len(found) == 1 and end not in names}
