"""The FLOPs of dots and convolutions. Shapes that contradict their attributes have no cost."""

from __future__ import annotations

import math
import re
from functools import lru_cache

from xtrace.hlo.attributes import Convolution, Dot, WindowDimension
from xtrace.hlo.cost.model import Cost
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.shapes import Numbers, Shape, dtype_bits

MOST_AXES = 32
_MOST_FLOPS = 1e30
_ALGORITHM = re.compile(r"(?P<type>[BT]?F\d\d)_(?P=type)_B?F\d\d(_X(?P<passes>[1-9]))?")
_MOST_TAPS = 1 << 14  # of the shorter of a window and its output, along one dimension


def dot_flops(lhs: Shape, rhs: Shape, dot: Dot | None) -> float | None:
    """Each element on the left meets each free position on the right, in a ragged dot too."""
    if dot is None:
        return None
    bound = {*dot.rhs_contracting, *dot.rhs_batch, *dot.rhs_group}
    if not bound.issubset(range(len(rhs.dimensions))) or not dtype_bits(lhs.dtype):
        return None
    free = tuple(size for axis, size in enumerate(rhs.dimensions) if axis not in bound)
    return 2.0 * lhs.size * Shape(dimensions=free).size


def convolution_flops(
    image: Shape,
    kernel: Shape,
    output: Shape,
    axes: Convolution | None,
    window: tuple[WindowDimension, ...],
) -> float | None:
    """Taps on padding, or on the holes of a dilated image, are no work."""
    if axes is None:
        return None
    inputs, taps = _sizes(image, axes.input_spatial), _sizes(kernel, axes.kernel_spatial)
    outputs, batch = _sizes(output, axes.output_spatial), _sizes(output, (axes.output_batch,))
    if inputs is None or taps is None or outputs is None or batch is None:
        return None
    if not len(inputs) == len(taps) == len(outputs) == len(window) <= MOST_AXES:
        return None
    # The kernel holds one group's input features, and the output one group's batch.
    flops = 2.0 * batch[0] * (kernel.size // max(math.prod(taps), 1))
    for pairs in map(_pairs_on_the_image, inputs, taps, outputs, window):
        if pairs is None:
            return None
        flops *= pairs
    return flops if flops < _MOST_FLOPS else None


def as_cost(
    flops: float | None, lhs: Shape, rhs: Shape, is_exact: bool = False, algorithm: str = ""
) -> Cost | None:
    """`is_exact` forbids rounding float32 operands. An algorithm names its own type and passes."""
    if flops is None:
        return None
    if named := _ALGORITHM.search(algorithm):
        dtype, passes = named["type"].lower(), int(named["passes"] or 1)
        return Cost(flops, matmul_flops=flops, dtype=dtype, speedup=1 / passes)
    dtype = max(lhs.dtype, rhs.dtype, key=dtype_bits)
    if dtype == "f32" and not is_exact:
        dtype = "tf32"
    return Cost(flops, matmul_flops=flops, dtype=dtype)


def is_highest(instruction: Instruction) -> bool:
    """At any lower precision, a GPU multiplies float32 as tf32."""
    return max(instruction.precisions, default=0) > 1


def _sizes(shape: Shape, axes: Numbers) -> Numbers | None:
    if not all(0 <= axis < len(shape.dimensions) for axis in axes):
        return None
    return tuple(max(shape.dimensions[axis], 0) for axis in axes)


@lru_cache(maxsize=1024)
def _pairs_on_the_image(
    inputs: int, taps: int, outputs: int, window: WindowDimension
) -> int | None:
    """How many pairs of a tap and an output position fall on an element of the image."""
    (few, few_step), (many, step) = sorted(
        [(taps, window.window_dilation), (outputs, window.stride)]
    )
    spacing = window.base_dilation
    if few > _MOST_TAPS or min(few_step, step, spacing) < 1:
        return None
    common = math.gcd(step, spacing)
    period = spacing // common
    inverse = pow(step // common, -1, period)
    pairs = 0
    for index in range(few):
        # Count the j for which offset + j * step is a multiple of the spacing, within the image.
        offset = index * few_step - window.padding_low
        if offset % common == 0:
            first = max(0, -(offset // step))
            last = min(many - 1, ((inputs - 1) * spacing - offset) // step)
            first += (-offset // common * inverse - first) % period
            pairs += max((last - first) // period + 1, 0)
    return pairs
