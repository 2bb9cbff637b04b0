"""Reduces a lane to what a window of so many columns can show, by binary search alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xtrace.arrays import Flags, Floats, Ints, sum_by
from xtrace.timeline.lanes import Lane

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
    is_lit = np.ones(len(row), bool)
    if lit is not None:
        row = _prefer(np.flatnonzero(lit) + low, row, first, last)
        is_lit = lit[row - low]

    alone = (last - first == 1) | (lane.length(row) >= edges[1] - edges[0])
    rows = np.unique(row[alone])
    singles = _single(lane, rows, None if lit is None else lit[rows - low])
    if alone.all():
        return singles
    crowds = _crowds(
        lane, edges, *(part[~alone] for part in (used, row, first, last, time, is_lit))
    )
    joined = [np.concatenate(pair) for pair in zip(crowds, singles, strict=True)]
    order = np.argsort(joined[0], kind="stable")
    return Boxes(*(column[order] for column in joined))


def _single(lane: Lane, rows: Ints, lit: Flags | None) -> Boxes:
    ones = np.ones(len(rows), np.int64)
    is_lit = ones > 0 if lit is None else lit
    return Boxes(lane.start[rows], lane.length(rows), rows, ones, np.ones(len(rows)), is_lit)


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
) -> Boxes:
    """Join the neighbouring columns that look the same."""
    level = np.ceil(_FILL_LEVELS * time / np.diff(edges)[column])
    key = lane.key[row]
    same = (np.diff(column) == 1) & (key[1:] == key[:-1]) & (np.diff(level) == 0)
    opens = np.append(True, ~same | (lit[1:] != lit[:-1]))
    head = np.flatnonzero(opens)
    tail = np.append(head[1:], len(row)) - 1
    start = edges[column[head]]
    length = edges[column[tail] + 1] - start
    fill = sum_by(np.cumsum(opens) - 1, time, len(head)) / length
    return Boxes(start, length, row[(head + tail) // 2], last[tail] - first[head], fill, lit[head])
