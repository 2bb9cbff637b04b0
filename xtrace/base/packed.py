"""Keeps long columns of integers in few bytes, without loss.

What a job does in one step it does in the next, so most bytes of a column repeat: all those of op
numbers and counts, and the high ones of times.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from xtrace.base.arrays import Array
from xtrace.base.shelf import Shelved

# What `_deflated` made of each plane so far, so that equal planes are stored once.
Planes: TypeAlias = dict[bytes, bytes]

_SHORTEST_COLUMN = 256
_LONGEST_KEPT, _MOST_KEPT = 2048, 1024  # values in a column, and columns: 16 MiB at most
_SAMPLE_BYTES = 8192
_LEAST_SHELVED = 1024  # bytes
_LEAST_SAVING = 0.1


class PackedColumn:
    """The first bytes of all values, then their second bytes, and so on, each deflated alone."""

    __slots__ = ("_dtype", "_is_rising", "_planes", "_size")

    def __init__(self, values: Array, known: Planes) -> None:
        self._dtype, self._size = values.dtype, len(values)
        self._is_rising = bool((values[1:] >= values[:-1]).all())
        if self._is_rising:  # a difference that overflows does so again when it is added back
            values = np.diff(values, prepend=np.zeros(1, values.dtype))
        planes = np.ascontiguousarray(_bytes_of(np.ascontiguousarray(values)).T)
        self._planes: tuple[bytes | Shelved, ...] = tuple(
            _deflated(plane.tobytes(), known) if plane.any() else b"" for plane in planes
        )

    def shelve(self, put: Callable[[bytes], bytes | Shelved]) -> None:
        self._planes = tuple(
            put(plane) if isinstance(plane, bytes) and len(plane) >= _LEAST_SHELVED else plane
            for plane in self._planes
        )

    def unpacked(self) -> Array:
        return _recently_unpacked(self) if self._size <= _LONGEST_KEPT else self.unpacked_anew()

    def unpacked_anew(self) -> Array:
        values = np.zeros(self._size, self._dtype)
        for place, plane in enumerate(map(bytes, self._planes)):
            if plane:
                whole = plane if len(plane) == self._size else zlib.decompress(plane)
                _bytes_of(values)[:, place] = np.frombuffer(whole, np.uint8)
        if self._is_rising:
            np.cumsum(values, out=values)
        values.flags.writeable = False  # a change to this copy would be lost
        return values


# Reports read the short columns, such as those of steps, many times over.
_recently_unpacked = lru_cache(_MOST_KEPT)(PackedColumn.unpacked_anew)


def _bytes_of(values: Array) -> Array:
    return values.view(np.uint8).reshape(len(values), values.itemsize)


def _deflated(plane: bytes, known: Planes) -> bytes:
    """Shorter than the plane, or else the plane itself. Noise is slow to deflate, so try a part."""
    if plane not in known:
        sample = plane[:_SAMPLE_BYTES]
        is_noise = len(zlib.compress(sample, 1)) > (1 - _LEAST_SAVING) * len(sample)
        known[plane] = plane if is_noise else min(plane, zlib.compress(plane, 1), key=len)
    return known[plane]


def _columns_in(value: object) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, tuple) else [value]


def _is_long_column(value: object) -> bool:
    is_integers = isinstance(value, np.ndarray) and value.dtype.kind == "i"
    return is_integers and np.size(value) >= _SHORTEST_COLUMN  # type: ignore[arg-type]


def _each(change: Any, value: Any) -> Any:
    """A column, or a dict or named tuple of columns, with each column changed."""
    if isinstance(value, dict):
        return {name: change(column) for name, column in value.items()}
    return type(value)(*map(change, value)) if isinstance(value, tuple) else change(value)


class Packable:
    """For a dataclass of columns. Once packed, a read of a column unpacks a copy of it."""

    def pack(self, known: Planes) -> None:
        attributes = vars(self)
        for name, value in list(attributes.items()):
            if isinstance(value, Packable):
                value.pack(known)
            elif (columns := _columns_in(value)) and all(map(_is_long_column, columns)):
                packed = _each(lambda column: PackedColumn(column, known), attributes.pop(name))
                attributes.setdefault("_packed", {})[name] = packed

    def packed_columns(self) -> Iterator[PackedColumn]:
        for value in vars(self).values():
            if isinstance(value, Packable):
                yield from value.packed_columns()
        for value in vars(self).get("_packed", {}).values():
            yield from _columns_in(value)

    if not TYPE_CHECKING:  # or mypy would accept any misspelt column

        def __getattr__(self, name: str) -> Any:
            if name not in vars(self).get("_packed", ()):
                return object.__getattribute__(self, name)  # which raises the usual error
            return _each(PackedColumn.unpacked, self._packed[name])
