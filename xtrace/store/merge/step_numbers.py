"""Numbers the steps, so that one number means one step on every core."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xtrace.base.arrays import Array, Ints, join, one_copy, sorted_distinct
from xtrace.store.merge.model import Core


@dataclass(eq=False)
class _Stretch:
    """The steps of one series on one core. Times are in the run's clock."""

    core: Core
    rows: Ints
    numbers: Ints
    is_marked: bool  # the numbers are the capture's own

    @property
    def start(self) -> Ints:
        return self.core.summary.steps.start[self.rows] + self.core.offset

    @property
    def end(self) -> Ints:
        return self.core.summary.steps.end[self.rows] + self.core.offset


def number_steps(cores: list[Core]) -> None:
    """The capture's own numbers stay where they are unique. Other steps follow, in time order."""
    known: dict[bytes, Array] = {}  # most cores have the same rows and numbers
    by_series: dict[str, list[_Stretch]] = {}
    for core in cores:
        core.step_numbers = np.zeros(len(core.summary.steps), np.int64)
        for name in dict.fromkeys(series.name for series in core.summary.steps.series.values):
            by_series.setdefault(name, []).append(_stretch(core, name, known))
    taken: set[int] = set()
    unnumbered = []
    for stretches in by_series.values():
        _align(stretches)
        numbers = set(sorted_distinct(join([stretch.numbers for stretch in stretches])).tolist())
        is_marked = any(stretch.is_marked for stretch in stretches)
        if len(by_series) == 1 or (is_marked and not numbers & taken):
            taken |= numbers
        else:
            unnumbered.append(stretches)
    _count_on(unnumbered, max(taken, default=-1) + 1)
    for stretches in by_series.values():
        for stretch in stretches:
            stretch.core.step_numbers[stretch.rows] = stretch.numbers
    for core in cores:
        core.step_numbers = one_copy(core.step_numbers, known)


def _stretch(core: Core, series: str, known: dict[bytes, Array]) -> _Stretch:
    steps, rows = core.summary.steps, np.flatnonzero(core.in_series(series))
    marker = steps.marker
    is_marked = bool((marker[rows] >= 0).all() and (np.diff(marker[marker >= 0]) > 0).all())
    numbers = marker[rows] if is_marked else np.arange(len(rows))
    return _Stretch(core, one_copy(rows, known), one_copy(numbers, known), is_marked)


def _align(stretches: list[_Stretch]) -> None:
    """Inferred steps count from each core's first. Shift them so that equal numbers coincide."""
    reference = max(stretches, key=lambda stretch: (stretch.is_marked, len(stretch.rows)))
    middles, first, last = _middles(reference), reference.start[0], reference.end[-1]
    for stretch in stretches:
        if stretch is reference or stretch.is_marked:
            continue
        own = _middles(stretch)
        nearest = np.searchsorted((middles[1:] + middles[:-1]) // 2, own)
        overlaps = (own >= first) & (own <= last)
        if overlaps.any():
            # Going by the first steps, because cores that never wait for each other drift apart.
            shifts = np.sort((reference.numbers[nearest] - stretch.numbers)[overlaps][:3])
            stretch.numbers = stretch.numbers + shifts[len(shifts) // 2]
    if (lowest := min(int(stretch.numbers[0]) for stretch in stretches)) < 0:
        for stretch in stretches:
            stretch.numbers = stretch.numbers - lowest


def _middles(stretch: _Stretch) -> Ints:
    start = stretch.start
    return start + (stretch.end - start) // 2


def _count_on(all_series: list[list[_Stretch]], first: int) -> None:
    """Give the steps of these series consecutive numbers, by their start."""
    starts, size = [], 0
    for stretches in all_series:
        numbers, rows = np.unique(join([s.numbers for s in stretches]), return_index=True)
        starts.append(join([stretch.start for stretch in stretches])[rows])
        for stretch in stretches:
            stretch.numbers = size + np.searchsorted(numbers, stretch.numbers)
        size += len(numbers)
    rank = np.argsort(np.argsort(join(starts), kind="stable"))
    for stretches in all_series:
        for stretch in stretches:
            stretch.numbers = first + rank[stretch.numbers]
