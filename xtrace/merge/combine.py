"""Joins reduced captures: one clock, one numbering of cores and steps, one list of ops."""

from __future__ import annotations

import numpy as np

from xtrace import limits
from xtrace.arrays import Ints, ints
from xtrace.backends.model import SPARSE_CORE, Op
from xtrace.merge.model import Core, Merged
from xtrace.notes import Note
from xtrace.reduce.model import CaptureSummary
from xtrace.wording import natural_key


def combine(captures: list[CaptureSummary]) -> Merged:
    captures = sorted(captures, key=_place)
    offsets = _offsets(captures)
    planes = [
        (index, summary)
        for index, capture in enumerate(captures)
        for summary in sorted(capture.cores, key=lambda core: core.device.ordinal or 0)
        if summary.device.kind != SPARSE_CORE
    ]
    global_ids = [summary.device.global_id for _, summary in planes if summary.has_ops]
    has_global_ids = None not in global_ids and 0 < len(global_ids) == len(set(global_ids))
    if len(captures) > 1:  # a process also lists the GPUs that its neighbours use
        planes.sort(key=lambda plane: not plane[1].has_ops)
    ops: list[Op] = []
    rows: dict[object, int] = {}
    previous_ops: list[Op] = []
    op_rows = ints()
    cores: list[Core] = []
    empty_cores: list[Core] = []
    for position, (index, summary) in enumerate(planes):
        core_id = summary.device.global_id if has_global_ids else position
        if core_id is None:
            continue
        if summary.ops != previous_ops:  # mostly the same objects, which compare at once
            previous_ops, op_rows = summary.ops, _rows_of(summary.ops, ops, rows)
        host, numbers = captures[index].hostname, summary.steps.number
        core = Core(core_id, index, host, offsets[index], summary, op_rows, numbers)
        (cores if summary.has_ops else empty_cores).append(core)
    cores.sort(key=lambda core: core.id)
    _align_steps(cores)
    sparse = [s for c in captures for s in c.cores if s.device.kind == SPARSE_CORE and s.has_ops]
    merged = Merged(captures, offsets, ops, cores, empty_cores, sparse, has_global_ids)
    if len(captures) > 1 and not all(capture.start_ns for capture in captures):
        merged.notes.append(
            Note(
                "unaligned-clocks",
                "Not every capture has its start time, so their clocks are not aligned on timelines.",
            )
        )
    return merged


def _rows_of(own: list[Op], ops: list[Op], rows: dict[object, int]) -> Ints:
    """Where each of `own` is in `ops`, to which new ones are added."""
    found = []
    for op in own:
        # A core's arrivals must lead to a collective, even if a namesake is none.
        found.append(rows.setdefault((op.key, op.collective is None), len(rows)))
        if len(rows) > len(ops):
            ops.append(op)
    return ints(found)


def _place(capture: CaptureSummary) -> tuple[object, ...]:
    rank = capture.manifest.rank if capture.manifest else -1
    return rank, natural_key(capture.hostname), natural_key(capture.blob.name)


def _offsets(captures: list[CaptureSummary]) -> list[int]:
    origin = min((capture.start_ns for capture in captures if capture.start_ns), default=0)
    return [min(((c.start_ns or origin) - origin) * 1000, limits.MAX_TIME_PS) for c in captures]


def _align_steps(cores: list[Core]) -> None:
    """Inferred steps count from each core's first. Shift them so that equal numbers coincide."""
    stepped = [core for core in cores if len(core.step_numbers)]
    if not stepped:
        return
    reference = max(
        stepped, key=lambda core: (core.summary.steps.is_marked, len(core.step_numbers))
    )
    middles = _middles(reference)
    for core in stepped:
        if core is reference or core.summary.steps.is_marked:
            continue
        own = _middles(core)
        nearest = np.searchsorted((middles[1:] + middles[:-1]) // 2, own)
        steps = reference.summary.steps
        overlaps = (own >= steps.start[0] + reference.offset) & (
            own <= steps.end[-1] + reference.offset
        )
        if overlaps.any():
            shifts = np.sort((reference.step_numbers[nearest] - core.step_numbers)[overlaps])
            core.step_numbers = core.step_numbers + shifts[len(shifts) // 2]
    if (lowest := min(int(core.step_numbers[0]) for core in stepped)) < 0:
        for core in stepped:
            core.step_numbers = core.step_numbers - lowest


def _middles(core: Core) -> Ints:
    steps = core.summary.steps
    return steps.start + (steps.end - steps.start) // 2 + core.offset
