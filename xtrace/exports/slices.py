"""What both of Perfetto's formats are written from: labelled slices, laid out on lanes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from xtrace.analysis.timeline.packing import lane_numbers
from xtrace.base.arrays import Array, Flags, Ints

PS_PER_NS = 1000


class SliceLabel(NamedTuple):
    name: str
    category: str
    arguments: dict[str, Any]


class Slices(NamedTuple):
    """Times are picoseconds. Of two slices with the same times, the earlier is the outer."""

    labels: Sequence[SliceLabel]
    label: Array
    start: Ints
    end: Ints
    holds: Flags | None = None  # which may have others inside; by default all
    numbers: dict[str, Ints] | None = None  # further arguments, which only JSON keeps


class Writer(Protocol):
    def process(self, name: str, position: int) -> None:
        """Begins the process to which the next tracks belong."""

    def track(self, name: str, slices: Slices) -> None:
        """One thread, and more where slices overlap without nesting."""

    def mark(self, name: str, label: SliceLabel, time_ps: int) -> None:
        """A thread with one instant."""


class SliceLayout(NamedTuple):
    """Slices by start, the longer first on ties."""

    rows: Ints  # in the `Slices`
    start_ns: Ints
    end_ns: Ints
    lane: Ints

    @classmethod
    def of(cls, slices: Slices) -> SliceLayout:
        # Perfetto rounds start and duration to nanoseconds, each by itself, which makes
        # neighbours overlap. Rounding both ends here keeps their order.
        start, end = ((time + PS_PER_NS // 2) // PS_PER_NS for time in (slices.start, slices.end))
        rows = np.lexsort((-end, start))
        holds = np.ones(len(start), bool) if slices.holds is None else slices.holds
        start, end = start[rows], end[rows]
        return cls(rows, start, end, lane_numbers(start, end, holds[rows]))

    def lane_names(self, name: str) -> list[str]:
        return [f"{name} ({n + 1})" if n else name for n in range(self.lane.max() + 1)]
