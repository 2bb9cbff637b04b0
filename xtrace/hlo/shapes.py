"""The shape of a value: its type, its dimensions and how it lies in memory."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

Numbers = tuple[int, ...]

HOST_MEMORY = 5  # the memory space of what is offloaded to the host
TUPLE, TOKEN, UNKNOWN = "tuple", "token", "unknown"
DTYPES = {
    1: "pred", 30: "s1", 26: "s2", 21: "s4", 2: "s8", 3: "s16", 4: "s32", 5: "s64",
    31: "u1", 27: "u2", 22: "u4", 6: "u8", 7: "u16", 8: "u32", 9: "u64",
    10: "f16", 11: "f32", 12: "f64", 16: "bf16", 15: "c64", 18: "c128",
    19: "f8e5m2", 28: "f8e4m3", 20: "f8e4m3fn", 23: "f8e4m3b11fnuz", 29: "f8e3m4",
    24: "f8e5m2fnuz", 25: "f8e4m3fnuz", 33: "f8e8m0fnu", 37: "f8e5m3fnu",
    32: "f4e2m1fn", 35: "f6e3m2fn", 36: "f6e2m3fn", 13: TUPLE, 14: "opaque", 17: TOKEN,
}  # fmt: skip
MOST_BYTES = 2**62
_MOST_DIMENSIONS = 32
MOST_LEVELS = 32
_WIDTH = re.compile(r"(?:bf|[fsuc])(\d{1,3})")
_NUMBER = re.compile(r"-?\d{1,18}")
_ARRAY = re.compile(r"([a-z][a-z0-9]{0,15})\[([\d,<=? ]{0,400})\](?:\{([^{}]{0,400})\})?")
_SEPARATOR = re.compile(r",? ?(?:/\*index=\d{1,9}\*/)?")
_TILES = re.compile(r"T((?:\([\d,*]*\))+)")
_ELEMENT_BITS = re.compile(r"E\((\d{1,4})\)")
_MEMORY_SPACE = re.compile(r"S\((\d{1,9})\)")


class Shape(NamedTuple):
    dtype: str = UNKNOWN
    dimensions: Numbers = ()
    elements: tuple[Shape, ...] = ()  # of a tuple
    minor_to_major: Numbers = ()
    tiles: tuple[Numbers, ...] = ()
    element_bits: int = 0  # as stored, where the layout packs or widens the type
    memory_space: int = 0  # 0 is the device's main memory

    @property
    def size(self) -> int:
        """The number of values in an array."""
        return min(max(math.prod(self.dimensions), 0), MOST_BYTES)

    @property
    def bytes(self) -> int:
        """The size of the values without padding, summed over a tuple."""
        own = _array_bytes(self.dtype, self.dimensions)
        return min(own + sum(e.bytes for e in self.elements), MOST_BYTES) if self.elements else own

    @property
    def padded_bytes(self) -> int:
        """In memory, where the minor dimensions are rounded up to whole tiles."""
        sizes = list(self.dimensions)
        if sorted(self.minor_to_major) == list(range(len(sizes))):
            sizes = [sizes[dimension] for dimension in reversed(self.minor_to_major)]
        for tile in self.tiles:
            sizes = _tiled(sizes, tile)
        bits = self.element_bits or 8 * _whole_bytes(dtype_bits(self.dtype))
        own = _whole_bytes(max(math.prod(sizes) * bits, 0))
        return min(own + sum(element.padded_bytes for element in self.elements), MOST_BYTES)

    def arrays(self) -> Iterator[Shape]:
        """Itself, or all that a tuple holds at any depth."""
        if self.dtype != TUPLE:
            yield self
        for element in self.elements:
            yield from element.arrays()

    def at(self, index: Iterable[int]) -> Shape:
        """The part of a tuple that a shape index names; an unknown shape if there is none."""
        shape = self
        for position in index:
            shape = shape.elements[position] if 0 <= position < len(shape.elements) else Shape()
        return shape

    def text(self, with_layout: bool = False) -> str:
        """The shape as HLO writes it, such as `bf16[8,512,4096]`."""
        if self.dtype == TUPLE:
            return f"({', '.join(element.text(with_layout) for element in self.elements)})"
        layout = self._layout() if with_layout else ""
        return f"{self.dtype}[{joined(self.dimensions)}]{layout}"

    def _layout(self) -> str:
        details = "T" + "".join(f"({joined(tile)})" for tile in self.tiles) if self.tiles else ""
        if self.element_bits:
            details += f"E({self.element_bits})"
        if self.memory_space:
            details += f"S({self.memory_space})"
        layout = joined(self.minor_to_major) + (f":{details}" if details else "")
        return f"{{{layout}}}" if layout else ""


@lru_cache(maxsize=64)
def dtype_bits(dtype: str) -> int:
    """Zero for what holds no values, such as a token."""
    if width := _WIDTH.match(dtype):
        return int(width[1])
    return 8 if dtype == "pred" else 0


def numbers(text: str) -> Numbers:
    return tuple(map(int, _NUMBER.findall(text)))


def joined(values: Iterable[int]) -> str:
    return ",".join(map(str, values))


def from_proto(shape: Any) -> Shape:
    layout = shape.layout
    return Shape(
        DTYPES.get(shape.element_type, UNKNOWN),
        tuple(shape.dimensions[:_MOST_DIMENSIONS]),
        tuple(map(from_proto, shape.tuple_shapes)),
        tuple(layout.minor_to_major[:_MOST_DIMENSIONS]),
        tuple(tuple(t.dimensions[:_MOST_DIMENSIONS]) for t in layout.tiles[:_MOST_DIMENSIONS]),
        layout.element_size_in_bits,
        layout.memory_space,
    )


def from_text(text: str, at: int = 0, level: int = 0) -> tuple[Shape, int]:
    """The shape that begins at `at`, and where it ends. An unknown shape ends where it begins."""
    if found := _ARRAY.match(text, at):
        return _array(*found.groups("")), found.end()
    if not text.startswith("(", at) or level > MOST_LEVELS:
        return Shape(), at
    elements, end = [], at + 1
    while not text.startswith(")", end):
        begin = skip_separator(text, end)
        element, end = from_text(text, begin, level + 1)
        if end == begin:
            return Shape(), at
        elements.append(element)
    return Shape(TUPLE, elements=tuple(elements)), end + 1


def skip_separator(text: str, at: int) -> int:
    found = _SEPARATOR.match(text, at)
    return found.end() if found else at


@lru_cache(maxsize=1024)
def _array(dtype: str, dimensions: str, layout: str) -> Shape:
    order, _, details = layout.partition(":")
    tiles, bits, space = (p.search(details) for p in (_TILES, _ELEMENT_BITS, _MEMORY_SPACE))
    return Shape(
        dtype,
        numbers(dimensions)[:_MOST_DIMENSIONS],
        minor_to_major=numbers(order),
        tiles=tuple(map(numbers, tiles[1].split(")("))) if tiles else (),
        element_bits=int(bits[1]) if bits else 0,
        memory_space=int(space[1]) if space else 0,
    )


@lru_cache(maxsize=4096)
def _array_bytes(dtype: str, dimensions: Numbers) -> int:
    return min(_whole_bytes(Shape(dtype, dimensions).size * dtype_bits(dtype)), MOST_BYTES)


def _whole_bytes(bits: int) -> int:
    return -(-bits // 8)


def _tiled(sizes: list[int], tile: Numbers) -> list[int]:
    """The minor dimensions become counts of tiles, followed by the tile's own dimensions."""
    if not tile or min(tile) < 1:
        return sizes
    sizes = [1] * (len(tile) - len(sizes)) + sizes
    major, minor = sizes[: -len(tile)], sizes[-len(tile) :]
    counts = (-(-size // step) for size, step in zip(minor, tile, strict=True))
    return [*major, *counts, *tile]
