"""Works out the steps again, with the lengths of some edges changed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from xtrace.analysis.waiting.graph import Graph
from xtrace.analysis.waiting.paths import Path, follow, last_moments, moments_at
from xtrace.analysis.waiting.windows import Part, windows
from xtrace.base.arrays import Floats, Ints, join
from xtrace.base.memo import remembered
from xtrace.store.merge.model import Merged

Edit = Callable[[Graph, Floats], Floats]  # from the lengths of the edges to their new ones


class Replay(NamedTuple):
    """Of the steps of a sample. Times are picoseconds."""

    rows: Ints
    weight: Floats
    saved: Floats
    graphs: list[Graph]  # of its parts

    @property
    def mean_saving(self) -> float:
        return max(float(self.weight @ self.saved), 0)


def replay(merged: Merged, parts: Sequence[Part], edits: Sequence[Edit]) -> Replay:
    found, saved, graphs = windows(merged), [], []
    for graph, rows, _ in parts:
        length = graph.length
        for edit in edits:
            length = edit(graph, length)
        graphs.append(graph.replayed(length))
        start, stop = (_earlier_by(graph, graphs[-1], t[rows]) for t in (found.start, found.stop))
        saved.append(np.minimum(stop - start, found.length[rows]))
    rows, weight = join([part.rows for part in parts]), join([part.weight for part in parts], float)
    return Replay(rows, weight, join(saved, float), graphs)


def replayed_path(merged: Merged, part: Part, replayed: Graph) -> Path:
    found, (graph, rows, _) = windows(merged), part
    start, stop = (
        times[rows] - graph.origin - _earlier_by(graph, replayed, times[rows])
        for times in (found.start, found.stop)
    )
    last = last_moments(graph, found.stop[rows], replayed)
    return follow(replayed, last, start, np.maximum(start, stop))


@remembered
def _unchanged(graph: Graph) -> Graph:
    """It differs from the graph only where a host begins ahead of the device."""
    return graph.replayed(graph.length) if any(graph.head_start.values()) else graph


def _earlier_by(graph: Graph, replayed: Graph, times: Ints) -> Floats:
    """How much earlier these borders of steps come, as the mean over the cores."""
    return _replayed_times(graph, _unchanged(graph), times) - _replayed_times(
        graph, replayed, times
    )


def _replayed_times(graph: Graph, replayed: Graph, times: Ints) -> Floats:
    """A border in a gap moves with the host, but stays between the launches around it."""
    measured, moved, found = (times - graph.origin) * 1.0, replayed.time - graph.time, []
    for core, lane in zip(graph.cores, graph.lanes, strict=True):
        if not len(lane.starts):
            continue
        moment = moments_at(lane, times)
        own, launch = measured + moved[moment], np.searchsorted(lane.launches.start, times)
        next_launch = launch.clip(max=len(lane.starts) - 1)
        is_in_gap = (launch > 0) & (moment == lane.starts[next_launch])
        before = lane.ends[launch - 1]
        in_gap = np.maximum(replayed.time[before], measured + moved[before])
        if core.capture in graph.host_moments:
            host = graph.host_moments[core.capture]
            with_host = host[np.searchsorted(graph.time[host], measured).clip(max=len(host) - 1)]
            is_hosts = lane.is_issued[next_launch] & (measured > graph.time[before])
            by_host = np.maximum(replayed.time[before], measured + moved[with_host])
            in_gap = np.where(is_hosts, by_host, in_gap)
        found.append(np.where(is_in_gap, np.minimum(in_gap, replayed.time[moment]), own))
    means: Floats = np.mean(found, axis=0)
    return means
