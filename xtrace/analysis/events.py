"""Single executions of ops, and the name-scope tracks above them. Both rescan the files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from xtrace.analysis.hierarchy import hierarchy
from xtrace.analysis.tracks import core_tracks, pass_ids
from xtrace.base.arrays import MISSING, Array, Ints, group_rows, ints, join
from xtrace.base.interned import Interned
from xtrace.base.intervals import Spans
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.hlo.scopes import PHASES
from xtrace.store.backends.model import Timeline
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View
from xtrace.store.reduce.turns import event_turns

_PART_ROWS = 1 << 17


def events(view: View) -> Rows:
    def of_core(core: Core, timeline: Timeline) -> dict[str, Array]:
        return _events_at(core, timeline, np.flatnonzero(view.event_mask(core, timeline)))

    return _events_table(view, _joined(view.map_timelines(of_core)))


def _event_parts(view: View, core: Core, timeline: Timeline) -> Iterator[Rows]:
    mask = view.event_mask(core, timeline)
    for at in range(0, len(mask), _PART_ROWS):
        rows = at + np.flatnonzero(mask[at : at + _PART_ROWS])
        yield _events_table(view, _events_at(core, timeline, rows))


def _events_at(core: Core, timeline: Timeline, rows: Ints) -> dict[str, Array]:
    start = timeline.start[rows] + core.offset
    return {
        "core": np.full(len(rows), core.id),
        "op": core.op_rows[timeline.op[rows]],
        "step": _step_numbers(core, rows),
        "start": start,
        "end": start + timeline.span[rows],
        "duration": timeline.duration[rows],
        "self": timeline.self_time[rows],
        "launch": _launches(timeline, rows),
        "turn": event_turns(timeline)[rows],
    }


def _launches(timeline: Timeline, rows: Ints) -> Ints:
    """Launches of different programs may overlap, on a CPU or a GPU."""
    launches, found = timeline.launches, np.full(len(rows), MISSING)
    positions = {key: position for position, key in enumerate(launches.programs)}
    program = ints(positions.get(op.program, -1) for op in timeline.ops)[timeline.op[rows]]
    for events in group_rows(program):
        own = np.flatnonzero(launches.program == program[events[0]])
        spans = Spans(launches.start[own], launches.end[own])
        found[events] = np.append(own, [MISSING])[spans.holding(timeline.start[rows[events]])]
    return found


def _events_table(view: View, columns: dict[str, Any]) -> Rows:
    if columns:
        op, known = columns["op"], view.merged.ops
        columns["program"] = known.program.map(lambda key: key.label).take(op)
        for fact in ("op", "module", "phase"):
            columns[fact] = getattr(known, fact).take(op)
    return Rows.of_columns(TABLES["events"], columns)


def tracks(view: View) -> Rows:
    of_cores = view.map_timelines(partial(_tracks_of, view))
    return _tracks_table(view, _joined([part for parts in of_cores for part in parts]))


def _track_parts(view: View, core: Core, timeline: Timeline) -> Iterator[Rows]:
    for columns in _tracks_of(view, core, timeline):
        yield from _tracks_table(view, columns).chunks()


def _tracks_of(view: View, core: Core, timeline: Timeline) -> list[dict[str, Array]]:
    found = core_tracks(view, core, timeline)
    return [
        {
            "core": np.full(len(track.start), core.id),
            "depth": np.full(len(track.start), depth),
            "module": track.module,
            "start": track.start + core.offset,
            "duration": track.end - track.start,
            "phase": track.phase,
            "step": _step_numbers(core, track.first_event),
            "ops": track.ops,
            "pass_id": ids,
            "pass": track.passes.length[track.of_pass],
            "pass_op": track.passes.op_time[track.of_pass],
        }
        for depth, (track, ids) in enumerate(zip(found, pass_ids(found), strict=True))
    ]


def _tracks_table(view: View, columns: dict[str, Any]) -> Rows:
    if columns:
        columns["module"] = _labelled(hierarchy(view).paths, columns["module"])
        columns["phase"] = _labelled(PHASES, columns["phase"])
    return Rows.of_columns(TABLES["tracks"], columns)


# The tables that can be larger than memory. Each function gives a core's rows, a few at a time.
IN_PARTS = {"events": _event_parts, "tracks": _track_parts}


def _step_numbers(core: Core, rows: Ints) -> Ints:
    return np.append(core.step_numbers, [MISSING])[core.summary.steps.of_events(rows)]


def _joined(parts: list[dict[str, Array]]) -> dict[str, Any]:
    names = list(parts[0]) if parts else []
    return {name: join([part.pop(name) for part in parts]) for name in names}


def _labelled(labels: Sequence[str], rows: Ints) -> Interned[str]:
    return Interned.of(labels).take(rows)
