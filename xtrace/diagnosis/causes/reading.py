"""What the patterns that read the program have in common."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from xtrace.analysis.peaks import peaks
from xtrace.base.arrays import Flags, Floats, Ints
from xtrace.base.memo import remembered
from xtrace.base.wording import count, duration
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.causes.peak import least_bytes
from xtrace.hlo.cost.opcodes import BOOKKEEPING, REARRANGING
from xtrace.hlo.identity import ProgramKey
from xtrace.hlo.instruction import WRAPPER_OPCODES, Instruction
from xtrace.hlo.program import Program
from xtrace.hlo.shapes import Shape
from xtrace.store.merge.programs import programs_of
from xtrace.store.merge.view import View

SLICE_OPCODES = frozenset({"dynamic-slice", "dynamic-update-slice"})
_MOVING = (REARRANGING - {"bitcast"}) | SLICE_OPCODES | {"concatenate", "copy-done", "pad", "slice"}
_FILLING = BOOKKEEPING | {"broadcast", "fusion", "call"}
MOST_OPS = 5000  # of a capture are read, the longest ones, so that a summary stays quick
_LEAST_PROGRAMS = 64  # of a dump are read, however small
_MOST_INDEX_VALUES = 16


class ProgramOps(NamedTuple):
    """The selected ops of one program, without its loops and branches."""

    key: ProgramKey
    program: Program | None  # None where the capture has only each op's text
    ops: Mapping[int, Instruction]  # by row
    arrays: Mapping[int, list[Shape]]  # that each op writes or reads


@remembered
def listings(view: View) -> list[ProgramOps]:
    ops, programs = view.merged.ops, programs_of(view.merged)
    found: dict[ProgramKey, dict[int, Instruction]] = {}
    rows = _by_time(view)
    if view.merged.has_times:
        rows = np.sort(rows[:MOST_OPS])
    else:
        rows = rows[~ops.program.where(unread_programs(view).__contains__)[rows]]
    keys, names = ops.program.take(rows).tolist(), ops.op.take(rows).tolist()
    for row, key, name in zip(rows.tolist(), keys, names, strict=True):
        if instruction := programs.instruction(key, name):
            found.setdefault(key, {})[row] = instruction
    return [
        ProgramOps(key, programs.get(key), own, {row: touched(op) for row, op in own.items()})
        for key, own in found.items()
    ]


def unread_share(view: View) -> float:
    """The share of the selected ops' time that `listings` leaves out."""
    times = view.op_time[_by_time(view)]
    return float(times[MOST_OPS:].sum() / times.sum()) if times.sum() > 0 else 0


@remembered
def unread_programs(view: View) -> set[ProgramKey]:
    """The programs of a large dump that are too small to save memory that is worth telling."""
    if view.merged.has_times:
        return set()
    least = least_bytes(view)
    return {peak.program for peak in peaks(view)[_LEAST_PROGRAMS:] if peak.peak_bytes < least}


def _by_time(view: View) -> Ints:
    ops = view.merged.ops
    is_container = ops.is_control_flow & ~ops.has_computed_cost
    rows = np.flatnonzero(view.is_listed & view.op_mask & ~is_container)
    return rows[np.argsort(-view.op_time[rows], kind="stable")]


def device_of(profile: OpProfile, listing: ProgramOps) -> str:
    return profile.device or compiled_for(listing.ops.values())


def compiled_for(ops: Iterable[Instruction]) -> str:
    """A dump has no cores, but only a TPU tiles its arrays, and only a GPU has queues and kernels."""
    for op in ops:
        if any(array.tiles for array in touched(op)):
            return "tpu"
        if _is_of_gpu(op):
            return "gpu"
    return "cpu"


def _is_of_gpu(op: Instruction) -> bool:
    is_kernel = op.fusion_kind == "kInput" or op.custom_call_target.startswith("__cu")
    return is_kernel or "operation_queue_id" in op.backend_config


def inputs(op: Instruction) -> list[Shape]:
    return [array for operand in op.operands for array in operand.shape.arrays()]


def touched(op: Instruction) -> list[Shape]:
    return [*op.shape.arrays(), *inputs(op)]


def may_hold(op: Instruction, opcodes: frozenset[str]) -> bool:
    """False for a fusion with no such member, which is known without reading its members."""
    wanted = opcodes | WRAPPER_OPCODES
    return not op.called or any(not wanted.isdisjoint(body.opcodes()) for body in op.called)


def work_of(op: Instruction) -> set[str]:
    """The opcodes that it applies to arrays, which leaves out arithmetic on indices.

    Text does not list a fusion's members, but the compiler names a fusion after them.
    """
    if op.opcode not in ("fusion", "call"):
        return {op.opcode}
    if not op.called:
        return set(op.name.partition(".")[0].split("_")) - _FILLING - {"wrapped"}
    return {
        member.opcode
        for member in op.members()
        if member.opcode not in _FILLING
        and any(array.size > _MOST_INDEX_VALUES for array in touched(member))
    }


def only_moving(profile: OpProfile) -> dict[int, tuple[Instruction, set[str]]]:
    """The unclaimed ops that take time and do no arithmetic, each with its opcodes."""
    found = _moving(profile.view) if profile.step else {}
    return {row: each for row, each in found.items() if profile.unclaimed[row]}


@remembered
def _moving(view: View) -> dict[int, tuple[Instruction, set[str]]]:
    ops, found = view.merged.ops, {}
    has_arithmetic = ops.flops > ops.bytes / 100
    is_candidate = ops.is_compute & (view.op_time > 0) & ~has_arithmetic
    for listing in listings(view):
        for row, op in listing.ops.items():
            work = work_of(op) if is_candidate[row] and may_hold(op, _MOVING) else None
            if work and work <= _MOVING:
                found[row] = op, work
    return found


def rows_of(rows: Iterable[int]) -> Ints:
    return np.fromiter(rows, np.int64)


def chosen(profile: OpProfile, rows: Iterable[int]) -> Flags:
    flags = np.zeros(len(profile.ops), bool)
    flags[rows_of(rows)] = True
    return flags


def per_op(profile: OpProfile, values: Mapping[int, float]) -> Floats:
    column = np.zeros(len(profile.ops))
    column[rows_of(values)] = list(values.values())
    return column


def time_saved(profile: OpProfile, savings: Floats) -> float:
    """The sum over unclaimed ops. NaN if it is too small to tell, or if there are no times."""
    total = float(savings[profile.unclaimed].sum())
    return total if total >= profile.least_us else math.nan


def taking(profile: OpProfile, rows: Ints, noun: str = "op") -> str:
    """The number and the time of these ops in words, such as `3 ops take 17 ms`."""
    verb = "takes" if len(rows) == 1 else "take"
    return f"{count(len(rows), noun)} {verb} {duration(float(profile.op_us[rows].sum()))}"
