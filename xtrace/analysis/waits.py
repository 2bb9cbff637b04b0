"""How long cores waited for each other in collectives.

The core that arrives last spends the least time in a collective, so the others waited for as long
as they spent beyond that. This needs no common clock. A pod's arrivals do not fit in memory
together, so they are read a group of cores at a time, and a core at a time within it.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from xtrace.analysis.groups import NO_GROUP, group_numbers
from xtrace.base.arrays import Array, Codes, Flags, Floats, Ints, distinct, ints, look_up
from xtrace.base.memo import remembered
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View
from xtrace.store.reduce.op_table import OpTable


class Waits(NamedTuple):
    """By the run's ops, on the selected cores and steps."""

    time: Floats
    is_known: Flags  # False if no other core of its group is known


class _Arrivals(NamedTuple):
    """The arrivals of one core in one group."""

    rows: Ints  # among all the core's arrivals
    op: Codes  # among the run's
    step: Codes
    identity: list[Array]  # equal on all cores for the same execution


class _Finder:
    """Most cores run just what the core before them ran, and then need no work of their own."""

    def __init__(self, shared_op: Codes) -> None:
        self._shared_op = shared_op
        self._last: tuple[tuple[Array, ...], _Arrivals] | None = None

    def arrivals(self, core: Core, is_in_group: Flags) -> _Arrivals:
        own = core.summary.arrivals
        given: tuple[Array, ...] = core.op_rows, own.op, own.step, core.step_numbers, is_in_group
        if not self._last or not all(
            np.array_equal(*pair) for pair in zip(self._last[0], given, strict=True)
        ):
            self._last = given, self._find(*given)
        return self._last[1]

    def _find(
        self, op_rows: Codes, own_op: Codes, step: Codes, step_numbers: Ints, is_in_group: Flags
    ) -> _Arrivals:
        shared_op, op = self._shared_op, op_rows[own_op]
        # Namesakes in other groups count for the position too.
        rows = np.flatnonzero(np.isin(shared_op, shared_op[is_in_group])[op])
        name, number = shared_op[op[rows]], np.append(step_numbers, -1)[step[rows]]
        is_own = is_in_group[op[rows]]
        identity = [column[is_own] for column in (name, number, *_position(name, number))]
        rows = rows[is_own]
        return _Arrivals(rows, op[rows], step[rows], identity)


class _Executions:
    """The executions of one group's collectives, as far as its cores have been added."""

    def __init__(self) -> None:
        self._identity: list[Array] = []
        self.least_time, self.cores = ints(), ints()
        self._last: tuple[_Arrivals, Ints] | None = None

    def add(self, arrivals: _Arrivals, time: Ints) -> None:
        rows = self.rows_of(arrivals)
        self.least_time[rows] = np.minimum(self.least_time[rows], time)
        self.cores[rows] += 1

    def rows_of(self, arrivals: _Arrivals) -> Ints:
        """New executions get new rows."""
        if self._last and self._last[0] is arrivals:
            return self._last[1]
        known, both = len(self.cores), arrivals.identity
        if known:
            both = [np.append(*pair) for pair in zip(self._identity, both, strict=True)]
        rows, first = distinct(*both)
        self._identity = [column[first] for column in both]
        new = len(first) - known
        self.least_time = np.append(self.least_time, np.full(new, np.iinfo(np.int64).max))
        self.cores = np.append(self.cores, np.zeros(new, np.int64))
        self._last = arrivals, rows[known:].astype(np.int64)
        return self._last[1]


@remembered
def waits(view: View) -> Waits:
    ops, selected = view.merged.ops, set(view.cores)
    # Processes number their programs on their own, so match ops by the program's name.
    shared_op = distinct(ops.program.map(lambda key: key.name).codes, ops.op.codes)[0]
    collective = ops.collective.codes[pair_rows(ops)]
    found = Waits(np.zeros(len(ops)), np.zeros(len(ops), bool))
    finder = _Finder(shared_op)
    for members in _groups(view):
        if len(members) < 2 or selected.isdisjoint(members):
            continue
        executions = _Executions()
        for core, is_in_group in members.items():
            arrivals = finder.arrivals(core, is_in_group[collective])
            executions.add(arrivals, core.summary.arrivals.time[arrivals.rows])
        for core in filter(selected.__contains__, members):
            arrivals = finder.arrivals(core, members[core][collective])
            rows = executions.rows_of(arrivals)
            chosen = view.in_steps(core, arrivals.step) & (executions.cores[rows] > 1)
            wait = core.summary.arrivals.time[arrivals.rows] - executions.least_time[rows]
            op = arrivals.op[chosen].astype(np.int64)
            found.time[:] += np.bincount(op, wait[chosen], len(ops))
            found.is_known[op] = True
    return found


def pair_rows(ops: OpTable) -> Ints:
    """For a done, the row of its start; for any other op, its own."""
    rows = np.flatnonzero(ops.is_collective)
    names = ops.op.take(rows).followed_by(ops.start_op.take(rows))
    key = distinct(np.tile(ops.program.codes[rows], 2), names.codes)[0].astype(np.int64)
    start = look_up(key[: len(rows)], rows, key[len(rows) :])
    pair = np.arange(len(ops))
    pair[rows[start >= 0]] = start[start >= 0]
    return pair


def _groups(view: View) -> list[dict[Core, Flags]]:
    """The cores of each group number, each with the distinct collectives in which it has it."""
    found: dict[tuple[int, int], dict[Core, Flags]] = defaultdict(dict)
    for core, numbers in zip(view.merged.cores, group_numbers(view), strict=True):
        # The two cores of a megacore chip play different parts, so compare each with its like.
        half = core.id % 2 if core.summary.device.megacore else 0
        for number in set(numbers.tolist()) - {NO_GROUP}:
            found[number, half][core] = numbers == number
    return list(found.values())


def _position(op: Codes, step: Ints) -> tuple[Ints, Ints]:
    """Which execution of its op in its step each one is, and of how many."""
    batch = distinct(op, step)[0]
    sizes = np.bincount(batch)
    position = np.empty(len(op), np.int64)
    position[np.argsort(batch, kind="stable")] = np.arange(len(op))
    return position - (np.cumsum(sizes) - sizes)[batch], sizes[batch]
