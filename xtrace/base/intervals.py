"""Arithmetic on spans of time, in int64 picoseconds. Compiled where the install allows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace.base import limits, native
from xtrace.base.arrays import MISSING, Codes, Flags, Ints, ints, ranges_of, sum_by

_MANY_TIMES = 8  # per span; it is then quicker to look up the spans among the times


class Spans(NamedTuple):
    start: Ints
    end: Ints

    @classmethod
    def none(cls) -> Spans:
        return cls(ints(), ints())

    def union(self) -> Spans:
        """The same time as disjoint spans in order."""
        if not len(self.start):
            return self
        order = np.argsort(self.start, kind="stable")
        start, reach = self.start[order], np.maximum.accumulate(self.end[order])
        opens = np.append(True, start[1:] > reach[:-1])
        return Spans(start[opens], reach[np.append(opens[1:], True)])

    def overlap(self, start: Ints, end: Ints) -> Ints:
        """How much of each given span these spans cover. These must be disjoint and in order."""
        return self._covered_until(end) - self._covered_until(start)

    def holding(self, time: Ints) -> Ints:
        """The last span that starts at or before each time, if it still holds it; else -1."""
        if not len(self.start):
            return np.full(len(time), -1)
        if len(time) > _MANY_TIMES * len(self.start) and (time[1:] >= time[:-1]).all():
            firsts = np.maximum.accumulate(np.searchsorted(time, self.start))
            lengths = np.diff(firsts, prepend=0, append=len(time))
            row = np.repeat(np.arange(-1, len(self.start)), lengths)
        else:
            row = np.searchsorted(self.start, time, "right") - 1
        return np.where((row >= 0) & (time <= self.end[row]), row, -1)

    def shifted(self, by: int) -> Spans:
        return Spans(self.start + by, self.end + by)

    def within(self, other: Spans) -> Spans:
        """The time that both cover. Each must be disjoint and in order."""
        cuts = np.sort(np.concatenate([*self, *other])) if len(self.start) else ints()
        start, end = cuts[:-1], cuts[1:]
        is_shared = (self.overlap(start, end) > 0) & (other.overlap(start, end) > 0)
        return Spans(start[is_shared], end[is_shared]).union()

    def _covered_until(self, time: Ints) -> Ints:
        if not len(self.start):
            return np.zeros(len(time), np.int64)
        through = np.cumsum(self.end - self.start)
        row = np.searchsorted(self.start, time, "right") - 1
        return np.where(row >= 0, through[row] - np.maximum(self.end[row] - time, 0), 0)


def time_order(start: Ints, duration: Ints) -> Ints | None:
    """The order by start, longer first on ties, or None if the events are in it already."""
    doubtful = np.flatnonzero(start[1:] <= start[:-1])
    after = doubtful + 1
    if ((start[after] == start[doubtful]) & (duration[after] <= duration[doubtful])).all():
        return None
    # Lines are nearly sorted, which a stable sort exploits and a lexsort of everything cannot.
    order = np.argsort(start, kind="stable")
    ordered = start[order]
    ties = ordered[1:] == ordered[:-1]
    tied = np.flatnonzero(np.append(ties, False) | np.append(False, ties))
    rows = order[tied]
    order[tied] = rows[np.lexsort((-duration[rows], start[rows]))]
    return order


def self_times(start: Ints, duration: Ints) -> Ints:
    """Each duration less those of its direct children. A child lies wholly within its parent."""
    self_time = np.empty_like(duration)
    if len(start):
        write_self_times(start, duration, self_time)
    return self_time


def write_self_times(start: Ints, duration: Ints, out: Ints) -> tuple[int, int]:
    """For one or more events, whose `extent` it returns. `out` may be `start` itself."""
    if native.is_enabled():
        from xtrace.base.native import _sweep

        stack = np.empty((len(start), 3), np.int64)  # only what is written becomes resident
        return _sweep.nest(start, duration, stack, out)
    found, parent = extent(start, duration), parents(start, duration)
    inside = parent >= 0
    out[:] = np.maximum(duration - sum_by(parent[inside], duration[inside], len(parent)), 0)
    return found


def parents(start: Ints, duration: Ints) -> Ints:
    """The row of the event that each one lies directly within, or -1. A loop in Python."""
    found: list[int] = []
    stack: list[tuple[int, int, int]] = []
    for row, (begin, end) in enumerate(
        zip(start.tolist(), (start + duration).tolist(), strict=True)
    ):
        while stack and not (stack[-1][0] <= begin and end <= stack[-1][1]):
            stack.pop()
        found.append(stack[-1][2] if stack else -1)
        stack.append((begin, end, row))
    return ints(found)


def extent(start: Ints, duration: Ints) -> tuple[int, int]:
    """The first start and the last end of one or more events."""
    if not native.is_enabled():
        return int(start.min()), int((start + duration).max())
    from xtrace.base.native import _sweep

    return _sweep.extent(start, duration)


class Tally(NamedTuple):
    """Sums over the events of each op."""

    executions: Ints
    self_time: Ints
    total: Ints

    def plus(self, other: Tally) -> Tally:
        return Tally(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))


def tally(group: Codes, self_time: Ints, duration: Ints, size: int, rows: Spans) -> Tally:
    """Sums by group over the events in some ranges of rows."""
    if not native.is_enabled():
        chosen = ranges_of(*rows)
        measures = (np.ones_like(chosen), self_time[chosen], duration[chosen])
        return Tally(*(sum_by(group[chosen], measure, size) for measure in measures))
    from xtrace.base.native import _sweep

    sums = np.zeros((size, len(Tally._fields)), np.int64)
    _sweep.tally(group, self_time, duration, rows.start, rows.end, sums)
    return Tally(*(column.copy() for column in sums.T))


def outermost(end: Ints) -> Flags:
    """Which spans lie inside no earlier one. They are in time order."""
    return end > np.append([MISSING], np.maximum.accumulate(end))[:-1]


class Nesting:
    """Which span is the innermost at any time. Of spans that merely overlap, it is the later."""

    def __init__(self, start: Ints, end: Ints) -> None:
        """The spans are in time order."""
        self._cuts = np.sort(np.concatenate([start, end]))
        self._holder = np.full(len(self._cuts) + 1, -1)  # of the piece of time before each cut
        self.parent = np.full(len(start), -1)
        begin, stop = (np.searchsorted(self._cuts, times, "right") for times in (start, end))
        rows = np.arange(len(start))
        # Peel off the outermost spans, a level at a time, and let inner levels paint over them.
        for _ in range(limits.MAX_NAME_DEPTH):
            if not len(rows):
                break
            is_outer = outermost(stop[rows])
            outer, rows = rows[is_outer], rows[~is_outer]
            self.parent[outer] = self._holder[begin[outer]]
            until = np.minimum(stop[outer], np.append(begin[outer][1:], [len(self._holder)]))
            self._holder[ranges_of(begin[outer], until)] = np.repeat(outer, until - begin[outer])

    def at(self, times: Ints) -> Ints:
        """The span's row for each time, or -1."""
        return self._holder[np.searchsorted(self._cuts, times, "right")]


