"""Reduces a lane to what a window of so many columns can show, by binary search alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xtrace.analysis.timeline.lanes import Lane
from xtrace.base.arrays import Flags, Floats, Ints

_FILL_LEVELS = 4  # neighbouring columns merge only if they are about equally full

Light = Callable[[int, int], Flags]  # which of the spans from one row to another are wanted


class Boxes(NamedTuple):
    """A box is one span, or stands for several that are each narrower than a column."""

    start: Ints
    length: Ints
    row: Ints  # the span, or the one that holds the middle of their time
    spans: Ints
    fill: Floats  # the share of the box that its spans cover
    is_lit: Flags
    lit_fill: Floats  # the share of it that its wanted spans cover


def boxes(lane: Lane, begin: int, end: int, columns: int, light: Light | None = None) -> Boxes:
    """At most one box per column. A column with any wanted span shows a wanted one."""
    low = max(int(np.searchsorted(lane.start, begin, "right")) - 1, 0)
    low += int(lane.start[low] + lane.covered[low + 1] - lane.covered[low] < begin)
    high = max(int(np.searchsorted(lane.start, end, "right")), low)
    lit = None if light is None else light(low, high)
    if high - low <= columns:
        return _single(lane, np.arange(low, high), lit)

    edges = begin + (np.arange(columns + 1) * (max(end - begin, columns) / columns)).astype(int)
    at = (np.searchsorted(lane.start, edges, "right") - 1).clip(0)
    into, length = edges - lane.start[at], lane.length(at)
    until = lane.covered[at] + into.clip(0, length)
    first = (at + (into >= np.maximum(length, 1)))[:-1].clip(low, high)
    last = np.searchsorted(lane.start, edges[1:]).clip(low, high)
    used = np.flatnonzero(last > first)
    first, last, time = first[used], last[used], np.diff(until)[used]
    middle = np.searchsorted(lane.covered, until[used] + time // 2, "right") - 1
    row = middle.clip(first, last - 1)
    is_lit, lit_time = np.ones(len(row), bool), time
    if lit is not None and not lit.all():
        row = _prefer(np.flatnonzero(lit) + low, row, first, last)
        is_lit = lit[row - low]
        lit_time = _wanted_time(lane, low, lit, at, into.clip(0, length))[used]

    alone = (last - first == 1) | (lane.length(row) >= edges[1] - edges[0])
    rows = np.unique(row[alone])
    singles = _single(lane, rows, None if lit is None else lit[rows - low])
    if alone.all():
        return singles
    crowds = _crowds(
        lane, edges, *(part[~alone] for part in (used, row, first, last, time, is_lit, lit_time))
    )
    joined = [np.concatenate(pair) for pair in zip(crowds, singles, strict=True)]
    order = np.argsort(joined[0], kind="stable")
    return Boxes(*(column[order] for column in joined))


def _single(lane: Lane, rows: Ints, lit: Flags | None) -> Boxes:
    ones = np.ones(len(rows), np.int64)
    is_lit = ones > 0 if lit is None else lit
    fill = np.ones(len(rows))
    return Boxes(lane.start[rows], lane.length(rows), rows, ones, fill, is_lit, fill * is_lit)


def _wanted_time(lane: Lane, low: int, lit: Flags, at: Ints, into: Ints) -> Ints:
    """By column. Each edge lies `into` the span `at`, and `lit` begins at the row `low`."""
    lengths = np.zeros(len(lit) + 1, np.int64)
    np.subtract(lane.covered[low + 1 :][: len(lit)], lane.covered[low:][: len(lit)], lengths[:-1])
    lengths[:-1] *= lit
    own = (at - low).clip(0)
    whole_spans = np.add.reduceat(lengths, own)[:-1] * (np.diff(own) > 0)
    time: Ints = whole_spans + np.diff(into * ((lengths[own] > 0) & (at >= low)))
    return time


def _prefer(wanted: Ints, row: Ints, first: Ints, last: Ints) -> Ints:
    """Replace each row by the nearest wanted one of its column, if there is any."""
    if not len(wanted):
        return row
    begin, end = np.searchsorted(wanted, first), np.searchsorted(wanted, last)
    nearest = np.minimum(np.searchsorted(wanted, row), end - 1).clip(0)
    return np.where(end > begin, wanted[nearest], row)


def _crowds(
    lane: Lane,
    edges: Ints,
    column: Ints,
    row: Ints,
    first: Ints,
    last: Ints,
    time: Ints,
    lit: Flags,
    lit_time: Ints,
) -> Boxes:
    """Join the neighbouring columns that look the same."""
    width = np.diff(edges)[column]
    looks = (
        lane.key[row],
        lit,
        *(np.ceil(_FILL_LEVELS * part / width) for part in (time, lit_time)),
    )
    opens = np.append(True, (np.diff(column) != 1) | np.diff(looks).any(axis=0))
    head = np.flatnonzero(opens)
    tail = np.append(head[1:], [len(row)]) - 1
    start = edges[column[head]]
    length = edges[column[tail] + 1] - start
    fill, lit_fill = (np.add.reduceat(part, head) / length for part in (time, lit_time))
    spans = last[tail] - first[head]
    return Boxes(start, length, row[(head + tail) // 2], spans, fill, lit[head], lit_fill)


def wide(lane: Lane, begin: int, end: int, columns: int) -> Boxes:
    """Only the spans that are wider than a column."""
    low = max(int(np.searchsorted(lane.start, begin, "right")) - 1, 0)
    high = int(np.searchsorted(lane.start, end, "right"))
    is_wide = np.diff(lane.covered[low : high + 1]) >= (end - begin) / columns
    return _single(lane, low + np.flatnonzero(is_wide), None)
