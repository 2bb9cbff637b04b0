"""Single executions of ops, and the name-scope tracks above them. Both rescan the files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from xtrace.analysis.hierarchy import hierarchy
from xtrace.analysis.tracks import core_tracks, pass_ids
from xtrace.base.arrays import MISSING, Array, Ints, join
from xtrace.base.interned import Interned
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.hlo.scopes import PHASES
from xtrace.store.backends.model import Timeline
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View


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

    columns = _joined([part for parts in view.map_timelines(of_core) for part in parts])
    if columns:
        columns["module"] = _labelled(hierarchy(view).paths, columns["module"])
        columns["phase"] = _labelled(PHASES, columns["phase"])
    return Rows.of_columns(TABLES["tracks"], columns)


def _step_numbers(core: Core, rows: Ints) -> Ints:
    return np.append(core.step_numbers, MISSING)[core.summary.steps.of_events(rows)]


def _joined(parts: list[dict[str, Array]]) -> dict[str, Any]:
    names = list(parts[0]) if parts else []
    return {name: join([part.pop(name) for part in parts]) for name in names}


def _labelled(labels: Sequence[str], rows: Ints) -> Interned[str]:
    return Interned.of(labels).take(rows)
