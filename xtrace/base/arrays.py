"""Small array helpers that several layers share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from xtrace.base import native

Ints: TypeAlias = NDArray[np.int64]
Codes: TypeAlias = NDArray[np.int32]
Flags: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Array: TypeAlias = NDArray[Any]

MISSING = -(2**63)
PS_PER_US = 1e6
_FIRST_HASH_CAPACITY = 1 << 12  # small enough for the processor's cache; it grows on demand


def ints(values: Iterable[int] = ()) -> Ints:
    return np.fromiter(values, np.int64)


def flags(values: Iterable[object]) -> Flags:
    return np.fromiter(map(bool, values), np.bool_)


def join(parts: Sequence[Array], dtype: type = np.int64) -> Array:
    """Concatenate, accepting no parts and not copying a single one."""
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts) if parts else np.empty(0, dtype)


def one_copy(values: Array, known: dict[bytes, Array]) -> Array:
    """An equal array that cannot be changed, and is the same object for all that are equal."""
    content = values.tobytes()
    return known.setdefault(content, np.frombuffer(content, values.dtype))


def sum_by(group: Array, values: Array, size: int) -> Array:
    """Like `np.bincount` with weights, but exact for integers."""
    sums = np.zeros((size, *values.shape[1:]), values.dtype)
    np.add.at(sums, group, values)
    return sums


def weigh(group: Array, values: Array, size: int) -> Floats:
    """The sum of each group in floats, which is faster than in integers and cannot overflow."""
    return np.bincount(group, values, size).astype(np.float64, copy=False)


def ratio(numerator: Array, denominator: Array | float) -> Floats:
    """NaN, not zero or infinity, where there is nothing to divide by."""
    result = np.full(np.shape(numerator), np.nan)
    np.divide(numerator, denominator, out=result, where=np.asarray(denominator) > 0)
    return result


def ranges_of(begin: Ints, end: Ints) -> Ints:
    """All the integers of several ranges, one range after the other."""
    sizes = end - begin
    rows: Ints = np.repeat(begin - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
    return rows


def sorted_distinct(values: Array) -> Array:
    """Like `np.unique`, which from numpy 2.3 on hashes and is many times slower on timestamps."""
    ordered = np.sort(values)
    return np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1]))


def distinct(*columns: Array) -> tuple[Codes, Ints]:
    """Number the distinct rows in order of appearance; return each row's number and first rows."""
    codes = np.zeros(len(columns[0]), np.int32)
    first = np.zeros(min(1, len(codes)), np.int64)
    for column in columns:
        if len(column) and (column != column[0]).any():
            codes, first = _refine(codes, np.require(column, np.int64, ["C", "W"]))
    return codes, first


def _refine(codes: Codes, values: Ints) -> tuple[Codes, Ints]:
    if not native.is_enabled():
        ranks = np.unique(values, return_inverse=True)[1]
        pairs = codes.astype(np.int64) * len(values) + ranks
        _, first, pair = np.unique(pairs, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first))[pair].astype(np.int32), np.sort(first)
    from xtrace.base.native import _sweep

    refined, capacity = np.empty_like(codes), _FIRST_HASH_CAPACITY
    while True:
        slots, first = np.full(4 * capacity, -1, np.int32), np.empty(capacity, np.int64)
        if (count := _sweep.refine(codes, values, slots, first, refined)) >= 0:
            return refined, first[:count].copy()
        capacity = min(16 * capacity, 1 << len(codes).bit_length())


def compact(codes: Codes, size: int) -> Ints:
    """Return the codes in use, and renumber `codes` in place as positions among them."""
    rows = np.zeros(size, np.int32)
    if native.is_enabled():
        from xtrace.base.native import _sweep

        _sweep.compact(codes, rows)
        return np.flatnonzero(rows >= 0)
    rows[codes] = 1
    codes[:] = (np.cumsum(rows) - 1)[codes]
    return np.flatnonzero(rows)


def rows_where(codes: Codes, is_wanted: Flags) -> Ints:
    """The rows whose code is wanted."""
    if not native.is_enabled():
        return np.flatnonzero(is_wanted[codes])
    from xtrace.base.native import _sweep

    rows = np.empty(len(codes), np.int64)  # only what is written becomes resident
    return rows[: _sweep.rows_where(codes, is_wanted.view(np.uint8), rows)].copy()


def stable_order(values: Array) -> Ints:
    if (
        values.dtype.kind == "i"
        and len(values)
        and -(2**15) <= values.min() <= values.max() < 2**15
    ):
        values = values.astype(np.int16)  # which numpy sorts in linear time
    return np.argsort(values, kind="stable").astype(np.int64, copy=False)


def group_rows(group: Array) -> list[Ints]:
    """The row numbers of each distinct value, in order of value."""
    if not len(group):
        return []
    order = stable_order(group)
    ordered = group[order]
    return np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)


def look_up(keys: Ints, values: Ints, wanted: Ints) -> Ints:
    """The value at the first match of each wanted key, or MISSING."""
    if not len(keys):
        return np.full(len(wanted), MISSING)
    order = np.argsort(keys, kind="stable")
    rows = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    return np.where((keys[rows] == wanted) & (wanted != MISSING), values[rows], MISSING)