class Sweep(NamedTuple):
    busy: Ints  # per segment: time that its events add to the union of all events
    reach: Ints  # per segment: the latest end so far
    gaps: Spans


def sweep(start: Ints, duration: Ints, bounds: Ints, shortest_gap: int) -> Sweep:
    """Walk events in order, in non-empty segments between `bounds`, which run from 0 to the end."""
    if not len(start):
        return Sweep(ints(), ints(), Spans.none())
    if native.is_enabled():
        from xtrace.base.native import _sweep

        segments = np.empty((len(bounds) - 1, 2), np.int64)
        gaps = np.empty((len(start), 2), np.int64)  # only the rows that are written become resident
        count = _sweep.sweep(start, duration, bounds, shortest_gap, segments, gaps)
        return Sweep(segments[:, 0], segments[:, 1], Spans(*gaps[:count].T.copy()))
    reach = np.maximum.accumulate(start + duration)
    before = np.append(start[0], reach[:-1])
    added = np.maximum(start + duration - np.maximum(before, start), 0)
    is_gap = start - before >= shortest_gap
    found = Spans(before[is_gap], start[is_gap])
    return Sweep(np.add.reduceat(added, bounds[:-1]), reach[bounds[1:] - 1], found)


def depths(start: Ints, end: Ints) -> Ints:
    """How many earlier spans are still open at the start of each. They are in time order."""
    ended = np.searchsorted(np.sort(np.maximum(end, start + 1)), start, "right")
    return np.arange(len(start)) - ended
