"""The runs under the paths that a dashboard was started with. A request can name nothing else.

What is kept here depends on the files and the arguments alone, so tabs cannot affect each other.
"""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import xtrace
from xtrace import Source, Trace, XtraceError
from xtrace.api.run_list import ListedRun, RunList
from xtrace.base.urls import public_url
from xtrace.base.wording import printable, some
from xtrace_dash.run import Run

Loader = Callable[[Sequence[Source], str | None], Trace]
_KEPT_RUNS = 3  # besides the first


class Shelf:
    """The runs under some paths, as they were last listed."""

    def __init__(self, sources: Sequence[Source], load: Loader) -> None:
        self.load = partial(load, sources)
        self.place = place_of(sources)
        self.name_prefix = self.label_prefix = ""
        self._list = RunList(sources)
        self.runs: list[ListedRun] = self._list.read(looks_for_damage=False)

    def refresh(self) -> None:
        with suppress(XtraceError):  # a run that is gone says so when it is opened
            self.runs = self._list.read(looks_for_damage=True)


class _Entry(NamedTuple):
    load: Callable[[], Trace]
    label: str
    files: Hashable = ()
    is_damaged: bool = False
    lacks: XtraceError | None = None  # for a folder without a capture


class Library:
    def __init__(self, name: str, trace: Trace, shelf: Shelf | None = None) -> None:
        self.first = printable(name)
        self.baseline = ""  # what Compare starts with
        self.aliases: dict[str, str] = {}  # the names of runs before a second logdir was added
        self._own_shelf, self._shelves = shelf, [shelf] if shelf else []
        self._baseline_entry: _Entry | None = None
        self._runs = {self.first: Run(trace)}
        self._entries: dict[str, _Entry] = {}  # each shelf's newest first
        self._failures: dict[tuple[str, Hashable], XtraceError] = {}  # by name and files
        self._loading, self._listing = threading.Lock(), threading.Lock()
        self._list()

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    @property
    def unreadable(self) -> dict[str, XtraceError]:
        """The newer runs that `first` stands in for."""
        newer = takewhile(self.first.__ne__, self.names)
        return {name: error for name in newer if (error := self._failure(name))}

    def label(self, name: str) -> str:
        return self._entries[name].label

    def mark(self, name: str) -> str:
        """What is known to be wrong with a run, in a word or two."""
        entry, run = self._entries[name], self._runs.get(name)
        if self._failure(name):
            return "empty" if entry.lacks else "unreadable"
        findings = xtrace.check(run.trace).findings if run else []
        is_damaged = entry.is_damaged or any(f.code == "damaged-capture" for f in findings)
        return "damaged" if is_damaged else ""

    def refresh(self) -> None:
        """Finds the runs that have come, gone or changed."""
        with self._listing:
            for shelf in self._shelves:
                shelf.refresh()
            self._list()

    def resolve(self, name: str) -> str:
        name = name or self.first
        if name in self._entries:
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
                run = Run(self._load(name))
                for old in [other for other in self._runs if other != self.first][: 1 - _KEPT_RUNS]:
                    del self._runs[old]
                self._runs[name] = run
            return self._runs[name]

    def bases(self) -> dict[str, str]:
        """For each run, the one to compare with: the given baseline, or the next older one."""
        readable = [name for name in self.names if not self._failure(name)]
        following = dict(zip(readable, [*readable[1:], *readable[-2:-1]], strict=False))
        return {
            name: following.get(name, "") if self.baseline in ("", name) else self.baseline
            for name in self.names
        }

    def base_of(self, name: str, wanted: str) -> str:
        return wanted or self.bases()[self.resolve(name)]

    def note_failure(self, name: str, error: XtraceError) -> None:
        self._failures[name, self._entries[name].files] = error

    def add_baseline(self, baseline: Trace | Source, load: Loader) -> None:
        """Reads it at once, so that a wrong path fails at the start."""
        if isinstance(baseline, Trace):
            self._set_baseline(baseline.run or "baseline", "", baseline)
            return
        trace, place = load([baseline], None), place_of([baseline])
        own_end, end = _distinct_ends(self._own_shelf.place if self._own_shelf else "", place)
        if self._own_shelf and end:
            self._own_shelf.label_prefix = own_end
        if trace.run:
            # Named by place and run, so that an address keeps its baseline when the place gains one.
            shelf = Shelf([baseline], load)
            shelf.name_prefix, shelf.label_prefix = place, end or place
            self._shelves.append(shelf)
        self._set_baseline(_within(place, trace.run) or "bytes", _within(end, trace.run), trace)

    def _set_baseline(self, name: str, label: str, trace: Trace) -> None:
        self.baseline = printable(name)
        while self.baseline in self._entries:
            self.baseline += " (baseline)"
        self._baseline_entry = _Entry(lambda: trace, label or self.baseline)
        self._list()

    def _list(self) -> None:
        entries: dict[str, _Entry] = {}
        for shelf in self._shelves:
            for name, files, is_damaged, lacks in shelf.runs:
                load, label = partial(shelf.load, name), _within(shelf.label_prefix, name)
                entry = _Entry(load, label, files, is_damaged, lacks)
                entries.setdefault(_within(shelf.name_prefix, name), entry)
        if self._own_shelf:
            self.aliases |= _former_names([printable(run.name) for run in self._own_shelf.runs])
        run = self._runs[self.first]
        if self.first not in entries and self.aliases.get(self.first) in entries:
            self._runs[self.aliases[self.first]] = run
            self.first = self.aliases[self.first]
        if self.first not in entries:
            entries = {self.first: _Entry(lambda: run.trace, self.first), **entries}
        if self._baseline_entry:
            entries[self.baseline] = self._baseline_entry
        self.aliases = {old: new for old, new in self.aliases.items() if new in entries}
        self._entries = entries

    def _load(self, name: str) -> Trace:
        entry = self._entries[name]
        if entry.lacks:
            raise XtraceError(entry.lacks.message)
        try:
            trace = entry.load()
        except XtraceError as error:
            self.note_failure(name, error)
            raise
        self._failures.pop((name, entry.files), None)
        return trace

    def _failure(self, name: str) -> XtraceError | None:
        entry = self._entries[name]
        return entry.lacks or self._failures.get((name, entry.files))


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


def _former_names(names: list[str]) -> dict[str, str]:
    """A run's name gains its logdir once there is a second logdir. Addresses from before hold."""
    ends = defaultdict(list)
    for name in names:
        levels = name.split("/")
        for depth in range(1, len(levels)):
            ends["/".join(levels[depth:])].append(name)
    return {end: found[0] for end, found in ends.items() if len(found) == 1 and end not in names}
