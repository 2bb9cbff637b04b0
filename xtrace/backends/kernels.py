"""Ops from events that carry their own facts: GPU kernels, and the events of unknown devices."""

from __future__ import annotations

import re

import numpy as np

from xtrace import scopes
from xtrace.arrays import MISSING, distinct, ints
from xtrace.backends import collectives
from xtrace.backends.launches import find_launches
from xtrace.backends.model import NO_PROGRAM, Op, Timeline
from xtrace.backends.ops import OpCatalog, link_pairs, named
from xtrace.backends.tpu_ops import instruction_name
from xtrace.readers.messages import text
from xtrace.readers.model import Events, Line, Plane

NUMBERS = ("program_id", "correlation_id")
TEXTS = ("hlo_op", "hlo_module", "name", "tf_op", "level 0")

_COPY = re.compile(r"Mem(cpy|set)|Copy(Device|Host|Peer)", re.IGNORECASE)
_COMMAND_BUFFER = re.compile(r"command_buffer")
# Lines that profilers derive from the raw ones, or that are not work.
_NOT_WORK = re.compile(
    r"(Steps|Launch Stats|(Async )?XLA (Modules|Ops|TraceMe)|Source code|Host Offload Ops"
    r"|(Framework|TensorFlow) (Ops|Name Scope)|_?counters_\w*)( - .*)?$|.*overhead",
    re.IGNORECASE,
)
_FIRST_DERIVED_ID = 0xDEADBEEF
_DERIVED_IDS = 400


def work_lines(plane: Plane) -> list[Line]:
    return [
        line
        for line in plane.lines
        if not _NOT_WORK.match(line.name)
        and not 0 <= line.id % 2**32 - _FIRST_DERIVED_ID < _DERIVED_IDS
    ]


def fill(timeline: Timeline, plane: Plane, events: Events, catalog: OpCatalog) -> None:
    """Give `timeline` these events, which are in time order. Self time is left to the caller."""
    every = Events.join([events, events.aggregates]) if events.aggregates else events
    identity = [every.stats[stat] for stat in ("program_id", *TEXTS) if stat in every.stats]
    variant, first = distinct(every.kind, *identity)
    facts = zip(
        plane.labels(every.kind[first]),
        every.stat("program_id")[first].tolist(),
        *(map(plane.string, every.stat(stat)[first].tolist()) for stat in TEXTS),
        strict=True,
    )
    rows: dict[tuple[str, str, str], int] = {}
    op_of_variant = []
    for kernel, program_id, hlo_op, program, name, tf_op, annotation in facts:
        key = None if program_id == MISSING else program_id
        tf_op = "" if tf_op.startswith("XlaModule") else tf_op
        if hlo_op or key is not None:
            op = _xla_op(catalog, key, program, hlo_op, kernel, name or tf_op)
        else:
            op = _plain_op(kernel, tf_op or annotation)
        op_of_variant.append(rows.setdefault(op.key, len(rows)))
        if len(rows) > len(timeline.ops):
            timeline.ops.append(op)
    link_pairs(timeline.ops)
    op_rows = ints(op_of_variant).astype(np.int32)[variant]
    timeline.op, timeline.start = op_rows[: len(events)], events.start
    timeline.span = timeline.duration = timeline.self_time = events.duration
    if events.aggregates:
        timeline.untimed = events.aggregates.sums(op_rows[len(events) :], len(timeline.ops))
    link = events.stat("correlation_id")
    timeline.launches = find_launches(timeline, variant[: len(events)], link, "correlation_id")


def _xla_op(
    catalog: OpCatalog, program_id: int | None, program: str, hlo_op: str, kernel: str, name: str
) -> Op:
    hlo_op = hlo_op.rpartition("::")[2]
    if not hlo_op or _COMMAND_BUFFER.match(hlo_op):
        # A command buffer hides its ops, but a fusion's kernel is named after the instruction.
        with catalog.lock:
            hlo = catalog.hlo.get(program_id)
            if instruction := hlo and hlo.instruction_of_kernel(kernel):
                op = catalog.from_hlo(program_id, program, text(instruction.name))
                return op._replace(inferred=True)
    op = catalog.from_hlo(program_id, program, hlo_op or instruction_name(kernel), name)
    if _COMMAND_BUFFER.match(hlo_op):
        return op._replace(category="command buffer", is_control_flow=False)
    if op.category == "unknown":
        is_copy = bool(_COPY.match(kernel))
        return op._replace(collective=collectives.from_kernel(kernel), is_copy=is_copy)
    return op


def _plain_op(kernel: str, name: str) -> Op:
    """Work outside XLA: a TensorFlow op's kernel, a copy, or a library's own kernel."""
    name = name.partition("#")[0]
    node, op_type = scopes.split_type(name)
    if _COPY.match(kernel):
        return named(
            Op(NO_PROGRAM, kernel, category="memcpy", is_copy=True), name if op_type else ""
        )
    op = Op(NO_PROGRAM, node if op_type else kernel, category=op_type or "kernel")
    return named(op._replace(collective=collectives.from_kernel(kernel)), name)
