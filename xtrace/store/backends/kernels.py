"""Ops from events that carry their own facts: GPU kernels, and the events of unknown devices."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import compress

import numpy as np

from xtrace.base.arrays import MISSING, Ints, distinct, ints
from xtrace.hlo import collectives, scopes
from xtrace.hlo.from_text import name_in
from xtrace.hlo.identity import NO_PROGRAM, ProgramKey
from xtrace.hlo.matching import having
from xtrace.inputs.readers.model import Events, Line, Plane
from xtrace.store.backends import autotuning, command_buffers
from xtrace.store.backends.launches import find_launches
from xtrace.store.backends.model import AUTOTUNING, COMMAND_BUFFER, Kernel, Op, Timeline
from xtrace.store.backends.ops import OpCatalog, link_pairs, named

_NODE = "cuda_graph_node_id"
NUMBERS = ("program_id", "correlation_id", _NODE)
TEXTS = ("hlo_op", "hlo_module", "name", "tf_op", "level 0")

_COPY = re.compile(r"Mem(cpy|set)|Copy(Device|Host|Peer)", re.IGNORECASE)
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
    identity = [every.stats[stat] for stat in ("program_id", _NODE, *TEXTS) if stat in every.stats]
    variant, first = distinct(every.kind, *identity)
    kernels = kernels_at(plane, every, first)
    is_trial = np.zeros(len(kernels), bool)
    if (in_trials := autotuning.events_of_trials(kernels, variant)) is not None:
        variant, first = distinct(variant, in_trials)
        kernels, is_trial = kernels_at(plane, every, first), in_trials[first]
    match_programs(catalog, compress(kernels, ~is_trial))
    link = events.stat("correlation_id")
    hidden = command_buffers.hidden_ops(catalog, kernels, variant[: len(events)], link)
    rows: dict[tuple[ProgramKey, str, str], int] = {}
    op_of_variant = []
    for number, kernel in enumerate(kernels):
        if is_trial[number]:
            op = Op(NO_PROGRAM, f"{AUTOTUNING}: {kernel.name}", category=AUTOTUNING)
        elif number in hidden:
            op = catalog.from_hlo(kernel.program_id, kernel.program, hidden[number])
            op = op._replace(inferred=True)
        elif kernel.hlo_op or kernel.program_id != MISSING:
            op = _xla_op(catalog, kernel, timeline.device.kind == "gpu")
        else:
            op = _plain_op(kernel.name, kernel.tf_op or kernel.annotation)
        op_of_variant.append(rows.setdefault(op.key, len(rows)))
        if len(rows) > len(timeline.ops):
            timeline.ops.append(op)
    link_pairs(timeline.ops)
    op_rows = ints(op_of_variant).astype(np.int32).take(variant)
    timeline.op, timeline.start = op_rows[: len(events)], events.start
    timeline.span = timeline.duration = timeline.self_time = events.duration
    if events.aggregates:
        timeline.untimed = events.aggregates.sums(op_rows[len(events) :], len(timeline.ops))
    timeline.launches = find_launches(timeline, variant[: len(events)], link, "correlation_id")


def match_programs(catalog: OpCatalog, kernels: Iterable[Kernel]) -> None:
    ran: dict[tuple[int | None, str], list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        if kernel.hlo_op or kernel.program_id != MISSING:
            program_id = None if kernel.program_id == MISSING else kernel.program_id
            ran[program_id, kernel.program].append(kernel)
    catalog.match(
        {
            program: having({k.instruction for k in own} - {""}, {k.name for k in own})
            for program, own in ran.items()
        }
    )


def kernels_at(plane: Plane, events: Events, rows: Ints) -> list[Kernel]:
    numbers = (events.stat(stat)[rows].tolist() for stat in ("program_id", _NODE))
    texts = {stat: map(plane.string, events.stat(stat)[rows].tolist()) for stat in TEXTS}
    names = ("" if name.startswith("XlaModule") else name for name in texts["tf_op"])
    columns = {**texts, "tf_op": names}.values()
    return list(map(Kernel, plane.labels(events.kind[rows]), *numbers, *columns))


def _xla_op(catalog: OpCatalog, kernel: Kernel, is_gpu: bool) -> Op:
    name = kernel.op_name or kernel.tf_op
    program_id = None if kernel.program_id == MISSING else kernel.program_id
    label = name_in(kernel.name)
    # A GPU kernel's name is not looked up: it may be that of another layer's equal fusion.
    instruction = kernel.instruction or ("" if is_gpu else label)
    op = catalog.from_hlo(program_id, kernel.program, instruction, name)
    if not instruction:
        op = op._replace(op=label, category=COMMAND_BUFFER if kernel.hlo_op else "unknown")
    if op.category in ("unknown", COMMAND_BUFFER):
        is_copy = bool(_COPY.match(kernel.name))
        return op._replace(collective=collectives.from_kernel(kernel.name), is_copy=is_copy)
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
