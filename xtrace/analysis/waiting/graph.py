"""Moments of a run, and the stretches of work that lead from one to the next.

A moment happens when the last of its edges allows. An edge that would have allowed it earlier has
slack. Every moment has an edge without, so a replay with no change gives the measured times.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from xtrace.base.arrays import Array, Flags, Floats, Ints, ints, join
from xtrace.base.intervals import Spans
from xtrace.store.merge.model import Core
from xtrace.store.reduce.model import Cause, Doing

# Kinds of edges. A LINK takes no time, nor does a SYNC, the host's wait for a launch's end.
# A PACE is the time that a loader beside the loop takes for a batch.
COMPUTE, COMMUNICATION, HOST, GAP, LINK, SYNC, PACE = range(7)
NOTHING = -1
UNKNOWN = Doing(Cause("unknown", "unknown"))
_MOST_TIES = 32


class Edges(NamedTuple):
    source: Ints
    target: Ints
    start: Ints  # of the stretch that it was measured as, in the run's clock
    end: Ints
    kind: Ints
    lane: Ints  # a row of `Graph.cores`; for the host, that of its first core
    what: Ints  # a row of `Graph.doings`, or for communication of the run's ops


class CoreLane(NamedTuple):
    """A core's launches, with the moments at which they start and end."""

    launches: Spans
    starts: Ints
    ends: Ints
    is_issued: Flags  # whether the capture tells when


@dataclass(frozen=True)
class Graph:
    """Edges are in an order in which each follows all that lead to its source."""

    time: Floats  # of each moment, since `origin`
    origin: int
    edges: Edges
    length: Floats
    cores: list[Core]
    lanes: list[CoreLane]
    doings: list[Doing]
    host_moments: dict[int, Ints]  # by capture, in time order
    head_start: dict[int, float]  # how far a host is ahead already, by its first moment

    @cached_property
    def slack(self) -> Floats:
        return self.time[self.edges.target] - self.time[self.edges.source] - self.length

    @cached_property
    def deciding_edge(self) -> Ints:
        """For each moment the edge without slack, or NOTHING. Work goes before a mere link."""
        tight = np.flatnonzero(self.slack < 1)
        tight = tight[np.argsort(-self.edges.kind[tight], kind="stable")]
        found = np.full(len(self.time), NOTHING)
        found[self.edges.target[tight]] = tight
        return found

    @cached_property
    def capture(self) -> Ints:
        """Of each edge."""
        return ints(core.capture for core in self.cores)[self.edges.lane]

    def replayed(self, length: Floats) -> Graph:
        """With these lengths of edges. Minus infinity takes an edge away."""
        # An edit that shortens the wait for a loader has made that loader quicker.
        is_shortened = np.zeros(len(self.time), bool)
        is_shortened[self.edges.target[(self.edges.kind == HOST) & (length < self.length)]] = True
        is_lifted = (self.edges.kind == PACE) & is_shortened[self.edges.target]
        length = np.where(is_lifted, -np.inf, length)
        change = length - self.length - self.slack
        shifts = np.zeros(len(self.time))
        shifts[self.edges.target] = -np.inf
        shifts[list(self.head_start)] = list(self.head_start.values())
        shift = shifts.tolist()
        for source, target, by in zip(*self._ends, change.tolist(), strict=True):
            if (reached := shift[source] + by) > shift[target]:
                shift[target] = reached
        return replace(self, time=self.time + np.array(shift), length=length)

    @cached_property
    def _ends(self) -> tuple[list[int], list[int]]:
        return self.edges.source.tolist(), self.edges.target.tolist()


class Draft:
    """A graph while it is built."""

    def __init__(self) -> None:
        self._times: list[Ints] = []
        self._count = 0
        self._edges: list[list[Array]] = []
        self.doings: dict[Doing, int] = {UNKNOWN: 0}

    def moments(self, times: Ints) -> Ints:
        self._times.append(times)
        self._count += len(times)
        return np.arange(self._count - len(times), self._count)

    def doing(self, doing: Doing) -> int:
        return self.doings.setdefault(doing, len(self.doings))

    def join(
        self, source: Ints, target: Ints, stretch: Spans, kind: Any, lane: Any, what: Any = NOTHING
    ) -> None:
        """The last three are a value for all, or a column."""
        rest = (np.broadcast_to(value, len(source)) for value in (kind, lane, what))
        self._edges.append([source, target, *stretch, *rest])

    def link(
        self, source: Ints, target: Ints, lane: Any, kind: int = LINK, what: Any = NOTHING
    ) -> None:
        nowhere = np.zeros(len(source), np.int64)
        self.join(source, target, Spans(nowhere, nowhere), kind, lane, what)

    def finish(self, known_from: int) -> tuple[Ints, Edges]:
        """Before `known_from` moments may depend on what the graph leaves out."""
        time, edges = join(self._times), self._joined()
        edges = _take(edges, _ranks(time, edges))
        slack = time[edges.target] - time[edges.source] - (edges.end - edges.start)
        by_slack = np.argsort(-slack, kind="stable")
        nearest = np.full(len(time), NOTHING)
        nearest[edges.target[by_slack]] = by_slack
        loose = nearest[(nearest >= 0) & (time > known_from)]
        loose = loose[slack[loose] > 0]
        source, target = edges.source[loose], edges.target[loose]
        self._edges = [list(edges)]
        self.join(source, target, Spans(time[source], time[target]), GAP, edges.lane[loose], 0)
        edges = self._joined()
        return time, _take(edges, _ranks(time, edges))

    def _joined(self) -> Edges:
        return Edges(*(join(column).astype(np.int64) for column in zip(*self._edges, strict=True)))


def _take(edges: Edges, rows: Array) -> Edges:
    return Edges(*(column[rows] for column in edges))


def _ranks(time: Ints, edges: Edges) -> Ints:
    """The edges in the order of their targets, without any that lead back, as broken clocks give."""
    depth = np.zeros(len(time), np.int64)  # among moments at the same time
    is_tie = time[edges.source] == time[edges.target]
    source, target = edges.source[is_tie], edges.target[is_tie]
    for _ in range(_MOST_TIES):
        if not (is_open := depth[target] <= depth[source]).any():
            break
        np.maximum.at(depth, target[is_open], depth[source[is_open]] + 1)
    rank = np.empty(len(time), np.int64)
    rank[np.lexsort((depth, time))] = np.arange(len(time))
    fits = time[edges.target] - time[edges.source] >= edges.end - edges.start
    rows = np.flatnonzero((rank[edges.source] < rank[edges.target]) & fits)
    return rows[np.argsort(rank[edges.target[rows]], kind="stable")]
