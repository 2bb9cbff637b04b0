"""Single executions of ops, and the name-scope tracks above them. Both rescan the files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xtrace.analyses.hierarchy import Hierarchy, hierarchy
from xtrace.arrays import MISSING, Array, Flags, Ints, join
from xtrace.backends.model import Timeline
from xtrace.interned import Interned
from xtrace.merge.model import Core
from xtrace.merge.view import View
from xtrace.rows import Rows
from xtrace.scopes import PHASES, UNSCOPED
from xtrace.tables import TABLES

# A span ends at a gap longer than this share of the two ops around it...
_LONGEST_GAP_SHARE = 0.05
# ...unless the gap is this short.
_ALWAYS_BRIDGED_PS = 1_000_000


class Track(NamedTuple):
    """The spans of one core at one depth, in time order. Times are in the capture's clock."""

    module: Ints  # rows of the hierarchy
    start: Ints
    end: Ints
    first_event: Ints
    ops: Ints


def events(view: View) -> Rows:
    def of_core(core: Core, timeline: Timeline) -> dict[str, Array]:
        rows = np.flatnonzero(view.event_mask(core, timeline))
        start = timeline.start[rows] + core.offset
        return {
            "core": np.full(len(rows), core.id),
            "op": core.op_rows[timeline.op[rows]],
            "step": _step_numbers(core, rows),
            "start": start,
            "end": start + timeline.span[rows],
            "duration": timeline.duration[rows],
            "self": timeline.self_time[rows],
        }

    columns = _joined(view.map_timelines(of_core))
    if columns:
        op, known = columns["op"], view.merged.ops
        columns["program"] = known.program.map(lambda key: key.label).take(op)
        for fact in ("op", "module", "phase"):
            columns[fact] = getattr(known, fact).take(op)
    return Rows.of_columns(TABLES["events"], columns)


def tracks(view: View) -> Rows:
    def of_core(core: Core, timeline: Timeline) -> list[dict[str, Array]]:
        return [
            {
                "core": np.full(len(track.start), core.id),
                "depth": np.full(len(track.start), depth),
                "module": track.module,
                "start": track.start + core.offset,
                "duration": track.end - track.start,
                "phase": view.merged.ops.phase_number[core.op_rows[timeline.op[track.first_event]]],
                "step": _step_numbers(core, track.first_event),
                "ops": track.ops,
            }
            for depth, track in enumerate(core_tracks(view, core, timeline))
        ]

    columns = _joined([part for parts in view.map_timelines(of_core) for part in parts])
    if columns:
        columns["module"] = _labelled(hierarchy(view).paths, columns["module"])
        columns["phase"] = _labelled(PHASES, columns["phase"])
    return Rows.of_columns(TABLES["tracks"], columns)


def core_tracks(view: View, core: Core, timeline: Timeline) -> list[Track]:
    """One track per depth. Spans follow the innermost ops; loops and calls around them add none."""
    tree = hierarchy(view)
    leaves = np.flatnonzero(timeline.self_time == timeline.duration)
    if not len(leaves):
        return []
    op = core.op_rows[timeline.op[leaves]]
    start = timeline.start[leaves]
    end = start + timeline.span[leaves]
    breaks = _breaks(start, end, view.merged.ops.phase_number[op], core.summary.launches.start)
    steps = core.summary.steps
    breaks[np.searchsorted(leaves, steps.first_event).clip(max=len(leaves) - 1)] = True
    module = tree.of_op[op]
    module[~view.event_mask(core, timeline)[leaves] | (module == tree.rows.get(UNSCOPED))] = -1
    next_start = np.append(start[1:], end.max())
    found = []
    for depth in range(int(tree.depth.max()) + 1):
        at_depth = _ancestors(tree, depth)[module]
        first = np.flatnonzero(breaks | np.append(True, at_depth[1:] != at_depth[:-1]))
        last = np.append(first[1:], len(leaves)) - 1
        # Where ops overlap, as on GPU streams, a span gives way to the next so that all nest.
        stop = np.minimum(np.maximum.reduceat(end, first), next_start[last])
        kept = at_depth[first] >= 0
        if not kept.any():
            break
        first, last = first[kept], last[kept]
        found.append(
            Track(at_depth[first], start[first], stop[kept], leaves[first], last - first + 1)
        )
    return found


def _breaks(start: Ints, end: Ints, phase: Array, launch_starts: Ints) -> Flags:
    """Where no span may continue from the op before."""
    length = end - start
    longest = np.maximum((length[1:] + length[:-1]) * _LONGEST_GAP_SHARE, _ALWAYS_BRIDGED_PS)
    breaks = np.append(True, (start[1:] - end[:-1] > longest) | (phase[1:] != phase[:-1]))
    first_of_launch = np.searchsorted(start, launch_starts)
    breaks[first_of_launch[first_of_launch < len(start)]] = True
    return breaks


def _ancestors(tree: Hierarchy, depth: int) -> Ints:
    """Each module's ancestor at `depth`, or -1; with a last entry for module -1."""
    ancestor = np.arange(len(tree))
    for _ in range(int(tree.depth.max()) - depth):
        ancestor = np.where(tree.depth[ancestor] > depth, tree.parent[ancestor], ancestor)
    return np.append(np.where(tree.depth[ancestor] == depth, ancestor, -1), -1)


def _step_numbers(core: Core, rows: Ints) -> Ints:
    return np.append(core.step_numbers, MISSING)[core.summary.steps.of_events(rows)]


def _joined(parts: list[dict[str, Array]]) -> dict[str, Any]:
    names = list(parts[0]) if parts else []
    return {name: join([part.pop(name) for part in parts]) for name in names}


def _labelled(labels: Sequence[str], rows: Ints) -> Interned[str]:
    return Interned.of(labels).take(rows)
