"""Builds the graph of some cores and their hosts for a stretch of the run. It needs no events."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xtrace.analysis.waiting.graph import GAP, HOST, PACE, SYNC, CoreLane, Draft, Graph
from xtrace.analysis.waiting.pacing import paced
from xtrace.analysis.waiting.programs import join_programs
from xtrace.base.arrays import MISSING, Ints, flags, ints, join, sorted_distinct
from xtrace.base.intervals import Spans
from xtrace.store.merge.model import Core, Merged
from xtrace.store.reduce.activity import DISPATCH, UPLOAD
from xtrace.store.reduce.model import Cause, Doing

_BETWEEN_PROGRAMS = Doing(Cause("between programs", "unknown"))


class _Host(NamedTuple):
    moments: Ints
    times: Ints
    doing: Ints  # of the stretch that leads to each moment


def build(merged: Merged, cores: Sequence[Core], borders: Ints) -> Graph:
    """`borders` are those of the steps, in order. The graph reaches from the first to the last."""
    begin, end = int(borders[0]), int(borders[-1])
    draft, lanes, issues = Draft(), [], []
    for core in cores:
        launches, issued = _launches(merged, core, begin, end)
        moments = draft.moments(launches.start), draft.moments(launches.end)
        lanes.append(CoreLane(launches, *moments, issued != MISSING))
        issues.append(issued)
    join_programs(draft, merged, cores, lanes, begin, end)
    host_moments, head_start = {}, {}
    for capture in dict.fromkeys(core.capture for core in cores):
        rows = [row for row, core in enumerate(cores) if core.capture == capture]
        issued = join([issues[row][lanes[row].is_issued] for row in rows])
        host = _add_host(draft, merged, capture, rows, lanes, issued, borders)
        leads = []
        for row in rows:
            uploads, is_first = uploads_of(merged, cores[row]), _begins_run(cores[row], lanes[row])
            leads.append(
                _join_launches(draft, uploads, row, lanes[row], issues[row], host, is_first)
            )
        if len(host.moments):
            host_moments[capture] = host.moments
            head_start[int(host.moments[0])] = min(leads)
    time, edges = draft.finish(begin)
    return Graph(
        time=(time - begin).astype(float),
        origin=begin,
        edges=edges,
        length=(edges.end - edges.start).astype(float),
        cores=list(cores),
        lanes=lanes,
        doings=list(draft.doings),
        host_moments=host_moments,
        head_start=head_start,
    )


def host_offset(merged: Merged, capture: int) -> int:
    """From a host's clock to the run's, which goes by the devices."""
    skews = (core.skew or 0 for core in merged.captures[capture].cores)
    return merged.offsets[capture] - max(skews, default=0)


def uploads_of(merged: Merged, core: Core) -> Spans:
    """The copies to this core that no thread of the user's makes."""
    on_host = merged.captures[core.capture].host.uploads.shifted(host_offset(merged, core.capture))
    return Spans(*map(np.append, on_host, core.summary.uploads.shifted(core.offset))).union()


def _launches(merged: Merged, core: Core, begin: int, end: int) -> tuple[Spans, Ints]:
    """One after the other, with one more at each end. Where a core names none, its steps stand in."""
    summary = core.summary
    if len(summary.launches):
        start, stop, issued = summary.launches.start, summary.launches.end, summary.issued
    else:
        start, stop = summary.steps.start, summary.steps.end
        issued = np.full(len(start), MISSING)
    stop = np.maximum.accumulate(stop) + core.offset
    start = np.maximum(start + core.offset, np.append([MISSING], stop[:-1])[: len(stop)])
    first = max(int(np.searchsorted(stop, begin, "right")) - 1, 0)
    rows = np.arange(first, min(int(np.searchsorted(start, end)) + 1, len(start)))
    moved = np.minimum(issued[rows] + host_offset(merged, core.capture), start[rows])
    return Spans(start[rows], stop[rows]), np.where(issued[rows] == MISSING, MISSING, moved)


def _begins_run(core: Core, lane: CoreLane) -> bool:
    return bool((lane.launches.start[:1] <= core.summary.first + core.offset).all())


