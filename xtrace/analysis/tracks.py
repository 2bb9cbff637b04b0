"""Name-scope tracks: the passes of modules on a core, and the spans in which they run."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace.analysis.hierarchy import Hierarchy, hierarchy
from xtrace.base.arrays import Codes, Ints, distinct, sorted_distinct, sum_by
from xtrace.hlo.scopes import PHASES, UNSCOPED
from xtrace.store.backends.model import Timeline
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View

# A span ends where the core idles for more than this share of the op time of its pass...
_LONGEST_GAP_SHARE = 0.1
# ...unless the gap is this short, as the ones that dispatch leaves on CPUs and GPUs are.
_ALWAYS_BRIDGED_PS = 20_000_000
_NO_SCOPE = -1


class Passes(NamedTuple):
    """A pass is all that a module runs in one phase of one launch. They are in order of start."""

    first_span: Codes
    pieces: Codes  # how many spans it has
    length: Ints  # from its first op's start to its last op's end
    op_time: Ints  # the self time of the module's ops and its submodules'


class Track(NamedTuple):
    """The spans of one core at one depth, in time order. Times are in the capture's clock."""

    scope: Ints  # a row of the hierarchy times `len(PHASES)`, plus the phase
    start: Ints
    end: Ints
    first_event: Ints
    ops: Ints
    of_pass: Codes
    passes: Passes

    @property
    def module(self) -> Ints:
        return self.scope // len(PHASES)

    @property
    def phase(self) -> Ints:
        return self.scope % len(PHASES)


class _Events(NamedTuple):
    row: Ints
    op: Codes  # of the core's own; past the last for an event that the filters leave out
    launch: Ints
    self_time: Ints


class _Leaves(NamedTuple):
    """The innermost ops that have a module."""

    events: _Events
    start: Ints
    end: Ints
    after_gap: Ints  # the positions of those before which the core idles for long
    gap: Ints


def core_tracks(view: View, core: Core, timeline: Timeline) -> list[Track]:
    """One track per depth. Spans follow the innermost ops; loops and calls around them add none."""
    tree = hierarchy(view)
    module = tree.of_op[core.op_rows]
    is_named = (module != tree.rows.get(UNSCOPED))[timeline.op]
    is_leaf = timeline.self_time == timeline.duration
    if not (is_named & is_leaf).any():
        return []
    op = np.where(view.event_mask(core, timeline), timeline.op, len(module))
    launch = _launch_of_events(core, timeline)
    inner, outer = (
        _Events(rows, op[rows], launch[rows], timeline.self_time[rows])
        for rows in (np.flatnonzero(is_named & is_leaf), np.flatnonzero(is_named & ~is_leaf))
    )
    leaves = _leaves(timeline, inner, np.flatnonzero(is_leaf), np.flatnonzero(is_named[is_leaf]))
    phase, found = view.merged.ops.phase_number[core.op_rows], []
    for depth in range(int(tree.depth.max()) + 1):
        ancestor = _ancestors(tree, depth)[module]
        scope = np.where(ancestor >= 0, ancestor * len(PHASES) + phase, _NO_SCOPE)
        if (track := _track(leaves, outer, np.append(scope, _NO_SCOPE))) is None:
            break
        found.append(track)
    return found


def pass_ids(tracks: list[Track]) -> list[Ints]:
    """For each span of each track, a number that only the spans of its pass have on the core."""
    before = np.cumsum([0, *(len(track.passes.length) for track in tracks)])
    return [track.of_pass.astype(np.int64) + before[at] for at, track in enumerate(tracks)]


def _launch_of_events(core: Core, timeline: Timeline) -> Ints:
    """A number that grows with each launch and step. Launches that run side by side are one."""
    launches, steps = core.summary.launches, core.summary.steps
    is_next = np.ones(len(launches), bool)
    middle = (launches.start + launches.end) // 2
    is_next[1:] = middle[1:] >= np.maximum.accumulate(launches.end)[:-1]
    first_events = np.searchsorted(timeline.start, launches.start[is_next])
    opens = np.zeros(len(timeline.start) + 1, bool)
    opens[np.concatenate([first_events, steps.first_event, steps.end_event])] = True
    return np.cumsum(opens[:-1])


def _leaves(timeline: Timeline, events: _Events, innermost: Ints, named: Ints) -> _Leaves:
    """`named` are the positions of `events` among all innermost ops. The others fill gaps."""
    start = timeline.start[innermost]
    end = start + timeline.span[innermost]
    idle = np.append([0], np.cumsum((start[1:] - np.maximum.accumulate(end)[:-1]).clip(0)))
    gap = np.diff(idle[named])
    long = np.flatnonzero(gap > _ALWAYS_BRIDGED_PS)
    return _Leaves(events, start[named], end[named], long + 1, gap[long])


def _track(leaves: _Leaves, outer: _Events, scope_of_op: Ints) -> Track | None:
    events, start = leaves.events, leaves.start
    scope = scope_of_op[events.op]
    changes = (scope[1:] != scope[:-1]) | (events.launch[1:] != events.launch[:-1])
    runs = np.flatnonzero(np.append(True, changes))
    is_scoped = scope[runs] != _NO_SCOPE
    if not is_scoped.any():
        return None

    # Loops and calls draw no span, but their self time belongs to their module's pass.
    scoped = runs[is_scoped]
    of_pass, opening = distinct(
        np.append(events.launch[scoped], outer.launch),
        np.append(scope[scoped], scope_of_op[outer.op]),
    )
    times = np.append(np.add.reduceat(events.self_time, runs)[is_scoped], outer.self_time)
    count = int((opening < len(scoped)).sum())
    op_time = sum_by(of_pass, times, len(opening))[:count]
    of_pass = of_pass[: len(scoped)]

    first = runs
    if len(leaves.gap):
        around = of_pass[np.searchsorted(scoped, leaves.after_gap, "right") - 1]
        cuts = leaves.after_gap[leaves.gap > _LONGEST_GAP_SHARE * op_time[around]]
        first = sorted_distinct(np.append(runs, cuts))
    reach, following = np.maximum.reduceat(leaves.end, first), np.append(first[1:], [len(scope)])
    kept = scope[first] != _NO_SCOPE
    first, following, reach = first[kept], following[kept], reach[kept]
    if len(first) > len(scoped):
        of_pass = of_pass[np.searchsorted(scoped, first, "right") - 1]

    first_span = np.searchsorted(first, scoped[opening[:count]]).astype(np.int32)
    ends = reach[first_span]
    np.maximum.at(ends, of_pass, reach)
    pieces = np.bincount(of_pass).astype(np.int32)
    passes = Passes(first_span, pieces, ends - start[first[first_span]], op_time)
    # Where ops overlap, as on GPU streams, a span gives way to the next so that all nest.
    stop = np.minimum(reach, np.append(start, reach.max())[following])
    rows = events.row[first]
    return Track(scope[first], start[first], stop, rows, following - first, of_pass, passes)


def _ancestors(tree: Hierarchy, depth: int) -> Ints:
    """Each module's ancestor at `depth`, or -1."""
    ancestor = np.arange(len(tree))
    for _ in range(int(tree.depth.max()) - depth):
        ancestor = np.where(tree.depth[ancestor] > depth, tree.parent[ancestor], ancestor)
    return np.where(tree.depth[ancestor] == depth, ancestor, -1)
