"""Small array helpers that several layers share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from xtrace import native

Ints: TypeAlias = NDArray[np.int64]
Codes: TypeAlias = NDArray[np.int32]
Flags: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Array: TypeAlias = NDArray[Any]

MISSING = -(2**63)
PS_PER_US = 1e6


def ints(values: Iterable[int] = ()) -> Ints:
    return np.fromiter(values, np.int64)


def flags(values: Iterable[object]) -> Flags:
    return np.fromiter(map(bool, values), np.bool_)


def join(parts: Sequence[Array], dtype: type = np.int64) -> Array:
    """Concatenate, accepting no parts and not copying a single one."""
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts) if parts else np.empty(0, dtype)


def sum_by(group: Array, values: Array, size: int) -> Array:
    """Like `np.bincount` with weights, but exact for integers."""
    sums = np.zeros((size, *values.shape[1:]), values.dtype)
    np.add.at(sums, group, values)
    return sums


def distinct(*columns: Array) -> tuple[Codes, Ints]:
    """Number the distinct rows in order of appearance; return each row's number and first rows."""
    from pandas import factorize  # hashes where np.unique sorts; TPU captures never get here

    codes = np.zeros(len(columns[0]), np.int64)
    count = min(1, len(codes))
    for column in columns:
        if not len(column) or (column == column[0]).all():
            continue
        part, values = factorize(column)
        if count > 1:
            part, values = factorize(codes * len(values) + part)
        codes, count = part.astype(np.int64, copy=False), len(values)
    first = np.searchsorted(np.maximum.accumulate(codes), np.arange(count))
    return codes.astype(np.int32), first.astype(np.int64)


def compact(codes: Codes, size: int) -> Ints:
    """Return the codes in use, and renumber `codes` in place as positions among them."""
    rows = np.zeros(size, np.int32)
    if native.is_enabled():
        from xtrace.native import _sweep

        _sweep.compact(codes, rows)
        return np.flatnonzero(rows >= 0)
    rows[codes] = 1
    codes[:] = (np.cumsum(rows) - 1)[codes]
    return np.flatnonzero(rows)


def rows_where(codes: Codes, is_wanted: Flags) -> Ints:
    """The rows whose code is wanted."""
    if not native.is_enabled():
        return np.flatnonzero(is_wanted[codes])
    from xtrace.native import _sweep

    rows = np.empty(len(codes), np.int64)  # only what is written becomes resident
    return rows[: _sweep.rows_where(codes, is_wanted.view(np.uint8), rows)].copy()


def group_rows(group: Array) -> list[Ints]:
    """The row numbers of each distinct value, in order of value."""
    if not len(group):
        return []
    order = np.argsort(group, kind="stable").astype(np.int64, copy=False)
    ordered = group[order]
    return np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)


def look_up(keys: Ints, values: Ints, wanted: Ints) -> Ints:
    """The value at the first match of each wanted key, or MISSING."""
    if not len(keys):
        return np.full(len(wanted), MISSING)
    order = np.argsort(keys, kind="stable")
    rows = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    return np.where((keys[rows] == wanted) & (wanted != MISSING), values[rows], MISSING)
