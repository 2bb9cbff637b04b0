"""Timelines on which each program counts as one op, for a load that needs no op by itself."""

from __future__ import annotations

import numpy as np

from xtrace.base.arrays import MISSING, distinct, group_rows, ints
from xtrace.inputs.readers.model import Plane
from xtrace.store.backends import lines
from xtrace.store.backends.kernels import kernels_at, match_programs, work_lines
from xtrace.store.backends.model import Launches, Timeline
from xtrace.store.backends.ops import OpCatalog

_TEXTS = ("hlo_module", "hlo_op")


def fill(timeline: Timeline, launches: Launches, catalog: OpCatalog) -> None:
    """Make the launches its events."""
    timeline.ops = [catalog.whole(key.id, key.name) for key in launches.programs]
    timeline.launches, timeline.op, timeline.start = launches, launches.program, launches.start
    timeline.span = timeline.duration = timeline.self_time = launches.end - launches.start


def on_gpu(plane: Plane, catalog: OpCatalog) -> Launches:
    """One launch for each program, from its first kernel to its last."""
    kernels = lines.in_time_order(plane, work_lines(plane), ["program_id"], _TEXTS)
    program_id = kernels.stat("program_id")
    _, distinct_rows = distinct(kernels.kind, program_id, kernels.stat("hlo_op"))
    match_programs(catalog, kernels_at(plane, kernels, distinct_rows))
    groups = [rows for rows in group_rows(program_id) if program_id[rows[0]] != MISSING]
    groups.sort(key=lambda rows: int(rows[0]))
    first = ints(rows[0] for rows in groups)
    names = map(plane.string, kernels.stat("hlo_module")[first].tolist())
    return Launches(
        programs=list(map(catalog.program, program_id[first].tolist(), names)),
        program=np.arange(len(groups), dtype=np.int32),
        start=kernels.start[first],
        end=ints((kernels.start[rows] + kernels.duration[rows]).max() for rows in groups),
        link=np.full(len(groups), MISSING),
    )
