"""A loop that reads or writes one slice of a stack per turn, far below the memory's bandwidth."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from xtrace.base.arrays import ratio
from xtrace.base.wording import percent
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpGroup, OpProfile
from xtrace.diagnosis.causes.platform import worded
from xtrace.diagnosis.causes.reading import SLICE_OPCODES, chosen, only_moving, taking, touched
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.shapes import Shape, dtype_bits

MOST_BANDWIDTH_SHARE = 0.25
LEAST_US_EACH = 10  # a shorter op is bound by latency, whatever its layout
_CACHE_LINE_BYTES = 64
_LEAST_STACK_BYTES = 32 << 10  # a smaller one stays in any cache


def loop_stacking(profile: OpProfile) -> Iterator[Advice]:
    is_long = ratio(profile.op_us, profile.view.op_executions) >= LEAST_US_EACH
    is_slow = profile.floor_us <= MOST_BANDWIDTH_SHARE * profile.op_us
    has_no_floor = np.isnan(profile.floor_us)
    slicing = {
        row: op
        for row, (op, work) in only_moving(profile).items()
        if work & SLICE_OPCODES and is_long[row] and _is_in_loop(profile, row, op)
        if max((array.bytes for array in touched(op)), default=0) >= _LEAST_STACK_BYTES
    }
    is_strided = chosen(profile, (row for row, op in slicing.items() if _strided_axis(op)))
    savings = profile.op_us - np.nan_to_num(profile.floor_us)
    # Without a floor, only the layout shows that the op is slow.
    for group in profile.groups(is_strided & (is_slow | has_no_floor), savings):
        yield _advice(profile, group, slicing[group.ops[0]])
    for group in profile.groups(chosen(profile, slicing) & ~is_strided & is_slow, savings):
        yield _advice(profile, group, slicing[group.ops[0]])


def _is_in_loop(profile: OpProfile, row: int, op: Instruction) -> bool:
    if op.computation:
        return not op.computation.program.runs_once(op)
    return "while/body" in profile.ops.name[row]


def _strided_axis(op: Instruction) -> tuple[Shape, int] | None:
    """The stack and the axis that is sliced, if a slice fills no whole tiles or cache lines."""
    slicer = next((member for member in op.members() if member.opcode in SLICE_OPCODES), op)
    arrays = sorted(touched(slicer), key=lambda array: -array.size)
    stack = arrays[0] if arrays else Shape()
    rank = len(stack.dimensions)
    part = next((a for a in arrays if len(a.dimensions) == rank and a.size < stack.size), None)
    if part is None or sorted(stack.minor_to_major) != list(range(rank)):
        return None
    tile = stack.tiles[0][::-1] if stack.tiles else ()
    run_bytes = dtype_bits(stack.dtype) / 8
    for position, axis in enumerate(stack.minor_to_major):
        run_bytes *= part.dimensions[axis]
        if part.dimensions[axis] < stack.dimensions[axis]:
            if all(stack.dimensions[outer] == 1 for outer in stack.minor_to_major[position + 1 :]):
                return None  # it is the first axis already
            splits_tiles = position < len(tile) and part.dimensions[axis] < tile[position]
            return (stack, axis) if splits_tiles or run_bytes < _CACHE_LINE_BYTES else None
    return None


def _advice(profile: OpProfile, group: OpGroup, op: Instruction) -> Advice:
    time_us = float(profile.op_us[group.rows].sum())
    share = float(profile.floor_us[group.rows].sum()) / time_us
    is_update = op.shape.size >= max((array.size for array in touched(op)), default=0)
    noun = "dynamic-update-slice op" if is_update else "dynamic-slice op"
    message = f"In a loop, {taking(profile, group.rows, noun)}"
    evidence = {"time_us": time_us}
    if not math.isnan(share):
        message += f" at {percent(share)} of the bandwidth"
        evidence["bandwidth_share"] = share
    if strided := _strided_axis(op):
        stack, axis = strided
        unit = "tile" if stack.tiles else "cache line"
        message += f". Each slice of {stack.text()} along axis {axis} fills a part of every {unit}"
        remedy = (
            "Put the axis that the loop steps through first, also in the arguments and results."
        )
        remedy += worded(
            profile,
            jax=" For scanned layers that is axis 0 in nn.scan's variable_axes or nnx.scan's "
            "in_axes, and param_scan_axis=0 in MaxText.",
        )
    else:
        remedy = worded(
            profile,
            "Unroll the loop, or stack fewer values.",
            jax="Unroll the loop, as with lax.scan(..., unroll=True), or stack fewer values.",
            pytorch="Run the layers in a Python loop instead of a scan, so that nothing is stacked.",
        )
    return Advice(
        "loop-stacking",
        f"{message}.",
        remedy,
        group.module,
        group.source,
        saving_us=group.weight,
        is_upper_bound=not strided or math.isnan(share),
        evidence=evidence,
        ops=group.ops,
    )
