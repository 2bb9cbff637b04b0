"""Pairs the work of two inventories, from the surest likeness to the loosest."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import NamedTuple

from xtrace.hlo.differences.change import COLLECTIVE
from xtrace.hlo.differences.inventory import Inventory, OpWork
from xtrace.hlo.kinds import CONVOLUTION, ELEMENTWISE, MATMUL

_Key = Callable[[OpWork], Hashable]
_MOST_AXES = 4
_HEAVY = (MATMUL, CONVOLUTION, COLLECTIVE, "kernel")
# The compiler moves reshapes past these as it fuses, so only their number of values is certain.
_SHAPELESS = (ELEMENTWISE, "cast", "copy", "transpose")


class Pair(NamedTuple):
    old: OpWork | None
    new: OpWork | None
    ops: int


def unequal_pairs(old: Inventory, new: Inventory) -> list[Pair]:
    """All work that the two do not have in common."""
    efforts = {**old.efforts, **new.efforts}
    rest = _Rest(old.work - new.work, new.work - old.work)
    shared_modules = {work.module for work in old.work} & {work.module for work in new.work}

    def essence(work: OpWork) -> Hashable:
        form = work.form
        extent = form.sizes if efforts[form].kind in _SHAPELESS else form.dimensions
        return form.opcode, form.dtypes, extent, form.setting

    def anywhere(work: OpWork) -> Hashable:
        return essence(work), work.runs

    def if_unplaced(work: OpWork) -> Hashable:
        return None if work.is_placed else anywhere(work)

    def if_renamed(work: OpWork) -> Hashable:
        return None if work.module in shared_modules else anywhere(work)

    def if_heavy(work: OpWork) -> Hashable:
        return (*_place(work), work.form.opcode) if efforts[work.form].kind in _HEAVY else None

    rest.pair(lambda work: (_place(work), anywhere(work)))
    rest.pair(lambda work: (work.module, anywhere(work)))
    rest.drop_equal_totals(lambda work: (work.module, essence(work)))
    rest.pair(if_unplaced, anywhere)
    rest.pair(anywhere, if_unplaced)
    pairs = [
        *rest.pair(lambda work: (_place(work), essence(work))),
        *rest.pair(if_renamed),
        *rest.pair(lambda work: (_place(work), work.form.opcode, work.form.dimensions)),
        *(pair for at in range(_MOST_AXES) for pair in rest.pair(partial(_but_one_axis, at))),
        *rest.pair(lambda work: (_place(work), _outline(work))),
        *rest.pair(if_heavy),
    ]
    for axis in range(_MOST_AXES):
        pairs += rest.pair(partial(_unplaced_but_one_axis, axis))
    # A light op between two modules may be named after either, so its move is no change.
    moved = rest.pair(anywhere)
    pairs += [pair for pair in moved if pair.new and efforts[pair.new.form].kind in _HEAVY]
    pairs += [Pair(work, None, ops) for work, ops in rest.old.items()]
    return pairs + [Pair(None, work, ops) for work, ops in rest.new.items()]


def _place(work: OpWork) -> tuple[str, str]:
    return work.module, work.phase


def _outline(work: OpWork) -> Hashable:
    """What stays when a batch or a width changes."""
    form = work.form
    return form.opcode, form.dtypes, tuple(map(len, form.dimensions)), form.setting


def _but_one_axis(axis: int, work: OpWork) -> Hashable:
    sizes = next(iter(work.form.dimensions), ())
    if axis >= len(sizes):
        return None
    return _place(work), _outline(work), sizes[:axis], sizes[axis + 1 :]


def _unplaced_but_one_axis(axis: int, work: OpWork) -> Hashable:
    return None if work.is_placed else _but_one_axis(axis, work._replace(module="", phase=""))


class _Rest:
    """The work that is not paired yet."""

    def __init__(self, old: Counter[OpWork], new: Counter[OpWork]) -> None:
        self.old, self.new = old, new

    def pair(self, key: _Key, new_key: _Key | None = None) -> list[Pair]:
        """Takes out work with equal keys other than None, the largest with the largest."""
        waiting = _grouped(self.old, key)
        pairs: list[Pair] = []
        for shared, works in _grouped(self.new, new_key or key).items():
            if shared in waiting:
                pairs += self._zipped(waiting[shared], works)
        self.old, self.new = +self.old, +self.new
        return pairs

    def drop_equal_totals(self, key: _Key) -> None:
        """An op in a loop of four is the same work as four ops in a row."""
        waiting = _grouped(self.old, key)
        for shared, works in _grouped(self.new, key).items():
            before = waiting.get(shared, [])
            if sum(w.runs * self.old[w] for w in before) == sum(
                w.runs * self.new[w] for w in works
            ):
                for side, dropped in ((self.old, before), (self.new, works)):
                    for work in dropped:
                        del side[work]

    def _zipped(self, old: list[OpWork], new: list[OpWork]) -> Iterator[Pair]:
        old, new = (sorted(side, key=_order) for side in (old, new))
        while old and new:
            ops = min(self.old[old[-1]], self.new[new[-1]])
            yield Pair(old[-1], new[-1], ops)
            for left, works in ((self.old, old), (self.new, new)):
                left[works[-1]] -= ops
                if not left[works[-1]]:
                    works.pop()


def _grouped(works: Counter[OpWork], key: _Key) -> dict[Hashable, list[OpWork]]:
    groups = defaultdict(list)
    for work in works:
        if (shared := key(work)) is not None:
            groups[shared].append(work)
    return groups


def _order(work: OpWork) -> tuple[int, OpWork]:
    return sum(work.form.sizes), work
