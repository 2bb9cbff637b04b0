"""Follows each step back from its end, along the edges that decided it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace.analysis.waiting.graph import GAP, NOTHING, CoreLane, Graph
from xtrace.base.arrays import Floats, Ints, join


class Path(NamedTuple):
    """Stretches that tile some steps, by step and time. Times are the graph's."""

    step: Ints  # a position among the steps that were asked for
    start: Floats
    end: Floats
    kind: Ints  # this and the next two as in `Edges`
    lane: Ints
    what: Ints

    @property
    def length(self) -> Floats:
        return self.end - self.start


def follow(graph: Graph, last: Ints, start: Floats, stop: Floats) -> Path:
    """`last` is the moment that ends each step. All steps are followed at once."""
    edges, time, deciding = graph.edges, graph.time, graph.deciding_edge
    step, moment = np.arange(len(last)), last
    steps, taken = [], []
    reached = np.clip(time[last], start, stop)
    tail = reached.copy()
    while len(step):
        edge = deciding[moment]
        goes_on = (edge != NOTHING) & (time[moment] > start[step])
        step, edge = step[goes_on], edge[goes_on]
        steps.append(step)
        taken.append(edge)
        moment = edges.source[edge]
        reached[step] = np.clip(time[moment], start[step], stop[step])
    step, edge, each = join(steps), join(taken), np.arange(len(last))
    ends = (time[moments[edge]] for moments in (edges.source, edges.target))
    begin, end = (np.clip(times, start[step], stop[step]) for times in ends)
    # What the graph does not reach, at either end of a step, is unknown.
    unknown = np.zeros(2 * len(last), np.int64)
    path = Path(
        np.concatenate([step, each, each]),
        np.concatenate([begin, start, tail]),
        np.concatenate([end, reached, stop]),
        np.append(edges.kind[edge], unknown + GAP),
        np.append(edges.lane[edge], unknown),
        np.append(edges.what[edge], unknown),
    )
    rows = np.flatnonzero(path.end > path.start)
    rows = rows[np.lexsort((path.start[rows], path.step[rows]))]
    return Path._make(column[rows] for column in path)


def measured_path(graph: Graph, start: Ints, stop: Ints) -> Path:
    """Of the steps with these times in the run's clock."""
    last = last_moments(graph, stop, graph)
    return follow(graph, last, *((times - graph.origin).astype(float) for times in (start, stop)))


def last_moments(graph: Graph, stop: Ints, replayed: Graph) -> Ints:
    """For each step the start of the next work, or else its own end, on the core that is last."""
    found, latest = np.zeros(len(stop), np.int64), np.full(len(stop), -np.inf)
    for lane in graph.lanes:
        if len(lane.starts):
            moment = moments_at(lane, stop)
            is_later = replayed.time[moment] > latest
            found[is_later], latest[is_later] = moment[is_later], replayed.time[moment][is_later]
    return found


def moments_at(lane: CoreLane, times: Ints) -> Ints:
    """The start of the launch that begins about then or next. Late in a launch, its end."""
    start, end = lane.launches
    launch = np.searchsorted(start + (end - start) // 2, times, "left")
    is_ending = (launch == len(start)) | ((launch > 0) & (times < end[launch - 1]))
    return np.where(is_ending, lane.ends[launch - 1], lane.starts[launch.clip(max=len(start) - 1)])
