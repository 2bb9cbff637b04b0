"""The runs that a dashboard was started with. A request can name one of these and nothing else.

What is kept here depends on the files and the arguments alone, so tabs cannot affect each other.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import takewhile

import xtrace
from xtrace import Source, Trace, XtraceError
from xtrace.api.timelines import Focus, Timelines
from xtrace.base.filters import Filters
from xtrace.base.urls import public_url
from xtrace.base.wording import printable, some
from xtrace.reports import Summary, subtree_pattern

Loader = Callable[[Sequence[Source], str | None], Trace]
_KEPT_RUNS = 3  # besides the first
_KEPT_SELECTIONS = 32


class Run:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.timelines = Timelines(trace, keeps_events=True)
        self.select = lru_cache(_KEPT_SELECTIONS)(self._select)
        self.summary = lru_cache(_KEPT_SELECTIONS)(self._summary)
        self.focus = lru_cache(_KEPT_SELECTIONS)(self._focus)

    def within(self, filters: Filters, module: str) -> Trace:
        """One module with its submodules, under the filters."""
        return self.select(filters, module) if module else self.select(filters)

    def _select(self, filters: Filters, module: str = "") -> Trace:
        if module:
            return self.select(filters).select(module=subtree_pattern(module))
        if not filters:
            return self.trace
        if filters.step or filters.series:
            self.timelines.read_events()
        return self.trace.select(**filters.arguments())

    def _summary(self, filters: Filters) -> Summary:
        return self.select(filters).summary()

    def _focus(self, filters: Filters, text: str) -> Focus:
        return self.timelines.focus(self.select(filters), text)


class Library:
    def __init__(self, name: str, trace: Trace, place: str = "") -> None:
        self.first = printable(name)
        self.baseline = ""  # what Compare starts with
        self.aliases: dict[str, str] = {}  # the names of runs before a second logdir was added
        self.unreadable: dict[str, XtraceError] = {}  # the newer runs that `first` stands in for
        self._loaders: dict[str, Callable[[], Trace]] = {self.first: lambda: trace}
        self._labels: dict[str, str] = {}
        self._place = place  # the path that the runs were found under
        self._runs = {self.first: Run(trace)}
        self._loading = threading.Lock()

    @property
    def names(self) -> list[str]:
        return list(self._loaders)

    def label(self, name: str) -> str:
        return self._labels.get(name, name)

    def add(self, name: str, load: Callable[[], Trace]) -> str:
        unique, number = printable(name), 1
        while unique in self._loaders:
            unique = f"{printable(name)} ({(number := number + 1)})"
        self._loaders[unique] = load
        return unique

    def resolve(self, name: str) -> str:
        name = name or self.first
        if name in self._loaders:
            return name
        if name in self.aliases:
            return self.aliases[name]
        raise XtraceError(
            f"This dashboard has no run {name!r}. It has: {some(self.names, 6)}. "
            "To see another, start `xtrace view` with its path."
        )

    def run(self, name: str) -> Run:
        name = self.resolve(name)
        if found := self._runs.get(name):
            return found
        with self._loading:
            if name not in self._runs:
                run = Run(self._loaders[name]())
                for old in list(self._runs)[1:][: -_KEPT_RUNS + 1]:
                    del self._runs[old]
                self._runs[name] = run
            return self._runs[name]

    def base_of(self, name: str, wanted: str) -> str:
        """The run to compare with: the wanted one, the given baseline, or the next older one."""
        name, names = self.resolve(name), self.names
        if wanted:
            return wanted
        if self.baseline not in ("", name):
            return self.baseline
        at = names.index(name)
        others = names[at + 1 :] + names[:at][::-1]
        return next((other for other in others if other not in self.unreadable), "")

    def add_baseline(self, baseline: Trace | Source, load: Loader) -> None:
        """Reads it at once, so that a wrong path fails at the start."""
        if isinstance(baseline, Trace):
            self.baseline = self.add(baseline.run or "baseline", lambda: baseline)
            return
        trace, place = load([baseline], None), place_of([baseline])
        # Named by place and run, so that an address keeps its baseline when the place gains a run.
        own_end, end = _distinct_ends(self._place, place)
        if own_end and end:
            self._labels = {name: _within(own_end, name) for name in self.names}
        for run in xtrace.runs([baseline]) if trace.run else [""]:
            loader = (lambda: trace) if run == trace.run else partial(load, [baseline], run)
            name = self.add(_within(place, run) or "bytes", loader)
            if end:
                self._labels[name] = _within(end, run)
            if run == trace.run:
                self.baseline = name
        self.baseline = self.baseline or self.add(_within(place, trace.run), lambda: trace)


def place_of(sources: Sequence[Source]) -> str:
    """The path, where there is just one."""
    if len(sources) == 1 and isinstance(sources[0], str | os.PathLike):
        return public_url(os.fspath(sources[0])).removeprefix("./").rstrip("/") or "/"
    return ""


def _within(place: str, run: str) -> str:
    is_named = not run or f"/{place}".endswith(f"/{run}")
    return printable(place if is_named else f"{place}/{run}" if place else run)


def _distinct_ends(one: str, other: str) -> tuple[str, str]:
    """Two paths without the folders that they share. Empty for one that is unknown."""
    levels = one.split("/"), other.split("/")
    folders = zip(levels[0][:-1], levels[1][:-1], strict=False)
    shared = len(list(takewhile(lambda pair: pair[0] == pair[1], folders)))
    return "/".join(levels[0][shared:]), "/".join(levels[1][shared:])
