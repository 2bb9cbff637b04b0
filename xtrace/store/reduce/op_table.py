"""The distinct ops of a capture or a run, as columns. Elsewhere an op is a row of this table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from xtrace.base.arrays import Array, Codes, Flags, Floats, distinct, flags
from xtrace.base.interned import Interned
from xtrace.hlo.collectives import Collective
from xtrace.hlo.identity import ProgramKey
from xtrace.hlo.naming.named import Parts
from xtrace.hlo.scopes import PHASES
from xtrace.store.backends.model import Op


@dataclass(frozen=True, eq=False)
class OpTable:
    """Each column is the field of `Op` with the same name."""

    program: Interned[ProgramKey]
    op: Interned[str]
    name: Interned[str]
    category: Interned[str]
    module: Interned[str]
    phase: Interned[str]
    source: Interned[str]
    function: Interned[str]
    text: Interned[str]
    stack: Interned[str]
    start_op: Interned[str]
    collective: Interned[Collective | None]
    parts: Interned[Parts]
    inferred: Flags
    shared: Flags
    is_copy: Flags
    is_control_flow: Flags
    waits_for_host: Flags
    flops: Floats  # NaN where unknown, as in the next two
    bytes: Floats
    hbm_bytes: Floats
    has_computed_cost: Flags
    dtype: Interned[str]
    speedup: Floats
    masked_flops: Floats
    kernels: Floats

    @classmethod
    def of(cls, ops: Sequence[Op]) -> OpTable:
        columns = {f.name: _column(str(f.type), map(attrgetter(f.name), ops)) for f in fields(cls)}
        return cls(**columns)

    def __len__(self) -> int:
        return len(self.op)

    @cached_property
    def is_collective(self) -> Flags:
        return self.collective.where(bool)

    @cached_property
    def is_compute(self) -> Flags:
        return ~self.is_collective & ~self.waits_for_host

    @cached_property
    def phase_number(self) -> Codes:
        """The position of each op's phase in PHASES."""
        return np.array(list(map(PHASES.index, self.phase.values)), np.int32)[self.phase.codes]

    def take(self, rows: Array) -> OpTable:
        return OpTable(**{name: _taken(column, rows) for name, column in self._columns().items()})

    def records(self, rows: Array) -> list[Op]:
        """These ops with their names and places in the model, for code that goes op by op."""
        names = ("program", "op", "name", "category", "module", "phase")
        columns = [getattr(self, name).take(rows).tolist() for name in names]
        return [Op(**dict(zip(names, row, strict=True))) for row in zip(*columns, strict=True)]

    def union(self, others: Sequence[OpTable]) -> tuple[OpTable, list[Codes]]:
        """This table with the others' new ops at its end, and where their rows are in it."""
        every = self.followed_by(*others)
        row, first = distinct(
            every.program.codes, every.op.codes, every.name.codes, every.is_collective
        )
        rows = np.split(row, np.cumsum([len(self), *map(len, others)]))[1:-1]
        return (self if len(first) == len(self) else every.take(first)), list(map(np.copy, rows))

    def followed_by(self, *others: OpTable) -> OpTable:
        columns = {
            name: _joined(own, [getattr(other, name) for other in others])
            for name, own in self._columns().items()
        }
        return OpTable(**columns)

    def equals(self, other: OpTable) -> bool:
        return all(_are_equal(own, getattr(other, name)) for name, own in self._columns().items())

    def with_objects_of(self, other: OpTable) -> OpTable:
        """The same table, in which no text that the other has takes memory a second time."""
        texts: dict[str, Any] = {
            name: own.with_objects_of(getattr(other, name))
            for name, own in self._columns().items()
            if isinstance(own, Interned)
        }
        return replace(self, **texts)

    def _columns(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class OpsBeyond(NamedTuple):
    """A table, told by how it differs from a base. Hosts list the same ops in different orders."""

    rows: Codes  # of the base followed by `new`
    new: OpTable

    @classmethod
    def of(cls, ops: OpTable, base: OpTable) -> OpsBeyond:
        row, first = distinct(*map(_as_integers, base.followed_by(ops)._columns().values()))
        rows = first[row[len(base) :]].astype(np.int32)
        new = np.flatnonzero(rows >= len(base))
        rows[new] = len(base) + np.arange(len(new))
        return cls(rows, ops.take(new))

    def table(self, base: OpTable) -> OpTable:
        """Its values are numbered as they were, since that decides the order of ties."""
        columns = base.followed_by(self.new).take(self.rows)._columns()
        return OpTable(**{name: _by_appearance(column) for name, column in columns.items()})


def collect(lists: Sequence[list[Op]]) -> tuple[OpTable, list[Codes]]:
    """One table for the ops of several cores, and where each core's are in it."""
    ops: list[Op] = []
    known: dict[object, int] = {}
    found: list[Codes] = []
    for position, own in enumerate(lists):
        if position and own == lists[position - 1]:  # the same objects, which compare at once
            found.append(found[-1])
            continue
        rows = []
        for op in own:
            # A core's arrivals must lead to a collective, even if a namesake is none.
            rows.append(known.setdefault((op.key, op.collective is None), len(ops)))
            if len(known) > len(ops):
                ops.append(op)
        found.append(np.array(rows, np.int32))
    return OpTable.of(ops), found


def _column(declared_type: str, values: Any) -> Any:
    if declared_type == "Flags":
        return flags(values)
    return np.array(list(values), np.float64) if declared_type == "Floats" else Interned.of(values)


def _taken(column: Any, rows: Array) -> Any:
    return column.take(rows) if isinstance(column, Interned) else column[rows]


def _joined(first: Any, others: list[Any]) -> Any:
    if isinstance(first, Interned):
        return first.followed_by(*others)
    return np.concatenate([first, *others])


def _as_integers(column: Any) -> Array:
    if isinstance(column, Interned):
        return column.codes
    integers: Array = column.view(np.int64) if column.dtype == np.float64 else column
    return integers


def _by_appearance(column: Any) -> Any:
    if not isinstance(column, Interned):
        return column
    codes, first = distinct(column.codes)
    return Interned(codes, [column.values[code] for code in column.codes[first].tolist()])


def _are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, Interned):
        return bool(first == second)
    return np.array_equal(first, second, equal_nan=True)
