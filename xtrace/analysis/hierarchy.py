"""The tree of modules, and sums along it."""

from __future__ import annotations

import numpy as np

from xtrace.base.arrays import Array, Ints, ints, sum_by
from xtrace.base.interned import Interned
from xtrace.base.memo import remembered
from xtrace.store.merge.view import View

TOP = -1  # the parent of the outermost modules


class Hierarchy:
    """Modules and all their ancestors. A parent comes before its children."""

    def __init__(self, op_modules: Interned[str]) -> None:
        self.rows: dict[str, int] = {}
        self._parents: list[int] = []
        self.of_op = ints(map(self._add, op_modules.values))[op_modules.codes]
        self.paths = list(self.rows)
        self.parent = ints(self._parents)
        self.depth = ints(path.count("/") for path in self.paths)

    def __len__(self) -> int:
        return len(self.paths)

    def _add(self, path: str) -> int:
        if path not in self.rows:
            above = path.rpartition("/")[0]
            self._parents.append(self._add(above) if above else TOP)
            self.rows[path] = len(self.rows)
        return self.rows[path]

    def paths_of(self, rows: Array) -> list[str]:
        return list(map(self.paths.__getitem__, rows.tolist()))

    def own(self, per_op: Array) -> Array:
        """Where no op's figure is known, neither is that of a module without ops of its own."""
        if len(per_op) and np.isnan(per_op).all():
            return np.full(len(self), np.nan)
        return sum_by(self.of_op, per_op, len(self))

    def with_submodules(self, own: Array) -> Array:
        total = own.copy()
        for depth in range(int(self.depth.max(initial=0)), 0, -1):
            rows = np.flatnonzero(self.depth == depth)
            np.add.at(total, self.parent[rows], total[rows])
        return total

    def total(self, per_op: Array) -> Array:
        return self.with_submodules(self.own(per_op))

    def children(self, rows: Ints, weight: Array) -> dict[int, list[int]]:
        """The children among `rows` of each module and of TOP, the heaviest first."""
        children: dict[int, list[int]] = {}
        weights = weight.tolist()
        for row in sorted(rows.tolist(), key=lambda row: (-weights[row], self.paths[row])):
            children.setdefault(self._parents[row], []).append(row)
        return children

    def tree_order(self, rows: Ints, weight: Array) -> Ints:
        """`rows`, which include their ancestors, with each followed by its children by weight."""
        children = self.children(rows, weight)
        order, pending = [], children.get(TOP, [])[::-1]
        while pending:
            order.append(pending.pop())
            pending += children.get(order[-1], [])[::-1]
        return ints(order)


@remembered
def hierarchy(view: View) -> Hierarchy:
    return Hierarchy(view.merged.ops.module)
