"""The timelines of one run, as front ends use them. Times are picoseconds of the run's clock."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from xtrace.errors import XtraceError
from xtrace.timeline import pixels, spans, store
from xtrace.timeline.store import Built, Focus, Group, LaneStore, Name
from xtrace.trace import Trace, view_of, whole_of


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

    def read_events(self) -> None:
        """Call before a rescan, so that requests that arrive together share one."""
        if self._whole.merged.keeps_events:
            with self._reading:
                self._whole.map_timelines(lambda *_: None)

    def prepare(self) -> None:
        """Do now what the first zoom or step filter would otherwise wait for."""
        if self._whole.merged.keeps_events:
            self.read_events()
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
        return Focus(view_of(selected), text)

    def build(self, ids: Sequence[str]) -> list[Built]:
        known = store.groups(self._whole)
        if unknown := [name for name in ids if name not in known]:
            raise XtraceError(f"This run has no timeline {unknown[0]!r}. Reload the page.")
        return self._lanes.get([known[name] for name in ids])

    def window(
        self, focus: Focus, built: Built, times: tuple[int, int], columns: int, levels: int | None
    ) -> dict[int, pixels.Boxes]:
        return store.window(focus, built, *times, columns, levels)

    def name(self, built: Built, lane: int, key: int) -> Name:
        return store.name(self._whole, built, built.lanes[lane], key)

    def span(self, place: spans.Place) -> spans.Span:
        [built] = self.build([place.group])
        has_lane = 0 <= place.lane < len(built.lanes)
        if not (has_lane and 0 <= place.row < len(built.lanes[place.lane].start)):
            raise XtraceError("This run has no such span. Reload the page.")
        return spans.span_at(self._whole, built, place.lane, place.row)

    def next_match(
        self, focus: Focus, after: spans.Place | None, forward: bool
    ) -> spans.Match | None:
        self.read_events()
        if after is not None:
            self.span(after)  # which refuses a place that is not there
        return spans.next_match(self._lanes, focus, after, forward)
