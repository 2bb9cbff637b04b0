"""What XProf cannot derive itself: device planes for CPU ops, and our name-scope line on GPU."""

from __future__ import annotations

import numpy as np

from xtrace.analysis.hierarchy import hierarchy
from xtrace.analysis.timeline.packing import pack
from xtrace.base import intervals
from xtrace.base.arrays import ints
from xtrace.exports.protobuf_fields import Part
from xtrace.exports.scope_spans import scope_spans
from xtrace.exports.xplane import names
from xtrace.exports.xplane.draft import SIGNED, PlaneDraft, StatColumn, encoded_line
from xtrace.inputs.readers.model import DERIVED_MARK
from xtrace.store.backends.model import Timeline
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View

_SCOPE_LINE = "Framework Name Scope"
_SCOPE_LINE_ID = 0xDEADBEEF + 2 - 2**32  # XProf counts no time on a line with this id
_MODULES_LINE_ID, _OPS_LINE_ID, _FIRST_EXTRA_LINE_ID = 2, 3, 100


def add_scope_line(
    plane: PlaneDraft, view: View, core: Core, timeline: Timeline, shift_ps: int
) -> None:
    spans, paths = scope_spans(view, core, timeline), hierarchy(view).paths
    if len(spans.start):
        used, row = np.unique(spans.module, return_inverse=True)
        modules = [paths[module] for module in used.tolist()]
        kind = ints(plane.add_kind(path, path.rpartition("/")[2]).id for path in modules)[row]
        start, length = spans.start + shift_ps, spans.end - spans.start
        plane.lines.append(encoded_line(_SCOPE_LINE_ID, _SCOPE_LINE, kind, start, length))


def has_scope_line(plane: PlaneDraft) -> bool:
    return any(b" Name Scope" in bytes(line[1]) for line in plane.lines)


def cpu_plane(
    view: View, core: Core, timeline: Timeline, ordinal: int, shift_ps: int
) -> PlaneDraft:
    """XProf times ops only on planes whose name begins like a TPU's.

    The words after the number say what it is, and keep xtrace from counting the ops twice.
    """
    plane = PlaneDraft.named(f"/device:TPU:{ordinal} (CPU core {core.id}, by xtrace)", ordinal)
    plane.set_stats(plane.head, {"device_type_string": "CPU", DERIVED_MARK: 1})
    launches = timeline.launches
    kind = ints(plane.add_kind(program.label).id for program in launches.programs)[launches.program]
    start, length = launches.start + shift_ps, launches.end - launches.start
    plane.lines.append(encoded_line(_MODULES_LINE_ID, "XLA Modules", kind, start, length))
    add_scope_line(plane, view, core, timeline, shift_ps)
    plane.lines += _op_lines(plane, core, timeline, shift_ps)
    return plane


def _op_lines(plane: PlaneDraft, core: Core, timeline: Timeline, shift_ps: int) -> list[list[Part]]:
    ids = []
    for op, row in zip(timeline.ops, core.op_rows.tolist(), strict=True):
        kind = plane.add_kind(op.op)
        facts = {"tf_op": names.tf_op(op), names.ORIGINAL: op.name, "source": op.source}
        plane.set_stats(kind, {stat: value or None for stat, value in facts.items()})
        program = op.program.id or 0
        identity = {"program_id": program, "symbol_id": row + 1}  # the same on every core
        plane.set_stats(kind, {**identity, "hlo_category": op.category})
        ids.append(kind.id)
    kinds, start, duration = ints(ids)[timeline.op], timeline.start + shift_ps, timeline.duration
    by_lane = list(pack(start, start + duration, timeline.self_time < duration))
    nests = all(
        np.array_equal(intervals.self_times(start[rows], duration[rows]), timeline.self_time[rows])
        for rows in by_lane
    )
    clock = {}
    if not nests:
        # XProf would subtract ops of other threads from a loop that merely ran beside them. It
        # prefers these two stats to an event's span, so state self times there, end to end.
        before = np.cumsum(timeline.self_time) - timeline.self_time
        offset = before + np.maximum.accumulate(np.maximum(start - before, 0))
        clock = {"device_offset_ps": offset, "device_duration_ps": timeline.self_time}
    return [
        encoded_line(
            _FIRST_EXTRA_LINE_ID + n if n else _OPS_LINE_ID,
            "XLA Ops",
            *(kinds[rows], start[rows], duration[rows]),
            *(StatColumn(plane.stat_id(s), SIGNED, values[rows]) for s, values in clock.items()),
        )
        for n, rows in enumerate(by_lane)
    ]
