"""Tells which executions of collectives, on different cores, are one and the same."""

from __future__ import annotations

import numpy as np

from xtrace.base.arrays import Codes, Ints, distinct, look_up
from xtrace.base.memo import remembered
from xtrace.store.merge.model import Merged
from xtrace.store.reduce.op_table import OpTable


@remembered
def shared_names(merged: Merged) -> Codes:
    """Equal for an op on all cores. Processes may compile a program each, so its name counts."""
    ops = merged.ops
    return distinct(ops.program.map(lambda key: key.name).codes, ops.op.codes)[0]


@remembered
def pair_rows(ops: OpTable) -> Ints:
    """For a done, the row of its start; for any other op, its own."""
    rows = np.flatnonzero(ops.is_collective)
    names = ops.op.take(rows).followed_by(ops.start_op.take(rows))
    key = distinct(np.tile(ops.program.codes[rows], 2), names.codes)[0].astype(np.int64)
    start = look_up(key[: len(rows)], rows, key[len(rows) :])
    pair = np.arange(len(ops))
    pair[rows[start >= 0]] = start[start >= 0]
    return pair


def positions(op: Codes, step: Ints) -> tuple[Ints, Ints]:
    """Which execution of its op in its step each one is, and of how many."""
    batch = distinct(op, step)[0]
    sizes = np.bincount(batch)
    position = np.empty(len(op), np.int64)
    position[np.argsort(batch, kind="stable")] = np.arange(len(op))
    return position - (np.cumsum(sizes) - sizes)[batch], sizes[batch]
