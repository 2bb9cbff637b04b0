"""How far a program's peak would fall if some of its arrays were smaller."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xtrace.analysis.device_memory import device_memory
from xtrace.analysis.peaks import largest_peak
from xtrace.base.arrays import ints
from xtrace.base.memo import remembered
from xtrace.hlo.assignment import BufferAssignment
from xtrace.hlo.buffers.replay import MAIN_MEMORY, ContradictionError, Replay, replay_of
from xtrace.hlo.program import Program
from xtrace.hlo.shapes import Shape
from xtrace.store.merge.view import View

LEAST_SHARE, LEAST_BYTES = 0.05, 256 << 10
_USABLE_SHARE = 0.9  # of the capacity, as memory fragments
_NEGLIGIBLE_SHARE = 1e-5  # of the peak; the shape of such a buffer is not looked up


class _Shapes(NamedTuple):
    replay: Replay
    temporary: list[Shape]  # for each row of the replay
    permanent: list[Shape]


def least_bytes(view: View) -> float:
    """The smallest saving of memory that is worth telling."""
    peak = largest_peak(view)
    return max(LEAST_SHARE * peak.peak_bytes if peak else 0, LEAST_BYTES)


def bytes_saved(view: View, program: Program | None, share: Callable[[Shape], float]) -> int | None:
    """If each array lost this share of its bytes. None if that is unknown or too little to tell.

    The schedule stays as it is, so the peak may move to a moment at which nothing is saved.
    """
    known = program and _shapes(program)
    if not known:
        return None
    replay, shares = known.replay, {s: share(s) for s in {*known.temporary, *known.permanent}}
    kept = 1 - np.array([shares[shape] for shape in known.temporary])
    smaller = replace(replay, size=ints((replay.size * kept).tolist()))
    pairs = zip(replay.permanent, known.permanent, strict=True)
    saved = replay.peak_bytes - smaller.peak_bytes + sum(a.size * shares[s] for a, s in pairs)
    return int(saved) if saved >= least_bytes(view) else None


@remembered
def _shapes(program: Program) -> _Shapes | None:
    try:
        replay = replay_of(program, MAIN_MEMORY)
    except ContradictionError:  # the memory report says so
        return None
    assignment = replay and program.buffer_assignment()
    return _read(program, replay, assignment) if replay and assignment else None


def _read(program: Program, replay: Replay, assignment: BufferAssignment) -> _Shapes:
    negligible = _NEGLIGIBLE_SHARE * replay.peak_bytes

    def shape_of(buffer_id: int) -> Shape:
        buffer = assignment.buffers.get(buffer_id)
        if buffer is None or assignment.sizes.get(buffer_id, 0) < negligible:
            return Shape()
        if buffer.instruction_name:
            instruction = program.instruction(buffer.instruction_name)
        else:
            instruction = program.instruction_with_id(buffer.instruction_id)
        return instruction.shape.at(buffer.shape_index) if instruction else Shape()

    largest = (
        max(allocation.buffer_ids, key=lambda key: assignment.sizes.get(key, 0), default=-1)
        for allocation in replay.permanent
    )
    return _Shapes(
        replay, list(map(shape_of, replay.buffer.tolist())), list(map(shape_of, largest))
    )


def free_bytes(view: View) -> int | None:
    """On the fullest device."""
    program = largest_peak(view)
    free = []
    for device in device_memory(view).records():
        used = device["peak_bytes"] or (program and program.allocated_bytes)
        if used and device["capacity_bytes"]:
            free.append(max(int(_USABLE_SHARE * device["capacity_bytes"]) - used, 0))
    return min(free, default=None)
