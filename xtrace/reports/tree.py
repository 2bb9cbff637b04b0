"""The module tree on a report's basis, and its folding to about one screen.

Time is never dropped: it stays in the parent.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from xtrace.analysis.efficiency import module_work
from xtrace.analysis.hierarchy import TOP, hierarchy
from xtrace.analysis.modules import by_phase, module_rows
from xtrace.analysis.ops import time_by
from xtrace.base.arrays import PS_PER_US, Floats
from xtrace.base.wording import KERNEL_LABEL, count, duration, module_labels, natural_key, percent
from xtrace.hlo.scopes import PHASES, UNSCOPED
from xtrace.reports.siblings import LEAST_SIBLINGS, alike_siblings, starred
from xtrace.store.merge.view import View

MOST_ROWS = 22
_LEAST_OWN_SHARE = 0.05
_LEAST_SHARE = 0.01
_LEAST_CROWDED_SIBLINGS = 3  # where the tree has more rows than fit
_LONGEST_LIST = 68
_MOST_CATEGORIES = 3
_LEAST_CATEGORY_SHARE = 0.03
_ROUNDING = 1e-9


@dataclass
class Node:
    """A module with its submodules, which come heaviest first."""

    name: str  # for display, so it may be shorter than the end of `path`
    path: str
    time_us: float
    own_us: float  # without the submodules
    share: float  # of the time of all ops, whatever the filters on ops
    phases: dict[str, float]  # the parts of `time_us`
    children: list[Node] = field(default_factory=list)
    members: list[Node] = field(default_factory=list)  # the siblings that are folded into it
    is_module: bool = True  # False for a kind of op, or for a module's own ops
    work: Floats | None = field(default=None, compare=False)  # a row of `Work.as_array`

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()


class Row(NamedTuple):
    node: Node
    is_last: tuple[bool, ...]  # for it and each ancestor below the top: no sibling follows

    @property
    def label(self) -> str:
        node = self.node
        if node.members:
            return f"{node.name} \N{MULTIPLICATION SIGN}{len(node.members)}"
        return node.name if node.is_module else f"{node.name} ops"

    @property
    def spread(self) -> str:
        """Of the siblings that are folded into it."""
        members = sorted(self.node.members, key=lambda member: natural_key(member.name))
        listed = ", ".join(f"{member.name} {duration(member.time_us)}" for member in members)
        if len(members) < LEAST_SIBLINGS and len(listed) <= _LONGEST_LIST:
            return listed
        times = [member.time_us for member in members]
        least, most = duration(min(times)), duration(max(times))
        return f"{least} each" if least == most else f"{least} to {most} each"

    def phase_share(self, phase: str) -> float:
        return self.node.phases.get(phase, 0) / (self.node.time_us or 1)

    def record(self) -> dict[str, Any]:
        node = self.node
        return {
            "label": self.label,
            "module": node.path,
            "depth": len(self.is_last),
            "time_us": node.time_us,
            "share": node.share,
        }


class Tree(NamedTuple):
    rows: list[Row]
    hidden_modules: int
    hidden_share: float

    @property
    def phases(self) -> list[str]:
        """Those that deserve a column. The rest of a row is `other`."""
        return [p for p in PHASES[:-1] if any(row.phase_share(p) for row in self.rows)]

    @property
    def left_out(self) -> str:
        if not self.hidden_modules:
            return ""
        return (
            f"Folded into their parents: {count(self.hidden_modules, 'module')} with "
            f"{percent(self.hidden_share, 1)} of the time. --all shows them."
        )


def module_tree(view: View) -> list[Node]:
    """The outermost modules. With several series, those that the one at hand does not run lack."""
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
        roots = _fold_siblings(roots, LEAST_SIBLINGS)
        noteworthy = sum(share >= _LEAST_SHARE for share in _shares(roots, depth))
        if depth is None and noteworthy > most_rows:
            roots = _fold_siblings(module_tree(view), _LEAST_CROWDED_SIBLINGS)
        if depth is None:
            roots = list(map(_join_chain, roots))
        _add_own_rows(roots)
        least = _least_share(roots, depth, most_rows)
    rows: list[Row] = []
    hidden: list[Node] = []

    def visit(nodes: list[Node], trail: tuple[bool, ...] | None) -> None:
        level = 0 if trail is None else len(trail) + 1
        shown: list[Node] = []
        for node in nodes:
            if (depth is None or level < depth) and (node.share >= least or node.path == UNSCOPED):
                shown.append(node)
            elif node.is_module:
                hidden.append(node)
        for node in shown:
            is_last = () if trail is None else (*trail, node is shown[-1])
            rows.append(Row(node, is_last))
            if node.path == UNSCOPED:
                kinds = _unscoped_kinds(view)
                rows.extend(Row(kind, (kind is kinds[-1],)) for kind in kinds)
            visit(node.children, is_last)

    visit(roots, None)
    modules = sum(max(len(n.members), n.is_module) for node in hidden for n in node.walk())
    return Tree(rows, modules, sum(node.share for node in hidden))


def _unscoped_kinds(view: View) -> list[Node]:
    """What the time without a module consists of."""
    ops, everything = view.merged.ops, view.all_op_time or 1
    kinds = time_by(view, ops.category, view.op_time, ops.module.equals(UNSCOPED))
    return [
        Node(kind, UNSCOPED, time / PS_PER_US, 0, time / everything, {}, is_module=False)
        for kind, time in kinds.most_common(_MOST_CATEGORIES)
        if time >= _LEAST_CATEGORY_SHARE * everything
    ]


def _least_share(roots: list[Node], depth: int | None, most_rows: int) -> float:
    """What a row must have to be shown."""
    shares = sorted(_shares(roots, depth), reverse=True)
    least = _LEAST_SHARE * sum(root.share for root in roots)
    if depth is None and len(shares) > most_rows:
        least = max(least, float(np.nextafter(shares[most_rows], 1)))
    return min(least, shares[0]) if shares else least


def _shares(nodes: list[Node], depth: int | None) -> list[float]:
    if depth == 0:
        return []
    below = None if depth is None else depth - 1
    return [share for node in nodes for share in (node.share, *_shares(node.children, below))]


def _fold_siblings(nodes: list[Node], least: int) -> list[Node]:
    groups = alike_siblings(nodes, lambda node: node.name, lambda node: node.share, least)
    folded = [_fold_alike(alike) if len(alike) > 1 else alike[0] for alike in groups]
    for node in folded:
        node.children = _fold_siblings(node.children, least)
    return sorted(folded, key=lambda node: -node.share)


def _fold_alike(members: list[Node]) -> Node:
    above, slash, level = members[0].path.rpartition("/")
    group = _merge(above + slash + starred(level), starred(members[0].name), members)
    return replace(group, members=members)


def _merge(path: str, name: str, nodes: list[Node]) -> Node:
    by_name = defaultdict(list)
    for node in nodes:
        for child in node.children:
            by_name[child.path.rpartition("/")[2]].append(child)
    return Node(
        name,
        path,
        sum(node.time_us for node in nodes),
        sum(node.own_us for node in nodes),
        sum(node.share for node in nodes),
        {phase: sum(node.phases[phase] for node in nodes) for phase in PHASES},
        [_merge(f"{path}/{level}", same[0].name, same) for level, same in by_name.items()],
        work=_work(nodes),
    )


def _work(nodes: list[Node]) -> Floats:
    return np.asarray(sum(node.work for node in nodes if node.work is not None), np.float64)


def _join_chain(node: Node) -> Node:
    """A module that is nothing but its only child shares a row with it."""
    while len(node.children) == 1 and not node.members:
        child = node.children[0]
        if child.members or node.own_us > _ROUNDING * node.time_us:
            break
        is_wrapper = child.name == KERNEL_LABEL and not child.path.endswith(KERNEL_LABEL)
        node = replace(child, name=node.name if is_wrapper else f"{node.name}/{child.name}")
    node.children = list(map(_join_chain, node.children))
    return node


def _add_own_rows(nodes: list[Node]) -> None:
    """Show the time that a module's children leave unexplained, where it is large."""
    for node in nodes:
        _add_own_rows(node.children)
        share = node.share - sum(child.share for child in node.children)
        # Where its children are next to nothing, the row would only repeat the module's.
        if _LEAST_OWN_SHARE <= share < (1 - _LEAST_SHARE) * node.share:
            rest = {p: t - sum(c.phases[p] for c in node.children) for p, t in node.phases.items()}
            phases = {p: time for p, time in rest.items() if time > _ROUNDING * node.time_us}
            own = Node(
                "its own", node.path, node.own_us, node.own_us, share, phases, is_module=False
            )
            own.work = np.maximum(_work([node]) - _work(node.children), 0)
            node.children = sorted([*node.children, own], key=lambda child: -child.share)
