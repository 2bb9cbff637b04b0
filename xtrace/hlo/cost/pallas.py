"""What the shapes of a Pallas kernel tell of its cost, where its author has stated none."""

from __future__ import annotations

import math
import re

from xtrace.hlo.cost.model import Cost, traffic, whole
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.shapes import Shape, dtype_bits

TPU_TARGET = "tpu_custom_call"
_TARGETS = (TPU_TARGET, "mosaic_gpu", "__gpu$xla.gpu.triton")
_ATTENTION = re.compile(r"(?:splash_m[hq]a|flash_mha(?:_bwd)?)_(fwd|dq|dkv)|flash_attention")
_RAGGED_ATTENTION = re.compile(r"\bRPA|ragged_paged_attention")
_MATMUL = re.compile(r"matmul|gemm")
# These skip blocks, or multiply more than one device holds.
_OTHER_MATMUL = re.compile(r"sparse|ragged|group|causal|triang|gather|scatter|collective")
_INDEX_TYPES = ("s32", "u32", "s16", "s64", "pred")
_MOST_FLOPS = 1e30


def from_shapes(call: Instruction) -> Cost | None:
    """The least bytes that it moves. Its FLOPs are NaN unless it is of a known family."""
    if call.opcode != "custom-call" or not call.custom_call_target.startswith(_TARGETS):
        return None
    operands, results = [operand.shape for operand in call.operands], list(call.shape.arrays())
    if not results or not all(dtype_bits(array.dtype) for array in results):
        return None
    flops, speedup = None, 1.0
    if found := _ATTENTION.search(call.name):
        flops = _attention(found[1] or "fwd", operands, results)
    elif _MATMUL.search(call.name) and not _OTHER_MATMUL.search(call.name):
        flops, speedup = _matmul(operands, results[0])
    if flops and flops < _MOST_FLOPS:
        moved = traffic(whole([*operands, *results]))
        is_tpu = call.custom_call_target == TPU_TARGET
        return moved._replace(flops=flops, matmul_flops=flops, speedup=speedup if is_tpu else 1)
    moved = traffic(whole(_surely_moved(call, operands, results)))
    return moved._replace(flops=math.nan) if moved.bytes else None


def _surely_moved(call: Instruction, operands: list[Shape], results: list[Shape]) -> list[Shape]:
    """An array that is updated in place, or read where indices say, may hardly be touched."""
    if _RAGGED_ATTENTION.search(call.name):
        return [results[0]] * 2  # the queries and the output; the rest goes by the lengths
    updated = {alias.input_number for alias in call.aliases}
    in_place = {next(iter(alias.output_index), 0) for alias in call.aliases}
    written = [result for at, result in enumerate(results) if at not in in_place]
    if any(map(_holds_indices, operands)):
        return written
    return [*written, *(operand for at, operand in enumerate(operands) if at not in updated)]


def _holds_indices(operand: Shape) -> bool:
    return operand.dtype in _INDEX_TYPES


def _attention(kind: str, operands: list[Shape], results: list[Shape]) -> float | None:
    """Every query meets every key, since a mask is data. Each gradient makes the scores again."""
    arrays = [a for a in operands if a.dtype.startswith(("f", "bf")) and len(a.dimensions) > 1]
    if len(arrays) < 3:
        return None
    query, key, value = arrays[:3]
    keys, width = key.dimensions[-2:]
    if (
        not key.size
        or query.dimensions[-1] != width
        or value.dimensions[:-1] != key.dimensions[:-1]
    ):
        return None
    with_keys = 2.0 * query.size * keys
    with_values = with_keys * value.size / key.size
    if kind == "fwd":
        return with_keys + with_values
    if kind == "dq":
        return 2 * with_keys + with_values
    gradients = sum(
        len(a.dimensions) >= len(key.dimensions) and a.size >= min(key.size, value.size)
        for a in results
    )
    makes_dq_too = gradients > 2
    return (3 if makes_dq_too else 2) * with_keys + 2 * with_values


def _matmul(operands: list[Shape], result: Shape) -> tuple[float | None, float]:
    """With how many times the bfloat16 peak it can reach. The weight may be transposed."""
    matrices = [a for a in operands if len(a.dimensions) == 2]
    if len(matrices) < 2 or len(result.dimensions) != 2 or any(map(_holds_indices, operands)):
        return None, 1
    (rows, columns), (lhs, rhs) = result.dimensions, matrices[:2]
    inner = lhs.dimensions[1]
    if lhs.dimensions[0] != rows or rhs.dimensions not in ((inner, columns), (columns, inner)):
        return None, 1
    # A kernel that is given each row's scale quantizes the activations itself.
    quantizes = any(scale.dimensions == (1, rows) for scale in matrices[2:]) and len(matrices) > 3
    bits = max(8 if quantizes else dtype_bits(lhs.dtype), dtype_bits(rhs.dtype), 4)
    return 2.0 * rows * inner * columns, max(16 / bits, 1)
