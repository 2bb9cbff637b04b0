"""The tree of modules with their times on a report's basis, and which rows a summary shows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xtrace.analysis.efficiency import module_work
from xtrace.analysis.hierarchy import TOP, hierarchy
from xtrace.analysis.modules import by_phase, module_rows
from xtrace.analysis.ops import time_by
from xtrace.base.arrays import PS_PER_US
from xtrace.base.wording import count, duration, module_labels, natural_key, percent
from xtrace.hlo.scopes import PHASES, UNSCOPED
from xtrace.reports.folding import (
    LEAST_SIBLINGS,
    ROUNDING,
    Node,
    TreeRow,
    fold_layers,
    join_chains,
    pruned,
    total_work,
    tree_rows,
    walk,
)
from xtrace.reports.loops import with_layers
from xtrace.store.merge.view import View

MOST_ROWS = 22
_LEAST_OWN_SHARE = 0.05
_LEAST_SHARE = 0.01
_LEAST_CROWDED_SIBLINGS = 3  # where the tree has more rows than fit
_LONGEST_LIST = 68
_MOST_CATEGORIES = 3
_LEAST_CATEGORY_SHARE = 0.03


class Tree(NamedTuple):
    rows: list[TreeRow]
    hidden_modules: int
    hidden_share: float

    @property
    def phases(self) -> list[str]:
        """The phases that deserve a column. The rest of a row is `other`."""
        return [p for p in PHASES[:-1] if any(row.node.parts.get(p) for row in self.rows)]

    @property
    def left_out(self) -> str:
        if not self.hidden_modules:
            return ""
        return (
            f"Folded into their parents: {count(self.hidden_modules, 'module')} with "
            f"{percent(self.hidden_share, 1)} of the time. --all shows them."
        )


def spread(node: Node) -> str:
    """The times of the siblings that are folded into a node, in words."""
    members = sorted(node.members, key=lambda member: natural_key(member.name))
    listed = ", ".join(f"{member.name} {duration(member.total)}" for member in members)
    if len(members) < LEAST_SIBLINGS and len(listed) <= _LONGEST_LIST:
        return listed
    times = [member.total for member in members]
    least, most = duration(min(times)), duration(max(times))
    return f"{least} each" if least == most else f"{least} to {most} each"


def row_record(row: TreeRow) -> dict[str, Any]:
    return {
        "label": row.label,
        "module": row.node.path,
        "layers": row.node.layers,
        "depth": len(row.is_last),
        "time_us": row.node.total,
        "share": row.node.share,
    }


def module_tree(view: View) -> list[Node]:
    """The outermost modules. With several series, only those that the one at hand runs."""
    tree, per_op, rows = hierarchy(view), view.op_time / PS_PER_US, module_rows(view)
    total, own, phases = tree.total(per_op), tree.own(per_op), by_phase(view, per_op)
    if view.is_one_of_several_series:
        rows = rows[total[rows] > 0]
    children, everything = tree.children(rows, total), view.all_op_time / PS_PER_US or 1
    work = module_work(view).as_array()

    def nodes(parent: int) -> list[Node]:
        siblings = children.get(parent, ())
        return list(map(node, siblings, module_labels([tree.paths[row] for row in siblings])))

    def node(row: int, name: str) -> Node:
        path, time = tree.paths[row], float(total[row])
        parts = {phase: float(times[row]) for phase, times in phases.items()}
        return Node(
            name, path, time, float(own[row]), time / everything, parts, nodes(row), work=work[row]
        )

    return nodes(TOP)


def fold(view: View, depth: int | None, is_folded: bool, most_rows: int = MOST_ROWS) -> Tree:
    roots, least = module_tree(view), 0.0
    if is_folded:
        roots = _folded(view, roots, depth, most_rows)
        least = _least_share(roots, depth, most_rows)

    def is_kept(node: Node) -> bool:
        return node.share >= least or node.path == UNSCOPED

    shown, hidden = pruned(roots, is_kept, depth), _hidden(roots, is_kept, depth)
    for node in shown:
        if node.path == UNSCOPED:
            node.children[:0] = _unscoped_kinds(view)
    modules = sum(max(len(node.members), bool(node.modules)) for node in walk(hidden))
    return Tree(tree_rows(shown), modules, sum(node.share for node in hidden))


def _folded(view: View, whole: list[Node], depth: int | None, most_rows: int) -> list[Node]:
    roots = fold_layers(whole)
    if depth is None and sum(node.share >= _LEAST_SHARE for node in walk(roots)) > most_rows:
        roots = fold_layers(whole, _LEAST_CROWDED_SIBLINGS)
    roots = with_layers(view, roots)
    if depth is None:
        roots = join_chains(roots)
    for node in list(walk(roots)):
        _add_own_row(node)
    return roots


def _hidden(nodes: list[Node], is_kept: Callable[[Node], bool], depth: int | None) -> list[Node]:
    """The outermost modules that `pruned` leaves out."""
    hidden, below = [], None if depth is None else depth - 1
    for node in nodes:
        if depth != 0 and is_kept(node):
            hidden += _hidden(node.children, is_kept, below)
        elif node.modules:
            hidden.append(node)
    return hidden


def _unscoped_kinds(view: View) -> list[Node]:
    """What the time without a module consists of."""
    ops, everything = view.merged.ops, view.all_op_time or 1
    kinds = time_by(view, ops.category, view.op_time, ops.module.equals(UNSCOPED))
    return [
        Node(f"{kind} ops", UNSCOPED, time / PS_PER_US, 0, time / everything, {}, modules=0)
        for kind, time in kinds.most_common(_MOST_CATEGORIES)
        if time >= _LEAST_CATEGORY_SHARE * everything
    ]


def _least_share(roots: list[Node], depth: int | None, most_rows: int) -> float:
    """What a row must have to be shown."""
    shares = sorted((node.share for node in walk(roots, depth)), reverse=True)
    least = _LEAST_SHARE * sum(root.share for root in roots)
    if depth is None and len(shares) > most_rows:
        least = max(least, float(np.nextafter(shares[most_rows], 1)))
    return min(least, shares[0]) if shares else least


def _add_own_row(node: Node) -> None:
    """Shows the time that a module's children leave unexplained, where it is large."""
    share = node.share - sum(child.share for child in node.children)
    # Where its children are next to nothing, the row would only repeat the module's.
    if _LEAST_OWN_SHARE <= share < (1 - _LEAST_SHARE) * node.share:
        rest = {p: t - sum(c.parts[p] for c in node.children) for p, t in node.parts.items()}
        phases = {phase: time for phase, time in rest.items() if time > ROUNDING * node.total}
        own = Node("its own ops", node.path, node.own, node.own, share, phases, modules=0)
        own.work = np.maximum(total_work([node]) - total_work(node.children), 0)
        node.children = sorted([*node.children, own], key=lambda child: -child.share)
