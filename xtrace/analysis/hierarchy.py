"""The tree of modules, and sums along it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import Array, Floats, Ints, ints, sum_by
from xtrace.base.interned import Interned
from xtrace.base.memo import remembered
from xtrace.hlo.naming.named import Parts
from xtrace.store.merge.view import View

TOP = -1  # the parent of the outermost modules


class Division(NamedTuple):
    """One entry for each part of each op whose time is divided among modules."""

    op: Ints
    module: Ints
    share: Floats


class Hierarchy:
    """Modules and all their ancestors. A parent comes before its children."""

    def __init__(
        self, op_modules: Interned[str], divided: Iterable[tuple[int, Parts]] = ()
    ) -> None:
        """`divided` gives the rows of the ops that count for several modules, and for which."""
        self.rows: dict[str, int] = {}
        self._parents: list[int] = []
        self.of_op = ints(map(self._add, op_modules.values))[op_modules.codes]
        parts = [(op, self._add(path), share) for op, own in divided for path, share in own]
        op, module, share = np.array(parts, np.float64).reshape(-1, 3).T
        self.division = Division(op.astype(np.int64), module.astype(np.int64), share)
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
        op, module, share = self.division
        if not len(op):
            return sum_by(self.of_op, per_op, len(self))
        whole = per_op.astype(np.float64)
        whole[op] = 0
        divided = sum_by(module, per_op[op] * share, len(self))
        own: Floats = sum_by(self.of_op, whole, len(self)) + divided
        return own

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
    """Its rows are the same under every selection."""
    ops = view.merged.ops

    def selected(parts: Parts) -> Parts:
        """A view's times hold only the parts that it selects, so those make up the whole."""
        kept = [(path, share * view.selection.has_module(path)) for path, share in parts]
        whole = sum(share for _, share in kept) or 1
        return tuple((path, share / whole) for path, share in kept)

    rows = np.flatnonzero(ops.parts.where(bool))
    parts = ops.parts.take(rows).map(selected).tolist()
    return Hierarchy(ops.module, zip(rows.tolist(), parts, strict=True))
