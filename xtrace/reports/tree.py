"""Folds the module tree to about one screen. Time is never dropped: it stays in the parent."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

import numpy as np
import pandas as pd

from xtrace.arrays import Floats
from xtrace.scopes import PHASES, UNSCOPED

OWN = "its own"  # the ops of a module that are in none of its submodules
MOST_ROWS = 22
_LEAST_OWN_SHARE = 0.05
_LEAST_SHARE = 0.01
_LEAST_SIBLINGS = 6
_OUTLIER_DISTANCE = 0.25  # from the median of its siblings, as a share of that
_MOST_OUTLIERS = 3
_NUMBER = re.compile(r"(?<!\d)\d+(?=\D*$)")
_TIME, _SHARE = 0, 1  # in a node's values; the phases follow


@dataclass
class _Node:
    name: str
    values: Floats
    children: list[_Node] = field(default_factory=list)
    members: list[float] = field(default_factory=list)  # the times of folded siblings
    is_own: bool = False


class Row(NamedTuple):
    name: str
    is_last: tuple[bool, ...]  # for it and each ancestor below the top: no sibling follows
    time_us: float
    share: float
    phases: tuple[float, ...]  # shares of its own time, in the order of PHASES
    members: tuple[float, ...] = ()
    is_category: bool = False  # not a module: a kind of op within `(unscoped)`, or OWN


class Tree(NamedTuple):
    rows: list[Row]
    hidden_modules: int
    hidden_share: float


def fold(
    modules: pd.DataFrame,
    time_column: str,
    unscoped: list[Row],
    depth: int | None,
    is_folded: bool,
) -> Tree:
    """`unscoped` are the rows to put under `(unscoped)`."""
    roots = _build(modules, time_column)
    least = 0.0
    if is_folded:
        roots = _fold_siblings(roots)
        if depth is None:
            roots = list(map(_join_chain, roots))
        _add_own_rows(roots)
        shares = sorted(_shares(roots, depth), reverse=True)
        least = _LEAST_SHARE * sum(root.values[_SHARE] for root in roots)
        if depth is None and len(shares) > MOST_ROWS:
            least = max(least, np.nextafter(shares[MOST_ROWS], 1))
        least = min(least, shares[0]) if shares else least
    rows: list[Row] = []
    hidden: list[_Node] = []

    def visit(nodes: list[_Node], trail: tuple[bool, ...] | None) -> None:
        level = 0 if trail is None else len(trail) + 1
        shown = [
            node
            for node in nodes
            if (depth is None or level < depth)
            and (not node.values[_SHARE] < least or node.name == UNSCOPED)
        ]
        kept = set(map(id, shown))
        hidden.extend(node for node in nodes if id(node) not in kept and not node.is_own)
        for node in shown:
            is_last = () if trail is None else (*trail, node is shown[-1])
            time, share, *phases = node.values.tolist()
            split = tuple(phase / (sum(phases) or 1) for phase in phases)
            rows.append(
                Row(node.name, is_last, time, share, split, tuple(node.members), node.is_own)
            )
            if node.name == UNSCOPED and trail is None:
                rows.extend(unscoped)
            visit(node.children, is_last)

    visit(roots, None)
    return Tree(rows, sum(map(_size, hidden)), float(sum(node.values[_SHARE] for node in hidden)))


def _build(modules: pd.DataFrame, time_column: str) -> list[_Node]:
    values = modules[[time_column, "share", *(f"{phase}_us" for phase in PHASES)]].to_numpy(float)
    nodes = {"": _Node("", values[:0])}
    for path, row in zip(modules.module.tolist(), values, strict=True):
        parent, _, name = path.rpartition("/")
        nodes[path] = _Node(name, row)
        nodes[parent].children.append(nodes[path])
    return nodes[""].children


def _fold_siblings(nodes: list[_Node]) -> list[_Node]:
    series = defaultdict(list)
    for node in nodes:
        series[_NUMBER.sub("*", node.name)].append(node)
    folded = []
    for pattern, siblings in series.items():
        if len(siblings) >= _LEAST_SIBLINGS:
            typical = median(node.values[_SHARE] for node in siblings)
            siblings.sort(key=lambda node: -abs(node.values[_SHARE] - typical))
            outliers = sum(
                abs(node.values[_SHARE] - typical) > _OUTLIER_DISTANCE * typical
                for node in siblings[:_MOST_OUTLIERS]
            )
            group = _merge(pattern, siblings[outliers:])
            group.members = [node.values[_TIME] for node in siblings[outliers:]]
            siblings = [*siblings[:outliers], group]
        folded += siblings
    for node in folded:
        node.children = _fold_siblings(node.children)
    return sorted(folded, key=lambda node: -node.values[_SHARE])


def _merge(name: str, nodes: list[_Node]) -> _Node:
    if len(nodes) == 1:
        return nodes[0]
    by_name = defaultdict(list)
    for node in nodes:
        for child in node.children:
            by_name[child.name].append(child)
    children = [_merge(child_name, same) for child_name, same in by_name.items()]
    return _Node(name, np.sum([node.values for node in nodes], axis=0), children)


def _join_chain(node: _Node) -> _Node:
    """A module that is nothing but its only child shares a row with it."""
    while len(node.children) == 1 and not node.members:
        child = node.children[0]
        if child.members or child.values[_SHARE] < node.values[_SHARE] * (1 - 1e-9):
            break
        node = _Node(f"{node.name}/{child.name}", node.values, child.children)
    node.children = list(map(_join_chain, node.children))
    return node


def _add_own_rows(nodes: list[_Node]) -> None:
    """Show the time that a module's children leave unexplained, where it is large."""
    for node in nodes:
        _add_own_rows(node.children)
        own = node.values - sum(child.values for child in node.children)
        # Where its children are next to nothing, the row would only repeat the module's.
        if _LEAST_OWN_SHARE <= own[_SHARE] < (1 - _LEAST_SHARE) * node.values[_SHARE]:
            node.children.append(
                _Node(OWN, np.where(own > 1e-9 * node.values, own, 0), is_own=True)
            )
            node.children.sort(key=lambda child: -child.values[_SHARE])


def _shares(nodes: list[_Node], depth: int | None) -> list[float]:
    if depth == 0:
        return []
    below = None if depth is None else depth - 1
    return [s for node in nodes for s in (node.values[_SHARE], *_shares(node.children, below))]


def _size(node: _Node) -> int:
    return max(len(node.members), not node.is_own) + sum(map(_size, node.children))
