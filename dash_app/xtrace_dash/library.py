"""The runs that a dashboard was started with. A request can name one of these and nothing else.

What is kept here depends on the files and the arguments alone, so tabs cannot affect each other.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache

from xtrace import Source, Trace, XtraceError
from xtrace.number_lists import parse_numbers
from xtrace.reports import Summary, subtree_pattern
from xtrace.timeline import Focus, Timelines
from xtrace.wording import printable, some
from xtrace_dash.query import Filters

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
        return self.trace.select(
            filters.module or None,
            parse_numbers("core", filters.core),
            parse_numbers("step", filters.step),
            filters.phase.split(",") if filters.phase else None,
            filters.program.split(",") if filters.program else None,
            filters.series or None,
        )

    def _summary(self, filters: Filters) -> Summary:
        return self.select(filters).summary()

    def _focus(self, filters: Filters, text: str) -> Focus:
        return self.timelines.focus(self.select(filters), text)


class Library:
    def __init__(self, name: str, trace: Trace) -> None:
        self.first = printable(name)
        self.baseline = ""  # what Compare starts with
        self._loaders: dict[str, Callable[[], Trace]] = {self.first: lambda: trace}
        self._runs = {self.first: Run(trace)}
        self._loading = threading.Lock()

    @property
    def names(self) -> list[str]:
        return list(self._loaders)

    def add(self, name: str, load: Callable[[], Trace]) -> str:
        unique, number = printable(name), 1
        while unique in self._loaders:
            unique = f"{printable(name)} ({(number := number + 1)})"
        self._loaders[unique] = load
        return unique

    def run(self, name: str) -> Run:
        name = name or self.first
        if name not in self._loaders:
            raise XtraceError(
                f"This dashboard has no run {name!r}. It has: {some(self.names, 6)}. "
                "To see another, start `xtrace view` with its path."
            )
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
        name, names = name or self.first, self.names
        if wanted:
            return wanted
        if self.baseline not in ("", name):
            return self.baseline
        at = names.index(name)
        return next(iter(names[at + 1 :] + names[:at][::-1]), "")

    def add_baseline(self, baseline: Trace | Source, load: Loader) -> None:
        """Reads it at once, so that a wrong path fails at the start."""
        if isinstance(baseline, Trace):
            trace, name = baseline, baseline.run or "baseline"
        else:
            trace, name = load([baseline], None), _name(baseline)
        self.baseline = self.add(name, lambda: trace)


def _name(source: Source) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source).removeprefix("./").rstrip("/") or "/"
    return "bytes"
