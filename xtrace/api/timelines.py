"""The timelines of one run, as front ends use them. Times are picoseconds of the run's clock."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import numpy as np

from xtrace.analysis.timeline import focus as focusing
from xtrace.analysis.timeline import gaps, matches, pixels, spans, store
from xtrace.analysis.timeline.focus import Focus
from xtrace.analysis.timeline.lanes import (
    HOST,
    IDLE,
    IDLE_LANE,
    LOST,
    OP,
    PATH,
    PROGRAM,
    SCOPE,
    STEP,
    TURN,
)
from xtrace.analysis.timeline.matches import SearchMatch, Viewport
from xtrace.analysis.timeline.names import Name, NameTable, name_table, names
from xtrace.analysis.timeline.pixels import Boxes
from xtrace.analysis.timeline.spans import SAME_LENGTH, Place, Span
from xtrace.analysis.timeline.store import Built, Group, LaneStore
from xtrace.analysis.waiting.windows import windows
from xtrace.base.arrays import Array, Ints
from xtrace.base.errors import XtraceError
from xtrace.trace import Trace, view_of, whole_of

__all__ = [
    "HOST",
    "IDLE",
    "IDLE_LANE",
    "LOST",
    "OP",
    "PATH",
    "PROGRAM",
    "SAME_LENGTH",
    "SCOPE",
    "STEP",
    "TURN",
    "Boxes",
    "Built",
    "Focus",
    "Group",
    "Name",
    "NameTable",
    "Place",
    "SearchMatch",
    "Span",
    "Timelines",
    "Viewport",
]


class Timelines:
    def __init__(self, trace: Trace, keeps_events: bool = False) -> None:
        """With `keeps_events`, a run that fits in memory is read again only once."""
        self._whole = whole_of(trace)
        self._whole.merged.keeps_events |= keeps_events and store.fits_in_memory(self._whole)
        self._lanes = LaneStore(self._whole)
        self._reading = threading.Lock()

    @property
    def has_events(self) -> bool:
        return len(self._whole.merged.timelines) == len(self._whole.cores)

    @property
    def name_table(self) -> NameTable:
        return name_table(self._whole)

    def read_events(self) -> None:
        """Call before a rescan, so that requests that arrive together share one."""
        if self._whole.merged.keeps_events:
            with self._reading:
                self._whole.map_timelines(lambda *_: None)

    def prepare(self) -> None:
        """Do now what the first zoom or step filter would otherwise wait for."""
        if self._whole.merged.keeps_events:
            self.read_events()
            focusing.texts(self._whole)
            for group in store.groups(self._whole).values():
                self._lanes.get([group])

    def groups(self, selected: Trace) -> list[Group]:
        return list(store.groups(view_of(selected)).values())

    def extent(self, selected: Trace | None = None) -> tuple[int, int] | None:
        """From the first op to the last, of the selection or else of the whole run."""
        return store.extent(self._whole if selected is None else view_of(selected))

    def bounds(self) -> tuple[int, int]:
        return store.bounds(self._whole)

    def focus(self, selected: Trace, text: str = "") -> Focus:
        return Focus(view_of(selected), text, self._whole)

    def build(self, ids: Sequence[str]) -> list[Built]:
        known = store.groups(self._whole)
        if unknown := [name for name in ids if name not in known]:
            raise XtraceError(f"This run has no timeline {unknown[0]!r}. Reload the page.")
        return self._lanes.get([known[name] for name in ids])

    def window(
        self, focus: Focus, built: Built, times: tuple[int, int], columns: int, levels: int | None
    ) -> dict[int, pixels.Boxes]:
        return focusing.window(focus, built, *times, columns, levels)

    def names(self, built: Built, lane: int, rows: Array) -> tuple[list[Name], Ints]:
        """The distinct names of these spans, and the position of each span's among them."""
        own = built.by_position[lane]
        keys, of_row = np.unique(own.key[rows], return_inverse=True)
        return names(self._whole, built, own, keys), of_row

    def durations(self, built: Built, lane: int, rows: Array) -> Ints:
        """What these spans count for. A module's span counts for its whole pass."""
        return store.durations(built, built.by_position[lane], rows)

    def has(self, place: spans.Place) -> bool:
        if place.group not in store.groups(self._whole):
            return False
        lane = self.build([place.group])[0].by_position.get(place.lane)
        return lane is not None and 0 <= place.row < len(lane.start)

    def span(self, place: spans.Place) -> spans.Span:
        return spans.span_at(self._whole, self._holder(place), place.lane, place.row)

    def beside(self, place: spans.Place, forward: bool) -> spans.Place:
        """The next or the previous span of the lane, or stretch of the track. At the end, the same."""
        return spans.beside(self._holder(place), place, forward)

    def next_match(
        self,
        focus: Focus,
        after: spans.Place | None,
        forward: bool,
        sight: matches.Viewport | None = None,
    ) -> matches.SearchMatch | None:
        """The match after a span, or else the first in sight, or else the first of all."""
        self.read_events()
        if after is None and sight is not None:
            return matches.match_in_sight(self._lanes, focus, sight, forward)
        if after is not None:
            self._holder(after)
        return matches.next_match(self._lanes, focus, after, forward)

    def step_times(self, number: int) -> tuple[int, int]:
        """When a step of the whole job starts and stops."""
        found = windows(self._whole.merged)
        [row] = np.flatnonzero(found.number == number).tolist()
        return int(found.start[row]), int(found.stop[row])

    def idle_step(self, selected: Trace, cause: str) -> gaps.IdleStep | None:
        return gaps.idle_step(view_of(selected), cause)

    def longest_gap(self, group: str, times: tuple[int, int]) -> spans.Place | None:
        self.read_events()
        return gaps.longest_gap(self.build([group])[0], *times)

    def _holder(self, place: spans.Place) -> Built:
        [built] = self.build([place.group])
        if not self.has(place):
            raise XtraceError("This run has no such span. Reload the page.")
        return built
