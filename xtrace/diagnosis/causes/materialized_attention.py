"""Attention whose scores, of length x length, are written to memory."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from xtrace.analysis import efficiency
from xtrace.base.arrays import PS_PER_US, Floats
from xtrace.base.byte_sizes import size_text
from xtrace.base.wording import count
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.causes.peak import bytes_saved
from xtrace.diagnosis.causes.platform import is_amd, is_before_ampere, model, worded
from xtrace.diagnosis.causes.reading import (
    ProgramOps,
    chosen,
    device_of,
    inputs,
    listings,
    per_op,
    rows_of,
    time_saved,
)
from xtrace.hlo.buffers.arguments import weight_behind
from xtrace.hlo.cost.model import is_in_hbm
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.kinds import MATMUL, kind_of
from xtrace.hlo.scopes.model import BACKWARD
from xtrace.hlo.shapes import Shape

LEAST_LENGTH = 256
LEAST_GROWTH = 4  # from the result of attention to its scores: the length over the head's size
_SOFTMAX_AND_MATMUL = "online-softmax"  # one op of the TPU's compiler
_CUDNN = 'jax.nn.dot_product_attention(..., implementation="cudnn"), on bfloat16 or float16 values'
_IN_BLOCKS = "Take the queries in blocks, in a loop whose body is checkpointed for training."


class _Square(NamedTuple):
    length: int
    size: int  # of the whole array, with batch and heads


def materialized_attention(profile: OpProfile) -> Iterator[Advice]:
    for listing in listings(profile.view):
        users: dict[_Square, dict[int, Instruction]] = defaultdict(dict)
        for row, op in listing.ops.items():
            for square in filter(None, map(_square, listing.arrays[row])):
                users[square][row] = op
        for square, ops in users.items():
            are_scores = _are_scores(profile, listing, square, ops)
            if are_scores and (piece := _advice(profile, listing, square, ops)):
                yield piece


@lru_cache(maxsize=4096)
def _square(array: Shape) -> _Square | None:
    sizes = array.dimensions
    length = max((size for size in sizes if sizes.count(size) > 1), default=0)
    return _Square(length, array.size) if length >= LEAST_LENGTH and is_in_hbm(array) else None


def _are_scores(
    profile: OpProfile, listing: ProgramOps, square: _Square, ops: dict[int, Instruction]
) -> bool:
    """The forward pass takes a softmax of them, and then a matmul that makes them far smaller.

    Square weights and hidden layers have no softmax, and logits feed only a backward matmul.
    """
    forward = {row: op for row, op in ops.items() if profile.ops.phase[row] != BACKWARD}
    writers = {row: op for row, op in forward.items() if square in map(_square, op.shape.arrays())}
    shrinking = {
        row: op
        for row, op in ops.items()
        if square in map(_square, inputs(op))
        and _first_array(op).size * LEAST_GROWTH <= square.size
    }
    if not writers or not shrinking:
        return False
    if any(op.name.startswith(_SOFTMAX_AND_MATMUL) for op in shrinking.values()):
        return True
    matmuls = {row for row, op in shrinking.items() if _is_matmul(profile, row, op)}
    if not matmuls or not _has_softmax(square, list(forward.values())):
        return False
    # A TPU may fuse the forward pass, and write the scores only for the backward pass.
    return not matmuls.isdisjoint(forward) or any(
        _is_matmul(profile, row, op) and _is_of_heads(listing, square, op)
        for row, op in writers.items()
    )


def _is_of_heads(listing: ProgramOps, square: _Square, matmul: Instruction) -> bool:
    """Logits come from a weight, and those of a contrastive loss are one matrix."""
    program = listing.program
    if program is None or square.size == square.length**2:
        return False
    return not any(weight_behind(program, operand) for operand in matmul.operands)


def _first_array(op: Instruction) -> Shape:
    """Others may be a library's workspace, or a collective that the op carries along."""
    return next(op.shape.arrays(), Shape())


def _is_matmul(profile: OpProfile, row: int, op: Instruction) -> bool:
    return kind_of(op, profile.ops.category[row], profile.ops.name[row]) == MATMUL


def _has_softmax(square: _Square, ops: list[Instruction]) -> bool:
    if not any(op.computation for op in ops):  # text shows only that each row is reduced
        return any(
            square in map(_square, inputs(op))
            and any(array.size * square.length == square.size for array in op.shape.arrays())
            for op in ops
        )
    applied = {
        member.opcode
        for op in ops
        for member in (op, *op.members())
        if any(array.size == square.size for array in inputs(member))
    }
    return "exponential" in applied and not applied.isdisjoint({"reduce", "reduce-window"})


def _above_arithmetic(profile: OpProfile, ops: dict[int, Instruction]) -> Floats:
    """A fused kernel still does the matmuls. One whose least time is unknown counts in full."""
    view = profile.view
    least = efficiency.op_costs(view).compute * view.op_executions / PS_PER_US
    matmuls = (row for row, op in ops.items() if _is_matmul(profile, row, op))
    unknown = np.where(chosen(profile, matmuls), profile.op_us, 0)
    above = profile.op_us - np.where(np.isnan(least), unknown, least)
    return np.where(chosen(profile, ops) & profile.ops.is_compute, np.maximum(above, 0), 0)


def _advice(
    profile: OpProfile, listing: ProgramOps, square: _Square, ops: dict[int, Instruction]
) -> Advice | None:
    device = device_of(profile, listing)
    written = {
        row: own
        for row, op in ops.items()
        if (own := [array for array in op.shape.arrays() if _square(array) == square])
    }
    largest = max((array for own in written.values() for array in own), key=lambda a: a.bytes)
    saving_us = math.nan
    if device != "cpu":  # which has no fused kernel
        saving_us = time_saved(profile, _above_arithmetic(profile, ops))

    def share(array: Shape) -> float:
        """A scan keeps the scores of all its layers in one stack."""
        layer = array._replace(dimensions=array.dimensions[1:])
        return 1 if square in (_square(array), _square(layer)) else 0

    saving_bytes = bytes_saved(profile.view, listing.program, share)
    if math.isnan(saving_us) and not saving_bytes:
        return None
    weight = profile.weights(per_op(profile, dict.fromkeys(written, 1)))
    group = profile.group(rows_of(ops), weight)
    message = (
        f"Attention writes its {square.length:,} x {square.length:,} scores to memory: "
        f"{largest.text()}, {size_text(largest.bytes)}. {count(len(group.ops), 'op')} write or "
        "read them."
    )
    return Advice(
        "materialized-attention",
        message,
        _remedy(profile, device),
        group.module,
        group.source,
        saving_us,
        saving_bytes,
        is_upper_bound=True,
        evidence={"length": square.length, "score_bytes": largest.bytes},
        ops=group.ops,
    )


def _remedy(profile: OpProfile, device: str) -> str:
    if device == "cpu" or is_before_ampere(profile):
        return _IN_BLOCKS
    if device == "tpu":
        which = worded(
            profile,
            jax=": splash_attention or flash_attention, in jax.experimental.pallas.ops.tpu",
            pytorch=", such as flash_attention in torch_xla.experimental.custom_kernel",
        )
    elif is_amd(profile):
        which = worded(profile, jax=": DotProductAttention, in Transformer Engine for ROCm")
    else:
        where = ":" if model(profile) else ". On NVIDIA's GPUs from Ampere on, that is"
        which = worded(profile, jax=f"{where} {_CUDNN}")
    return (
        f"Use a fused kernel{which}."
        if which
        else f"Use a fused kernel. Without one: {_IN_BLOCKS.lower()}"
    )
