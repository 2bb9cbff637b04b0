"""Sizes of HLO shapes, from the proto and from text."""

from __future__ import annotations

import math
import re
from typing import Any

_BITS_BY_TYPE = {
    **dict.fromkeys((30, 31), 1),
    **dict.fromkeys((26, 27), 2),
    **dict.fromkeys((21, 22, 32), 4),
    **dict.fromkeys((35, 36), 6),
    **dict.fromkeys((1, 2, 6, 19, 20, 23, 24, 25, 28, 29, 33), 8),
    **dict.fromkeys((3, 7, 10, 16), 16),
    **dict.fromkeys((4, 8, 11), 32),
    **dict.fromkeys((5, 9, 12, 15), 64),
    18: 128,
}
_ARRAY = re.compile(r"\b(?:pred|(?:bf|[fsuc])(\d{1,3})[a-z0-9]{0,12})\[([\d,<=]{0,200})\]")
_MOST_BYTES = 2**62


def shape_bytes(shape: Any) -> int:
    own = math.prod(shape.dimensions[:32]) * _BITS_BY_TYPE.get(shape.element_type, 0) // 8
    return min(max(int(own), 0) + sum(map(shape_bytes, shape.tuple_shapes)), _MOST_BYTES)


def text_bytes(shapes: str) -> int | None:
    """The size of all arrays that `shapes` spells out, or None if there is none."""
    sizes = [
        math.prod(map(int, re.findall(r"\d+", dimensions))) * int(bits or 8) // 8
        for bits, dimensions in _ARRAY.findall(shapes)
    ]
    return min(sum(sizes), _MOST_BYTES) if sizes else None
