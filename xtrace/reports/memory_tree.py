"""The live bytes as a tree of modules, folded to a part of a screen."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from xtrace.analysis.memory import kind_column
from xtrace.base.rows import Rows
from xtrace.hlo.buffers.kinds import KINDS
from xtrace.reports.siblings import alike_siblings, starred

_MOST_ROWS = 16
_LEAST_SHARE = 0.005


class Holder(NamedTuple):
    """A module, or the like modules of numbered siblings. Its children come heaviest first."""

    name: str
    path: str
    bytes: int
    own_bytes: int
    share: float
    kinds: Counter[str]
    children: list[Holder]
    modules: int = 1  # how many it stands for
    siblings: int = 1  # how many of those share a parent

    def walk(self, depth: int | None = None) -> Iterator[Holder]:
        if depth != 0:
            yield self
            for child in self.children:
                yield from child.walk(depth and depth - 1)


class ModuleRow(NamedTuple):
    label: str  # its last name, or several where a module is nothing but its only child
    module: str
    bytes: int
    share: float
    mostly: str  # the kind of most of its bytes, in words
    is_last: tuple[bool, ...]  # for it and each ancestor below the top: no sibling follows


def holders(modules: Rows) -> list[Holder]:
    """The outermost modules of the table `memory`."""
    children: dict[str, list[Holder]] = defaultdict(list)
    for row in modules.records():
        path = row["module"]
        parent, _, name = path.rpartition("/")
        kinds = Counter({kind: row[kind_column(kind)] for kind in KINDS})
        sizes = row["total_bytes"], row["self_bytes"], row["peak_share"]
        children[parent].append(Holder(name, path, *sizes, kinds, children[path]))
    return children[""]


def tree_rows(
    roots: list[Holder], depth: int | None, is_folded: bool
) -> tuple[list[ModuleRow], int]:
    """The rows, and the number of modules in them."""
    roots = _fold(roots) if is_folded else roots
    shown, joins = _shown(roots, depth, is_folded), is_folded and depth is None
    rows: list[ModuleRow] = []

    def visit(nodes: list[Holder], trail: tuple[bool, ...] | None) -> None:
        siblings = [node for node in nodes if node.path in shown]
        for sibling in siblings:
            node, label = sibling, sibling.name
            while joins and _is_its_child(node) and node.children[0].path in shown:
                node = node.children[0]
                label += f"/{node.name}"
            if node.siblings > 1:
                label += f" \N{MULTIPLICATION SIGN}{node.siblings}"
            is_last = () if trail is None else (*trail, sibling is siblings[-1])
            mostly = KINDS[max(KINDS, key=node.kinds.__getitem__)]
            rows.append(ModuleRow(label, node.path, node.bytes, node.share, mostly, is_last))
            visit(node.children, is_last)

    visit(roots, None)
    return rows, sum(shown.values())


def _is_its_child(node: Holder) -> bool:
    return len(node.children) == node.siblings == 1 and not node.own_bytes


def _shown(roots: list[Holder], depth: int | None, is_folded: bool) -> dict[str, int]:
    """A parent is at least as heavy as its child and comes before it, so it is never left out."""
    nodes = [node for root in roots for node in root.walk(depth)]
    if is_folded and roots:
        least = min(_LEAST_SHARE * sum(root.bytes for root in roots), roots[0].bytes)
        nodes = sorted((n for n in nodes if n.bytes >= least), key=lambda node: -node.bytes)
        nodes = nodes[: _MOST_ROWS if depth is None else None]
    return {node.path: node.modules for node in nodes}


def _fold(nodes: list[Holder]) -> list[Holder]:
    folded = []
    for alike in alike_siblings(nodes, lambda node: node.name, lambda node: node.bytes):
        node = alike[0]
        if len(alike) > 1:
            name = starred(node.name)
            node = _merge(node.path.removesuffix(node.name) + name, name, alike)
            node = node._replace(siblings=len(alike))
        folded.append(node._replace(children=_fold(node.children)))
    return sorted(folded, key=lambda node: -node.bytes)


def _merge(path: str, name: str, nodes: list[Holder]) -> Holder:
    by_name = defaultdict(list)
    kinds: Counter[str] = Counter()
    for node in nodes:
        kinds.update(node.kinds)
        for child in node.children:
            by_name[child.name].append(child)
    return Holder(
        name,
        path,
        sum(node.bytes for node in nodes),
        sum(node.own_bytes for node in nodes),
        sum(node.share for node in nodes),
        kinds,
        [_merge(f"{path}/{level}", level, same) for level, same in by_name.items()],
        sum(node.modules for node in nodes),
    )
