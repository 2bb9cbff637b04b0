"""How long cores waited for each other in collectives.

The core that arrives last spends the least time in a collective, so the others waited for as long
as they spent beyond that. This needs no common clock. A pod's arrivals do not fit in memory
together, so they are read a group of cores at a time, and a core at a time within it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import Array, Codes, Flags, Floats, Ints, distinct, ints
from xtrace.base.memo import remembered
from xtrace.store.merge.executions import pair_rows, positions, shared_names
from xtrace.store.merge.groups import NO_GROUP, group_numbers
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View

_LEAST_CAUSED_SHARE = 0.5


class Waits(NamedTuple):
    """On the selected cores and steps. The first three are by the run's ops."""

    time: Floats
    is_known: Flags  # False if no other core of its group is known
    exposed: Floats  # the part with no compute beside it, on the basis
    caused: dict[Core, float]  # the same, by the core that came last
    latest: dict[int, Core]  # by step, the core that the others waited for longest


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
        name, number = shared_op[op[rows]], np.append(step_numbers, [-1])[step[rows]]
        is_own = is_in_group[op[rows]]
        identity = [column[is_own] for column in (name, number, *positions(name, number))]
        rows = rows[is_own]
        return _Arrivals(rows, op[rows], step[rows], identity)


class _Executions:
    """The executions of one group's collectives, as far as its cores have been added."""

    def __init__(self) -> None:
        self._identity: list[Array] = []
        self.least_time, self.cores, self.last_core = ints(), ints(), ints()
        self._last: tuple[_Arrivals, Ints] | None = None

    @property
    def step_numbers(self) -> Array:
        return self._identity[1]

    def add(self, arrivals: _Arrivals, time: Ints, core: int) -> None:
        rows = self.rows_of(arrivals)
        self.last_core[rows[time < self.least_time[rows]]] = core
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
        self.last_core = np.append(self.last_core, np.zeros(new, np.int64))
        self._last = arrivals, rows[known:].astype(np.int64)
        return self._last[1]


@remembered
def waits(view: View) -> Waits:
    ops, selected, averaged = view.merged.ops, set(view.cores), view.basis.averaged
    collective = ops.collective.codes[pair_rows(ops)]
    found = Waits(np.zeros(len(ops)), np.zeros(len(ops), bool), np.zeros(len(ops)), {}, {})
    finder, longest = _Finder(shared_names(view.merged)), dict[int, float]()
    for members in _groups(view):
        if len(members) < 2 or selected.isdisjoint(members):
            continue
        executions, cores = _Executions(), list(members)
        for row, core in enumerate(cores):
            arrivals = finder.arrivals(core, members[core][collective])
            executions.add(arrivals, core.summary.arrivals.time[arrivals.rows], row)
        on_basis, in_all = np.zeros((2, len(executions.cores)))
        for core in filter(selected.__contains__, members):
            arrivals, own = finder.arrivals(core, members[core][collective]), core.summary.arrivals
            rows = executions.rows_of(arrivals)
            chosen = view.in_steps(core, arrivals.step) & (executions.cores[rows] > 1)
            wait = (own.time[arrivals.rows] - executions.least_time[rows]) * chosen
            found.time[:] += np.bincount(arrivals.op, wait, len(ops))
            found.is_known[arrivals.op[chosen]] = True
            exposed = np.minimum(wait, own.exposed[arrivals.rows]).astype(float)
            in_all[rows] += exposed
            if averaged:
                steps = averaged.get(core, np.zeros(len(core.step_numbers), bool))
                exposed *= (
                    np.append(steps, False)[arrivals.step] / max(steps.sum(), 1) / len(averaged)
                )
            else:
                exposed /= view.divisor
            found.exposed[:] += np.bincount(arrivals.op, exposed, len(ops))
            on_basis[rows] += exposed
        caused = np.bincount(executions.last_core, on_basis, len(cores)).tolist()
        for core, time in zip(cores, caused, strict=True):
            found.caused[core] = found.caused.get(core, 0) + time
        for step, row, time in _latest(executions, in_all):
            if time > longest.get(step, 0):
                longest[step], found.latest[step] = time, cores[row]
    return found


def awaited_cores(view: View) -> tuple[list[Core], float]:
    """The core, or else the process, that causes far more than its part of the waiting, and how much."""
    caused = {core: time for core, time in waits(view).caused.items() if core.computed}
    whole = sum(caused.values())
    for owner in (attrgetter("device_id"), attrgetter("capture")):
        sets: dict[int, list[Core]] = defaultdict(list)
        for core in caused if whole > 0 else ():
            sets[owner(core)].append(core)
        for cores in sets.values():
            share = sum(map(caused.__getitem__, cores)) / whole
            if len(sets) > 1 and share >= max(_LEAST_CAUSED_SHARE, 1.5 / len(sets)):
                return cores, share
    return [], 0


def _latest(executions: _Executions, waited: Floats) -> Iterator[tuple[int, int, float]]:
    """For each step, the core that was waited for longest, and for how long."""
    pair, first = distinct(executions.step_numbers, executions.last_core)
    time, step = np.bincount(pair, waited), executions.step_numbers[first]
    order = np.argsort(-time, kind="stable")
    top = order[distinct(step[order])[1]]
    columns = (step[top], executions.last_core[first[top]], time[top])
    return zip(*(column.tolist() for column in columns), strict=True)


def _groups(view: View) -> list[dict[Core, Flags]]:
    """The cores of each group number, each with the distinct collectives in which it has it."""
    found: dict[tuple[int, int], dict[Core, Flags]] = defaultdict(dict)
    for core, numbers in zip(view.merged.cores, group_numbers(view.merged), strict=True):
        # The two cores of a megacore chip play different parts, so compare each with its like.
        half = core.id % 2 if core.summary.device.megacore else 0
        for number in set(numbers.tolist()) - {NO_GROUP}:
            found[number, half][core] = numbers == number
    return list(found.values())