def _add_host(
    draft: Draft,
    merged: Merged,
    capture: int,
    rows: list[int],
    lanes: list[CoreLane],
    issued: Ints,
    borders: Ints,
) -> _Host:
    if not len(issued):
        return _Host(ints(), ints(), ints())
    summary, offset = merged.captures[capture].host, host_offset(merged, capture)
    activity, waits = summary.activity.shifted(offset), summary.waits.shifted(offset)
    first, last = min(issued.min(), borders[0]), issued.max()
    # Nothing decides a moment in the middle of a wait, so it would pin the wait's length.
    cuts, waiting = np.concatenate([borders, activity.cuts]), waits.union()
    cuts = cuts[waiting.holding(cuts) < 0]
    times = sorted_distinct(np.concatenate([[first], issued, cuts, *waits]))
    times = times[(times >= first) & (times <= last)]
    moments, stretch = draft.moments(times), Spans(times[:-1], times[1:])
    known, doing = np.unique(activity.at(stretch.start), return_inverse=True)
    doing = ints(draft.doing(activity.doings[row]) for row in known.tolist())[doing]
    is_work = waiting.overlap(*stretch) == 0
    worked = Spans(stretch.start[is_work], stretch.end[is_work])
    draft.join(moments[:-1][is_work], moments[1:][is_work], worked, HOST, rows[0], doing[is_work])
    draft.link(moments[:-1][~is_work], moments[1:][~is_work], rows[0])
    batches = paced(summary).shifted(offset)
    is_known = np.isin(batches.start, times) & np.isin(batches.end, times[1:][is_work])
    batches = Spans(batches.start[is_known], batches.end[is_known])
    source, target = (np.searchsorted(times, each) for each in batches)
    draft.join(moments[source], moments[target], batches, PACE, rows[0], doing[target - 1])
    woken = waits.end[(waits.end > first) & (waits.end <= last)]
    for row in rows:
        awaited = np.searchsorted(lanes[row].launches.end, woken, "right") - 1
        at = np.searchsorted(times, woken[awaited >= 0])
        what = doing[np.where(is_work[at - 1], at.clip(max=len(doing) - 1), at - 1)]
        draft.link(lanes[row].ends[awaited[awaited >= 0]], moments[at], row, SYNC, what)
    return _Host(moments, times, np.append([0], doing))


def _join_launches(
    draft: Draft,
    uploads: Spans,
    row: int,
    lane: CoreLane,
    issued: Ints,
    host: _Host,
    is_first: bool,
) -> float:
    """Each waits for the one before it and for the host. Returns the least that the host is ahead."""
    start, end = lane.launches
    if not len(start):
        return np.inf
    is_late = lane.is_issued & (issued > np.append([MISSING], end[:-1]))
    is_late[0] &= is_first  # or it may have waited for a launch that the graph leaves out
    queued, late = np.flatnonzero(~is_late[1:]) + 1, np.flatnonzero(is_late[1:]) + 1

    def named(stretch: Spans, otherwise: Ints | int) -> Ints:
        is_upload = 2 * uploads.overlap(*stretch) > stretch.end - stretch.start
        return np.where(is_upload, draft.doing(Doing(UPLOAD)), otherwise)

    gaps = Spans(end[queued - 1], start[queued])
    what = named(gaps, draft.doing(_BETWEEN_PROGRAMS))
    draft.join(lane.ends[queued - 1], lane.starts[queued], gaps, GAP, row, what)
    draft.link(lane.ends[late - 1], lane.starts[late], row)
    rows = np.flatnonzero(lane.is_issued)
    if not len(rows):
        return np.inf
    delay, call = start[rows] - issued[rows], np.searchsorted(host.times, issued[rows])
    usual = int(np.median(start[late] - issued[late])) if len(late) else 0
    needed = np.where(is_late[rows], delay, np.minimum(delay, usual))
    way = Spans(start[rows] - needed, start[rows])
    is_call = flags(doing.cause == DISPATCH for doing in draft.doings)[host.doing[call]]
    what = named(way, np.where(is_call, host.doing[call], draft.doing(Doing(DISPATCH))))
    draft.join(host.moments[call], lane.starts[rows], way, GAP, row, what)
    return float((delay - needed).min())
