"""Custom calls: the libraries whose work follows from their shapes, and kernels that state it."""

from __future__ import annotations

import re
from collections.abc import Mapping

from xtrace.hlo.attributes import Dot
from xtrace.hlo.cost import matmuls
from xtrace.hlo.cost.model import FREE, Cost, is_in_hbm, total, traffic, whole
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.shapes import Numbers, Shape, numbers

# These only tell the compiler something about a buffer.
_MARKERS = frozenset(
    {
        *("AllocateBuffer", "ConcatBitcast", "AssumeGatherIndicesInBound", "Sharding", "Noop"),
        *("AsyncCollectiveStart", "AsyncCollectiveDone"),
        *("PrepareAsyncCallStart", "PrepareAsyncCallDone"),
    }
)
_GEMMS = ("__cublas$gemm", "__cublas$lt$")
_SORT = re.compile(r"DeviceRadixSort|cub_sort|(^|\$|Approx)TopK$|^PartialReduce$")


def custom_call(call: Instruction) -> Cost | None:
    target = call.custom_call_target
    if target in _MARKERS:
        return FREE
    operands, results = [operand.shape for operand in call.operands], list(call.shape.arrays())
    is_softmax = target == "tpu_custom_call" and call.name.startswith("online-softmax")
    if not (is_softmax or is_sort(target) or target.startswith(("__cublas$", "__cudnn$"))):
        return _estimate(call, [*operands, *results])
    if len(operands) < (1 if is_sort(target) else 2) or not results:
        return None
    work = None
    if is_sort(target):
        work = FREE  # radix sorts and selections move their keys, and do no arithmetic on them
    elif is_softmax:
        work = _softmax_times_values(operands, results[0])
    elif target == "__cudnn$blockScaledDot":
        work = _block_scaled_dot(operands[0], operands[1])
    elif target.startswith(_GEMMS):
        work = _gemm(call.backend_config, operands[0], operands[1])
    elif target.startswith("__cudnn$conv"):
        work = _convolution(call, operands[0], operands[1], results[0])
    elif target.startswith("__cudnn$fmha") and len(operands) > 2:
        work = _attention(call, operands[0], operands[1], operands[2])
    last = results[-1]
    is_bytes = last.dtype in ("s8", "u8") and len(last.dimensions) == 1
    if is_bytes and len(results) > (len(operands) if is_sort(target) else 1):
        results.pop()  # the library's workspace
    return total([work, traffic(whole([*operands, *results]))])


def is_sort(target: str) -> bool:
    """Or a top-k."""
    return bool(_SORT.search(target))


def _softmax_times_values(operands: list[Shape], result: Shape) -> Cost | None:
    """The TPU compiler makes this kernel of `softmax(scores) @ values`."""
    if len(operands) != 2 or any(len(array.dimensions) < 2 for array in (*operands, result)):
        return None
    scores, values = operands
    keys = scores.dimensions[-1]
    if keys not in values.dimensions[-2:] or result.dimensions[:-1] != scores.dimensions[:-1]:
        return None
    # Each score takes part in a maximum, a subtraction and a sum, and each result is divided.
    rest = Cost(3 * scores.size + result.size)
    return total([matmuls.as_cost(2.0 * result.size * keys, scores, values), rest])


def _block_scaled_dot(lhs: Shape, rhs: Shape) -> Cost | None:
    """Both sides contract their last dimension, and any before the last two are batches."""
    if len(rhs.dimensions) < 2 or lhs.dimensions[-1:] != rhs.dimensions[-1:]:
        return None
    return matmuls.as_cost(2.0 * lhs.size * max(rhs.dimensions[-2], 0), lhs, rhs)


def _gemm(config: Mapping[str, object], lhs: Shape, rhs: Shape) -> Cost | None:
    grouped = _part(config, "grouped_gemm_backend_config")
    gemm = _part(grouped or config, "gemm_backend_config") or config  # old XLA does not nest it
    ragged = _part(grouped, "ragged_dot_dimension_numbers")
    axes = _part(ragged, "dot_dimension_numbers") or _part(gemm, "dot_dimension_numbers")
    if not axes:
        return None
    dot = Dot(
        lhs_contracting=_numbers(axes, "lhs_contracting_dimensions"),
        rhs_contracting=_numbers(axes, "rhs_contracting_dimensions"),
        lhs_batch=_numbers(axes, "lhs_batch_dimensions"),
        rhs_batch=_numbers(axes, "rhs_batch_dimensions"),
        rhs_group=_numbers(ragged, "rhs_group_dimensions"),
    )
    precision = str(gemm.get("precision_config"))
    flops = matmuls.dot_flops(lhs, rhs, dot)
    return matmuls.as_cost(flops, lhs, rhs, "HIGHEST" in precision, precision)


def _convolution(call: Instruction, first: Shape, second: Shape, result: Shape) -> Cost | None:
    """A gradient's call describes the forward convolution, whose FLOPs it shares."""
    image, kernel, output = first, second, result
    if "BackwardInput" in call.custom_call_target:
        image, output = result, first
    elif "BackwardFilter" in call.custom_call_target:
        kernel, output = result, second
    flops = matmuls.convolution_flops(image, kernel, output, call.convolution, call.window)
    return matmuls.as_cost(flops, first, second, matmuls.is_highest(call))


def _attention(call: Instruction, query: Shape, key: Shape, value: Shape) -> Cost | None:
    """Flash attention skips what a causal mask hides, and its gradient makes the scores again."""
    config = _part(call.backend_config, "cudnn_fmha_backend_config")
    scores = _numbers(_part(config, "intermediate_tensor_shape"), "dimensions")
    if len(scores) != 4 or min(scores) < 1 or not key.size:
        return None
    queries, keys = scores[-2:]
    window = max((0, *_numbers(config, "sliding_window_length")))
    seen: float = keys  # by the mean query
    if 0 < window < keys or "CAUSAL" in str(config.get("mask_type")):
        too_old = _causal_pairs(max(queries - window, 0), keys) if window else 0
        seen = (_causal_pairs(queries, keys) - too_old) / queries
    with_keys = 2.0 * query.size * seen
    with_values = with_keys * value.size / key.size
    flops = with_keys + with_values
    if "Backward" in call.custom_call_target:
        flops = 3 * with_keys + 2 * with_values
    return matmuls.as_cost(flops, query, key)


def _causal_pairs(queries: int, keys: int) -> float:
    """The area under the diagonal, which XLA has cuDNN begin at the top left."""
    side = min(queries, keys)
    return side * side / 2 + (queries - side) * keys


def _estimate(call: Instruction, shapes: list[Shape]) -> Cost | None:
    """What the author of a Pallas kernel gave as `cost_estimate`."""
    stated = _part(_part(call.backend_config, "custom_call_config"), "cost_estimate")
    flops, size = (max((0, *_numbers(stated, key))) for key in ("flops", "bytes_accessed"))
    if not flops and not size:
        return None
    on_chip = sum(array.bytes for array, _ in whole(shapes) if not is_in_hbm(array))
    return Cost(flops, size, max(size - on_chip, 0))


def _part(config: Mapping[str, object], key: str) -> Mapping[str, object]:
    part = config.get(key)
    return part if isinstance(part, dict) else {}


def _numbers(config: Mapping[str, object], key: str) -> Numbers:
    """One number or a list of them, quoted or not."""
    value = config.get(key, "")
    return numbers(f"{value:.0f}" if isinstance(value, float) else str(value))
