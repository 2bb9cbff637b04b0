"""The changes that a replay can make."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from xtrace.analysis.stragglers import median_core
from xtrace.analysis.waiting.building import uploads_of
from xtrace.analysis.waiting.graph import COMMUNICATION, COMPUTE, GAP, HOST, SYNC, Graph
from xtrace.analysis.waiting.replay import Edit
from xtrace.analysis.waiting.windows import even_cores, windows
from xtrace.base.arrays import (
    Codes,
    Flags,
    Floats,
    Ints,
    distinct,
    flags,
    group_rows,
    ints,
    ratio,
    weigh,
)
from xtrace.base.intervals import Spans
from xtrace.store.merge.executions import pair_rows, positions
from xtrace.store.merge.groups import peers
from xtrace.store.merge.model import Core, Merged
from xtrace.store.merge.view import View
from xtrace.store.reduce.activity import UPLOAD
from xtrace.store.reduce.model import Doing


def without_doings(merged: Merged, is_removed: Callable[[Doing], bool]) -> Edit:
    """On every host. Of a gap that is named after an upload, only the upload goes."""

    def edit(graph: Graph, length: Floats) -> Floats:
        edges = graph.edges
        rows = np.flatnonzero((edges.kind == HOST) | (edges.kind == GAP))
        rows = rows[flags(map(is_removed, graph.doings))[edges.what[rows]]]
        is_upload = flags(doing.cause == UPLOAD for doing in graph.doings)[edges.what[rows]]
        saved, uploading = np.zeros(len(length)), rows[is_upload & (edges.kind[rows] == GAP)]
        saved[rows] = length[rows]
        for own in (uploading[each] for each in group_rows(edges.lane[uploading])):
            uploads = uploads_of(merged, graph.cores[edges.lane[own[0]]])
            saved[own] = uploads.overlap(edges.start[own], edges.end[own])
        return less(length, saved)

    return edit


def without_spans(spans: Mapping[int, Spans]) -> Edit:
    """What the hosts do at these times, which are by capture and in the run's clock."""

    def edit(graph: Graph, length: Floats) -> Floats:
        edges, saved = graph.edges, np.zeros(len(length))
        for capture in spans.keys() & graph.host_moments.keys():
            rows = np.flatnonzero((edges.kind == HOST) & (graph.capture == capture))
            saved[rows] = spans[capture].overlap(edges.start[rows], edges.end[rows])
        return less(length, saved)

    return edit


def without_syncs(is_removed: Callable[[Doing], bool]) -> Edit:
    """The host waits for no launch while it does these."""

    def edit(graph: Graph, length: Floats) -> Floats:
        is_sync = graph.edges.kind == SYNC
        is_sync[is_sync] = flags(map(is_removed, graph.doings))[graph.edges.what[is_sync]]
        return np.where(is_sync, -np.inf, length)

    return edit


def without_communication(graph: Graph, length: Floats) -> Floats:
    """Transfers take no time. Cores still wait for the last one to arrive."""
    return np.where(graph.edges.kind == COMMUNICATION, 0, length)


def quicker_collectives(merged: Merged, share: Floats) -> Edit:
    """Each loses this share of its transfer. `share` is by the run's ops."""
    of_pair = np.zeros(len(share))
    np.maximum.at(of_pair, pair_rows(merged.ops), share)

    def edit(graph: Graph, length: Floats) -> Floats:
        rows, saved = np.flatnonzero(graph.edges.kind == COMMUNICATION), np.zeros(len(length))
        saved[rows] = length[rows] * of_pair[graph.edges.what[rows]]
        return less(length, saved)

    return edit


def quicker_on_average(view: View, saving: Floats) -> Edit:
    """Each op loses this much of the mean step. A core's part is spread evenly over its compute."""
    share = np.nan_to_num(ratio(saving, view.op_time))

    def core_saving(core: Core) -> float:
        if core not in view.basis.averaged:
            return float(saving.sum())
        return float(view.times_of(core).per_step @ share[core.op_rows])

    def edit(graph: Graph, length: Floats) -> Floats:
        found, edges = windows(view.merged), graph.edges
        rows = np.flatnonzero(edges.kind == COMPUTE)
        step = _launch_steps(graph, rows)
        is_own = np.isin(step, found.number[found.series == view.basis.series])
        rows, lane = rows[is_own], edges.lane[rows[is_own]]
        own, first = distinct(lane, step[is_own])
        by_core = np.array(list(map(core_saving, graph.cores)))
        saved, computing = np.zeros(len(length)), weigh(own, length[rows], len(first))
        saved[rows] = length[rows] * by_core[lane] / np.maximum(computing, 1)[own]
        return less(length, saved)

    return edit


def without_late_cores(merged: Merged) -> Edit:
    """No core takes longer between two collectives than its median peer does."""
    sets = {core: number for number, cores in enumerate(peers(merged)) for core in cores}

    def edit(graph: Graph, length: Floats) -> Floats:
        edges, saved = graph.edges, np.zeros(len(length))
        is_even = flags(core in even_cores(merged) for core in graph.cores)
        peer_set = ints(sets.get(core, -1 - core.id) for core in graph.cores)
        rows = np.flatnonzero(edges.kind == COMPUTE)
        lane, step = edges.lane[rows], _launch_steps(graph, rows)
        key = distinct(peer_set[lane], step, *positions(lane.astype(np.int32), step))[0]
        saved[rows] = _above_median(length[rows], key, lane, is_even)
        if any(core.summary.device.kind == "gpu" for core in graph.cores):
            # Beside compute, a collective blocks each core at another place: only sums compare.
            own, first = distinct(lane, step)
            key = distinct(peer_set[lane[first]], step[first])[0]
            excess = _above_median(weigh(own, length[rows], len(first)), key, lane[first], is_even)
            share = ratio(excess, weigh(own, saved[rows], len(first)))
            saved[rows] *= np.nan_to_num(np.minimum(share, 1))[own]
        return less(length, saved)

    return edit


