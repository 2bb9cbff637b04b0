"""Builds DataFrames in the order and with the types that `xtrace.tables` declares."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from xtrace.arrays import PS_PER_US, Array, Floats
from xtrace.tables import Column, Table


def frame(table: Table, columns: Mapping[str, Any]) -> pd.DataFrame:
    """`columns` gives times in picoseconds, under their names without `_us`."""
    return pd.DataFrame(
        {
            column.name: _series(
                column, columns[column.name.removesuffix("_us")] if columns else []
            )
            for column in table.columns
        },
        copy=False,
    )


def frame_of_rows(table: Table, rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    listed = list(rows)
    return frame(
        table, {key: [row[key] for row in listed] for key in (listed[0] if listed else ())}
    )


def ratio(numerator: Array, denominator: Array | float) -> Floats:
    """NaN, not zero or infinity, where there is nothing to divide by."""
    result = np.full(np.shape(numerator), np.nan)
    np.divide(numerator, denominator, out=result, where=np.asarray(denominator) > 0)
    return result


def _series(column: Column, values: Any) -> Any:
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values
    if column.unit == "text":
        has_text = any(value is not None for value in values)
        return pd.Series(list(values), dtype=None if has_text else object)
    if column.unit == "flag":
        return np.array(values, bool)
    if column.unit == "integer":
        return (
            pd.array(list(values), dtype="Int64") if column.optional else np.array(values, np.int64)
        )
    numbers = np.asarray(values, np.float64)
    return numbers / PS_PER_US if column.unit == "us" else numbers.copy()
