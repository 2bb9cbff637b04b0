"""Turns a capture that is no plain XSpace into planes, with the arguments that xtrace reads."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from xtrace.base.arrays import MISSING, Ints, distinct, ints
from xtrace.base.intervals import Spans
from xtrace.exports.xplane.draft import REFERENCE, SIGNED, PlaneDraft, StatColumn, encoded_line
from xtrace.hlo.identity import ProgramKey
from xtrace.hlo.store import PROTO_STATS
from xtrace.inputs.readers.event_list import FIELDS
from xtrace.inputs.readers.model import LABEL, NAME, Capture, Events, Plane, as_int, as_text
from xtrace.store.backends import lines, tpu

_NUMBERS = (
    *("program_id", "flops", "model_flops", "bytes_accessed", "device_offset_ps"),
    *("device_duration_ps", "run_id", "device_ordinal", "correlation_id", "step_num"),
    *("num_replicas", "num_partitions"),
)
_TEXTS = tuple(stat for stat in FIELDS if stat not in (*_NUMBERS, "long_name"))
# XProf looks for these on a TPU op's metadata, not on its events.
_OP_NUMBERS = ("flops", "model_flops", "bytes_accessed")
_OP_TEXTS = ("tf_op", "hlo_category", "source")


def planes_of(capture: Capture) -> Iterator[PlaneDraft]:
    for index, plane in enumerate(capture.planes):
        draft = PlaneDraft.named(plane.name, index)
        draft.set_stats(draft.head, plane.stats)
        if plane.name == "/host:metadata":
            _add_programs(draft, plane)
        op_lines = lines.named(plane, "XLA Ops", "Sparse Core Ops") if tpu.claims(plane) else []
        plain_kinds = partial(_plain_kinds, known={})
        for line in plane.lines:
            events = plane.events(line, _NUMBERS, _TEXTS)
            events = events.take(np.lexsort((-events.duration, events.start)))
            kind = (_op_kinds if line in op_lines else plain_kinds)(draft, plane, events)
            columns = [_column(draft, plane, *stat) for stat in events.stats.items()]
            if "step_num" in events.stats and not plane.name.startswith("/device:"):
                # JSON drops the mark by which XProf knows a step.
                root = np.where(events.stats["step_num"] == MISSING, MISSING, 1)
                columns.append(StatColumn(draft.stat_id("_r"), SIGNED, root))
            # JSON holds ids as unsigned 32-bit numbers, and those of derived lines are negative.
            line_id = (line.id + 2**31) % 2**32 - 2**31
            draft.lines.append(
                encoded_line(line_id, line.name, kind, events.start, events.duration, *columns)
            )
        yield draft


def _add_programs(draft: PlaneDraft, plane: Plane) -> None:
    stats = ("program_id", *PROTO_STATS)
    columns = plane.kind_values([NAME, *stats], np.arange(plane.kind_count))
    for kind, (name, *values) in enumerate(zip(*columns, strict=True)):
        if name:
            added = draft.add_kind(as_text(name), key=plane.kind_key(kind))
            draft.set_stats(added, dict(zip(stats, values, strict=True)))


def _column(draft: PlaneDraft, plane: Plane, stat: str, values: Ints) -> StatColumn:
    if stat in _NUMBERS:
        return StatColumn(draft.stat_id(stat), SIGNED, values)
    rows, row = np.unique(values, return_inverse=True)
    ids = ints(r if r == MISSING else draft.stat_id(plane.string(r)) for r in rows.tolist())
    return StatColumn(draft.stat_id(stat), REFERENCE, ids[row])


def _plain_kinds(draft: PlaneDraft, plane: Plane, events: Events, known: dict[int, int]) -> Ints:
    kinds, row = np.unique(events.kind, return_inverse=True)
    names, labels = plane.kind_values([NAME, LABEL], kinds)
    for kind, name, label in zip(kinds.tolist(), names, labels, strict=True):
        if kind not in known:
            known[kind] = draft.add_kind(as_text(name), as_text(label)).id
    return ints(map(known.__getitem__, kinds.tolist()))[row]


def _op_kinds(draft: PlaneDraft, plane: Plane, events: Events) -> Ints:
    """One kind per op of a program, with the two ids without which XProf counts no time."""
    program = _program_ids(plane, events)
    row, first = distinct(events.kind, program)
    names, labels, *facts = plane.kind_values(
        [NAME, LABEL, *_OP_NUMBERS, *_OP_TEXTS], events.kind[first]
    )
    ids = []
    for name, label, program_id, *values in zip(
        names, labels, program[first].tolist(), *facts, strict=True
    ):
        kind = draft.add_kind(as_text(name), as_text(label))
        for stat, value in zip((*_OP_NUMBERS, *_OP_TEXTS), values, strict=True):
            draft.set_stats(kind, {stat: as_int(value) if stat in _OP_NUMBERS else value})
        known_id = None if program_id == MISSING else program_id
        draft.set_stats(kind, {"program_id": known_id, "symbol_id": kind.id})
        ids.append(kind.id)
    for stat in ("program_id", *_OP_NUMBERS, *_OP_TEXTS):
        events.stats.pop(stat, None)
    return ints(ids)[row]


def _program_ids(plane: Plane, events: Events) -> Ints:
    """An op's own, else that of the launch around it."""
    launches = lines.in_time_order(plane, lines.named(plane, "XLA Modules", "Sparse Core Modules"))
    (names,) = plane.kind_values([NAME], launches.kind)
    stated = (ProgramKey.parse(as_text(name)).id for name in names)
    ids = np.append(ints(MISSING if key is None else key for key in stated), [MISSING])
    around = ids[Spans(launches.start, launches.start + launches.duration).holding(events.start)]
    return np.where(events.stat("program_id") == MISSING, around, events.stat("program_id"))