def without_late_hosts(merged: Merged) -> Edit:
    """No host works for longer on a step than its median peer does."""
    sets = {core: number for number, cores in enumerate(peers(merged)) for core in cores}

    def edit(graph: Graph, length: Floats) -> Floats:
        is_even = flags(core in even_cores(merged) for core in graph.cores)
        peer_set = ints(sets.get(core, -1 - core.id) for core in graph.cores)
        saved = np.zeros(len(length))
        for rows in _away_from_device(graph):
            lane, step = graph.edges.lane[rows], _served_steps(merged, graph)[rows]
            own, first = distinct(lane, step)
            work, key = (
                weigh(own, length[rows], len(first)),
                distinct(peer_set[lane], step)[0][first],
            )
            excess = _above_median(work, key, lane[first], is_even)
            saved[rows] = length[rows] * np.nan_to_num(ratio(excess, work))[own]
        return less(length, saved)

    return edit


def without_pauses(merged: Merged, usual: Graph | None) -> Edit:
    """In a slow step, no host or core works for longer than in its median step.

    `usual` is a graph of typical steps, for those that hold too few of their own.
    """
    found = windows(merged)
    series = np.unique(found.series.astype(str), return_inverse=True)[1]

    def work(graph: Graph, length: Floats, rows: Ints) -> tuple[Ints, Ints, Ints, Floats]:
        core = ints(core.id for core in graph.cores)[graph.edges.lane[rows]]
        step = _steps_of(merged, graph)[rows]
        own, first = distinct(core, step)
        return own.astype(np.int64), core[first], step[first], weigh(own, length[rows], len(first))

    def edit(graph: Graph, length: Floats) -> Floats:
        saved, model = np.zeros(len(length)), usual or graph
        for kind in (COMPUTE, COMMUNICATION, HOST, GAP):
            rows = np.flatnonzero(graph.edges.kind == kind)
            _, _, step, time = work(model, model.length, np.flatnonzero(model.edges.kind == kind))
            is_typical = ~found.is_slow[step] & found.is_averaged[step]
            medians = np.zeros(series.max() + 1)
            for each in np.unique(series[step[is_typical]]).tolist():
                medians[each] = np.median(time[is_typical & (series[step] == each)])
            own, _, step, time = work(graph, length, rows)
            excess = np.maximum(time - medians[series[step]], 0) * found.is_slow[step]
            saved[rows] = length[rows] * np.nan_to_num(ratio(excess, time))[own]
        return less(length, saved)

    return edit


def _away_from_device(graph: Graph) -> list[Ints]:
    """The hosts' edges, and apart the gaps of cores, which stand for a host that is unknown."""
    found = (np.flatnonzero(graph.edges.kind == kind) for kind in (HOST, GAP))
    return [rows for rows in found if len(rows)]


def _steps_of(merged: Merged, graph: Graph) -> Ints:
    """The step in which each edge lies for the most part."""
    middle = graph.edges.start + (graph.edges.end - graph.edges.start) // 2
    return (np.searchsorted(windows(merged).start, middle, "right") - 1).clip(0)


def _served_steps(merged: Merged, graph: Graph) -> Ints:
    """As `_steps_of`, but a host's work counts for the step that it next launches, however early."""
    edges, found = graph.edges, _steps_of(merged, graph)
    for moments in graph.host_moments.values():
        is_own = (edges.source >= moments[0]) & (edges.source <= moments[-1])
        is_call = is_own & ((edges.target < moments[0]) | (edges.target > moments[-1]))
        calls, work = np.flatnonzero(is_call), np.flatnonzero(is_own & (edges.kind == HOST))
        if len(calls):
            calls = calls[np.argsort(edges.source[calls], kind="stable")]
            call = np.searchsorted(edges.source[calls], edges.target[work]).clip(max=len(calls) - 1)
            lane_step = np.searchsorted(windows(merged).start, _middles(graph, calls), "right") - 1
            found[work] = lane_step.clip(0)[call]
    return found


def _middles(graph: Graph, calls: Ints) -> Ints:
    """Of the launches that these edges lead to. Cores may start one on either side of a border."""
    middle = np.zeros(len(graph.time), np.int64)
    for (start, end), moments, *_ in graph.lanes:
        middle[moments] = start + (end - start) // 2
    return middle[graph.edges.target[calls]]


def _launch_steps(graph: Graph, rows: Ints) -> Ints:
    """The number of the step that each of these edges is part of on its own core."""
    found = np.zeros(len(rows), np.int64)
    for own in group_rows(graph.edges.lane[rows]):
        row = graph.edges.lane[rows[own[0]]]
        core, (start, end) = graph.cores[row], graph.lanes[row].launches
        launch = (np.searchsorted(start, graph.edges.start[rows[own]], "right") - 1).clip(0)
        middle = (start + (end - start) // 2)[launch] - core.offset
        step = np.searchsorted(core.summary.steps.start, middle, "right") - 1
        found[own] = np.append(core.step_numbers, [-1])[step]
    return found


def _above_median(time: Floats, key: Codes, lane: Ints, is_even: Flags) -> Floats:
    if not len(time):
        return time
    table = np.full((len(is_even), int(key.max()) + 1), np.nan)
    table[lane, key] = time
    return np.nan_to_num(np.maximum(time - median_core(table[is_even])[key], 0))


def less(length: Floats, saved: Floats) -> Floats:
    return np.where(saved > 0, np.maximum(length - saved, 0), length)
