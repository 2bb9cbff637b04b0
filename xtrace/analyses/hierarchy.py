"""The tree of modules, and sums along it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xtrace.arrays import Array, Ints, ints, sum_by
from xtrace.merge.view import View, remembered


class Hierarchy:
    """Modules and all their ancestors. A parent comes before its children."""

    def __init__(self, modules: Sequence[str], op_module: Ints) -> None:
        self.rows: dict[str, int] = {}
        self._parents: list[int] = []
        self.of_op = ints(map(self._add, modules))[op_module]
        self.paths = list(self.rows)
        self.parent = ints(self._parents)
        self.depth = ints(path.count("/") for path in self.paths)

    def __len__(self) -> int:
        return len(self.paths)

    def _add(self, path: str) -> int:
        if path not in self.rows:
            above = path.rpartition("/")[0]
            self._parents.append(self._add(above) if above else -1)
            self.rows[path] = len(self.rows)
        return self.rows[path]

    def own(self, per_op: Array) -> Array:
        return sum_by(self.of_op, per_op, len(self))

    def with_submodules(self, own: Array) -> Array:
        total = own.copy()
        for depth in range(int(self.depth.max(initial=0)), 0, -1):
            rows = np.flatnonzero(self.depth == depth)
            np.add.at(total, self.parent[rows], total[rows])
        return total

    def total(self, per_op: Array) -> Array:
        return self.with_submodules(self.own(per_op))

    def tree_order(self, rows: Ints, weight: Array) -> Ints:
        """`rows`, which include their ancestors, with each followed by its children by weight."""
        children: dict[int, list[int]] = {}
        weights, parents = weight.tolist(), self._parents
        for row in sorted(rows.tolist(), key=lambda row: (-weights[row], self.paths[row])):
            children.setdefault(parents[row], []).append(row)
        order, pending = [], children.get(-1, [])[::-1]
        while pending:
            order.append(pending.pop())
            pending += children.get(order[-1], [])[::-1]
        return ints(order)


@remembered
def hierarchy(view: View) -> Hierarchy:
    return Hierarchy(view.merged.modules, view.merged.op_module)
