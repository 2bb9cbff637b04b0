"""The cost of one execution."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from xtrace.hlo.shapes import HOST_MEMORY, Shape, dtype_bits


class Cost(NamedTuple):
    # A multiply-add is two, and a transcendental function none, as in XLA. NaN if they are unknown.
    flops: float = 0
    bytes: float = 0  # read and written, in any memory
    hbm_bytes: float = 0  # the part of those in the device's main memory
    matmul_flops: float = 0  # the part of `flops` in dots and convolutions
    dtype: str = ""  # that it computes in; `tf32` where float32 may be rounded to that
    speedup: float = 1  # of its peak over that type's: a third for a matmul in three passes
    masked_flops: float = 0  # the part of `flops` that a ragged dot spends on zeros

    @property
    def known_flops(self) -> float | None:
        return None if math.isnan(self.flops) else self.flops

    def times(self, factor: float) -> Cost:
        return Cost(
            self.flops * factor,
            self.bytes * factor,
            self.hbm_bytes * factor,
            self.matmul_flops * factor,
            self.dtype,
            self.speedup,
            self.masked_flops * factor,
        )


FREE = Cost()
UNCOUNTED = Cost(flops=math.nan)  # arithmetic of an unknown amount, which leaves the bytes known


def total(costs: Iterable[Cost | None]) -> Cost | None:
    """Unknown if any part is. Its type is that of the largest matmul, else of the most FLOPs."""
    flops = size = in_hbm = in_matmuls = 0.0
    main = FREE
    for cost in costs:
        if cost is None:
            return None
        flops, in_matmuls = flops + cost.flops, in_matmuls + cost.matmul_flops
        size, in_hbm = size + cost.bytes, in_hbm + cost.hbm_bytes
        if (cost.matmul_flops, cost.flops) > (main.matmul_flops, main.flops):
            main = cost
    return Cost(flops, size, in_hbm, in_matmuls, main.dtype, main.speedup)


def traffic(touched: Iterable[tuple[Shape, float]]) -> Cost:
    """The cost of reading or writing so many elements of each of these arrays."""
    size = in_hbm = 0.0
    for array, elements in touched:
        moved = min(elements, array.size) * dtype_bits(array.dtype) / 8
        size += moved
        if is_in_hbm(array):
            in_hbm += moved
    return Cost(bytes=size, hbm_bytes=in_hbm)


def whole(shapes: Iterable[Shape]) -> list[tuple[Shape, float]]:
    return [(array, array.size) for shape in shapes for array in shape.arrays()]


def is_in_hbm(array: Shape) -> bool:
    """Only a TPU, which tiles its arrays, has numbered memories on the chip."""
    return not array.memory_space or not (array.tiles or array.memory_space == HOST_MEMORY)
