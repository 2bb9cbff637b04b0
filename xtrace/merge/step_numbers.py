"""Numbers the steps, so that one number means one step on every core."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xtrace.arrays import Ints, join
from xtrace.merge.model import Core


@dataclass(eq=False)
class _Stretch:
    """The steps of one series on one core. Times are in the run's clock."""

    core: Core
    rows: Ints
    numbers: Ints
    is_marked: bool  # the numbers are the capture's own
    start: Ints
    end: Ints


def number_steps(cores: list[Core]) -> None:
    """The capture's own numbers stay where they are unique. Other steps follow, in time order."""
    by_series: dict[str, list[_Stretch]] = {}
    for core in cores:
        core.step_numbers = np.zeros(len(core.summary.steps), np.int64)
        for name in dict.fromkeys(series.name for series in core.summary.steps.series.values):
            by_series.setdefault(name, []).append(_stretch(core, name))
    taken: set[int] = set()
    unnumbered = []
    for stretches in by_series.values():
        _align(stretches)
        numbers = set(join([stretch.numbers for stretch in stretches]).tolist())
        is_marked = any(stretch.is_marked for stretch in stretches)
        if len(by_series) == 1 or (is_marked and not numbers & taken):
            taken |= numbers
        else:
            unnumbered.append(stretches)
    _count_on(unnumbered, max(taken, default=-1) + 1)
    for stretches in by_series.values():
        for stretch in stretches:
            stretch.core.step_numbers[stretch.rows] = stretch.numbers


def _stretch(core: Core, series: str) -> _Stretch:
    steps, rows = core.summary.steps, np.flatnonzero(core.in_series(series))
    markers = steps.marker[steps.marker >= 0]
    is_marked = bool((steps.marker[rows] >= 0).all() and (np.diff(markers) > 0).all())
    numbers = steps.marker[rows] if is_marked else np.arange(len(rows))
    start, end = steps.start[rows] + core.offset, steps.end[rows] + core.offset
    return _Stretch(core, rows, numbers, is_marked, start, end)


def _align(stretches: list[_Stretch]) -> None:
    """Inferred steps count from each core's first. Shift them so that equal numbers coincide."""
    reference = max(stretches, key=lambda stretch: (stretch.is_marked, len(stretch.rows)))
    middles = _middles(reference)
    for stretch in stretches:
        if stretch is reference or stretch.is_marked:
            continue
        own = _middles(stretch)
        nearest = np.searchsorted((middles[1:] + middles[:-1]) // 2, own)
        overlaps = (own >= reference.start[0]) & (own <= reference.end[-1])
        if overlaps.any():
            # Going by the first steps, because cores that never wait for each other drift apart.
            shifts = np.sort((reference.numbers[nearest] - stretch.numbers)[overlaps][:3])
            stretch.numbers = stretch.numbers + shifts[len(shifts) // 2]
    if (lowest := min(int(stretch.numbers[0]) for stretch in stretches)) < 0:
        for stretch in stretches:
            stretch.numbers = stretch.numbers - lowest


def _middles(stretch: _Stretch) -> Ints:
    return stretch.start + (stretch.end - stretch.start) // 2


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
