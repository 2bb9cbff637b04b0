"""Spreads spans over lanes so that on each lane any two are apart, or nested if they may be."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from xtrace.base.arrays import Flags, Ints

_MOST_NESTED_LEVELS = 256


def pack(start: Ints, end: Ints, holds: Flags | None = None, most: int = 0) -> Iterator[Ints]:
    """The rows of each lane. A span gets the first lane that has room for it.

    Spans come by start, the longer first on ties. Only one that `holds` may have others inside:
    a kernel that merely runs during another on a second stream must not look like a part of it.
    If `most` limits the lanes, the last takes all the rest.
    """
    rows, lanes = np.arange(len(start)), 1
    while len(rows) and lanes != most:
        fits = _first_fit(start, end) if holds is None else _nested_fit(start, end, holds[rows])
        yield rows[fits]
        rows, start, end, lanes = rows[~fits], start[~fits], end[~fits], lanes + 1
    if len(rows):
        yield rows


def lane_numbers(start: Ints, end: Ints, holds: Flags) -> Ints:
    lane = np.zeros(len(start), np.int64)
    for number, rows in enumerate(pack(start, end, holds)):
        lane[rows] = number
    return lane


def _nested_fit(start: Ints, end: Ints, holds: Flags) -> Flags:
    """Fill a lane from the outside in, each level with what lies within the level above."""
    fits = np.zeros(len(start), bool)
    rows = np.arange(len(start))
    for _ in range(_MOST_NESTED_LEVELS):
        if not len(rows):
            break
        is_outer = _first_fit(start[rows], end[rows])
        fits[rows[is_outer]] = True
        around = rows[is_outer][np.cumsum(is_outer) - 1][~is_outer]
        rows = rows[~is_outer]
        rows = rows[(end[rows] <= end[around]) & (holds[around] | (start[rows] == end[rows]))]
    return fits


def _first_fit(start: Ints, end: Ints) -> Flags:
    fits: Flags = np.append(True, start[1:] >= np.maximum.accumulate(end)[:-1])
    if fits.all():
        return fits
    # Follow each fitting span to the first that starts after it, doubling the stride each round.
    size = len(start)
    after = np.append(np.maximum(np.searchsorted(start, end), np.arange(1, size + 1)), size)
    fits = np.append(fits, True)
    while not fits[reached := after[fits]].all():
        fits[reached] = True
        after = after[after]
    return fits[:-1]
