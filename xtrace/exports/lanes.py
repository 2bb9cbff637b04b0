"""Spreads spans over lanes so that on each lane any two are nested or apart."""

from __future__ import annotations

import numpy as np

from xtrace.arrays import Flags, Ints

_MOST_PEELED_LEVELS = 32


def lanes(start: Ints, end: Ints, holds: Flags) -> Ints:
    """The first lane with room for each span. They come by start, the longer first on ties.

    Only a span that `holds` may have others inside: a kernel that merely runs during another
    on a second stream must not look like a part of it.
    """
    lane = np.zeros(len(start), np.int64)
    if len(start):
        # Groups of touching spans are independent, and only those with a conflict need a loop.
        group = np.cumsum(_is_outermost(start, end))
        rows = np.flatnonzero(np.isin(group, group[_conflicts(start, end, holds)]))
        lane[rows] = _first_fit(start[rows].tolist(), end[rows].tolist(), holds[rows].tolist())
    return lane


def _is_outermost(start: Ints, end: Ints) -> Flags:
    return np.append(True, start[1:] >= np.maximum.accumulate(end)[:-1])


def _conflicts(start: Ints, end: Ints, holds: Flags) -> Flags:
    """Peel off one level at a time, and mark what sticks out of the span around it."""
    conflicts = np.zeros(len(start), bool)
    rows = np.arange(len(start))
    for _ in range(_MOST_PEELED_LEVELS):
        if not len(rows):
            break
        is_outer = _is_outermost(start[rows], end[rows])
        around = rows[is_outer][np.cumsum(is_outer) - 1][~is_outer]
        rows = rows[~is_outer]
        fits = (end[rows] <= end[around]) & (holds[around] | (start[rows] == end[rows]))
        conflicts[rows[~fits]] = True
        rows = rows[fits]
    conflicts[rows] = True
    return conflicts


def _first_fit(starts: list[int], ends: list[int], holding: list[bool]) -> list[int]:
    stacks: list[list[tuple[int, bool]]] = []  # of each lane, the spans that are open
    found = []
    for start, end, holds in zip(starts, ends, holding, strict=True):
        lane = 0
        for stack in stacks:
            while stack and stack[-1][0] <= start:
                stack.pop()
            if not stack or (end <= stack[-1][0] and (stack[-1][1] or start == end)):
                break
            lane += 1
        else:
            stacks.append([])
        stacks[lane].append((end, holds))
        found.append(lane)
    return found
