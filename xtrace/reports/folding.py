"""How a tree of modules folds to fit a screen, whether it holds time or bytes.

Nothing is dropped: what a row does not show stays in its parent. Every pass is linear in the nodes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import Floats
from xtrace.base.layers import any_layer
from xtrace.base.wording import KERNEL_LABEL

LEAST_SIBLINGS = 6
ROUNDING = 1e-9
_OUTLIER_DISTANCE = 0.25  # from the median of its siblings, as a share of that
_MOST_OUTLIERS = 3


@dataclass(eq=False)
class Node:
    """A module with its submodules, which come heaviest first. Amounts are microseconds or bytes."""

    name: str  # for display, so it may differ from the end of `path`
    path: str
    total: float
    own: float  # without the submodules
    share: float  # of everything, whatever the filters on ops
    parts: dict[str, float]  # of `total`: its phases, or its kinds of buffer
    children: list[Node] = field(default_factory=list)
    members: list[Node] = field(default_factory=list)  # the siblings that are folded into it
    modules: int = 1  # how many it stands for; none for a kind of op, or a module's own ops
    work: Floats | None = None  # a row of `Work.as_array`
    layers: list[int] | None = None  # of a scan, if it is the module in only these


class TreeRow(NamedTuple):
    node: Node
    is_last: tuple[bool, ...]  # for it and each ancestor below the top: no sibling follows

    @property
    def label(self) -> str:
        node = self.node
        times = f" \N{MULTIPLICATION SIGN}{len(node.members)}" if node.members else ""
        return node.name + times


def walk(roots: Sequence[Node], depth: int | None = None) -> Iterator[Node]:
    """Each node before its children, down to `depth` levels."""
    pending = [(root, 1) for root in reversed(roots)]
    while pending:
        node, level = pending.pop()
        yield node
        if level != depth:
            pending += ((child, level + 1) for child in reversed(node.children))


def fold_layers(roots: list[Node], least: int = LEAST_SIBLINGS) -> list[Node]:
    """A copy in which `least` or more siblings of the same layer are one node, such as `h_*`."""
    return _folded(roots, "", least)


def _folded(nodes: list[Node], above: str, least: int) -> list[Node]:
    """`nodes` are the children of all the modules that the node at the path `above` stands for.

    Summing needs only their totals, so each is visited once, however many levels above it fold.
    """
    namesakes = defaultdict(list)
    for node in nodes:
        namesakes[node.path.rpartition("/")[2]].append(node)
    sources = {_sum(above + level, same[0].name, same): same for level, same in namesakes.items()}
    folded = []
    for alike in _groups(sources, least):
        node = alike[0]
        if len(alike) > 1:
            node = _sum(above + any_layer(node.path[len(above) :]), any_layer(node.name), alike)
            node.members = alike
        children = [
            child for each in alike for source in sources[each] for child in source.children
        ]
        node.children = _folded(children, f"{node.path}/", least)
        folded.append(node)
    return sorted(folded, key=lambda node: -node.share)


def _groups(siblings: Iterable[Node], least: int) -> Iterator[list[Node]]:
    """Each sibling in one group. One whose share stands out is a group of its own."""
    by_layer = defaultdict(list)
    for sibling in siblings:
        by_layer[any_layer(sibling.name)].append(sibling)
    for alike in by_layer.values():
        is_many = len(alike) >= least
        alone = standing_out([node.share for node in alike]) if is_many else range(len(alike))
        yield from ([alike[at]] for at in alone)
        if rest := [node for at, node in enumerate(alike) if at not in alone]:
            yield rest


def standing_out(amounts: Sequence[float]) -> list[int]:
    """The positions of the few that lie far from the median."""
    typical = float(np.median(amounts))
    farthest = sorted(range(len(amounts)), key=lambda at: -abs(amounts[at] - typical))
    least = _OUTLIER_DISTANCE * typical
    return [at for at in farthest[:_MOST_OUTLIERS] if abs(amounts[at] - typical) > least]


def _sum(path: str, name: str, nodes: list[Node]) -> Node:
    """Without children."""
    if len(nodes) == 1:
        one = nodes[0]
        return Node(name, path, one.total, one.own, one.share, one.parts, work=one.work)
    return Node(
        name,
        path,
        sum(node.total for node in nodes),
        sum(node.own for node in nodes),
        sum(node.share for node in nodes),
        {part: sum(node.parts[part] for node in nodes) for part in nodes[0].parts},
        modules=sum(node.modules for node in nodes),
        work=total_work(nodes),
    )


def total_work(nodes: Iterable[Node]) -> Floats:
    return np.asarray(sum(node.work for node in nodes if node.work is not None), np.float64)


def pruned(nodes: list[Node], is_kept: Callable[[Node], bool], depth: int | None) -> list[Node]:
    """A copy with `depth` levels, and without the nodes that are not kept and their children."""
    below = None if depth is None else depth - 1
    kept = filter(is_kept, nodes) if depth != 0 else ()
    return [replace(node, children=pruned(node.children, is_kept, below)) for node in kept]


def join_chains(nodes: list[Node]) -> list[Node]:
    """A copy in which a module that is nothing but its only child is one node with that child."""
    joined = []
    for first in nodes:
        node, names = first, [first.name]
        while len(node.children) == 1 and not node.members and _is_all_of(node, node.children[0]):
            node = node.children[0]
            if node.name.startswith(f"{names[-1]}["):
                names[-1] = node.name  # `h[0]`, not `h/h[0]`
            elif node.name != KERNEL_LABEL or node.path.endswith(KERNEL_LABEL):
                names.append(node.name)
        joined.append(replace(node, name="/".join(names), children=join_chains(node.children)))
    return joined


def _is_all_of(parent: Node, child: Node) -> bool:
    return not child.members and parent.total - child.total <= ROUNDING * parent.total


def tree_rows(roots: list[Node]) -> list[TreeRow]:
    rows = []
    pending = [TreeRow(root, ()) for root in reversed(roots)]
    while pending:
        rows.append(row := pending.pop())
        children = reversed(row.node.children)
        pending += (TreeRow(node, (*row.is_last, not at)) for at, node in enumerate(children))
    return rows
