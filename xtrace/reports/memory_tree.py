"""The tree of modules with their live bytes, and which rows a memory report shows."""

from __future__ import annotations

from collections import defaultdict

from xtrace.analysis.memory import kind_column
from xtrace.base.rows import Rows
from xtrace.base.wording import module_labels
from xtrace.hlo.buffers.kinds import KINDS
from xtrace.reports.folding import Node, TreeRow, fold_layers, join_chains, pruned, tree_rows, walk

_MOST_ROWS = 16
_LEAST_SHARE = 0.005


def module_tree(modules: Rows) -> list[Node]:
    """The outermost modules of the table `memory`."""
    children: dict[str, list[Node]] = defaultdict(list)
    for row in modules.records():
        path, kinds = row["module"], {kind: row[kind_column(kind)] for kind in KINDS}
        sizes = row["total_bytes"], row["self_bytes"], row["peak_share"]
        children[path.rpartition("/")[0]].append(Node("", path, *sizes, kinds, children[path]))
    for siblings in children.values():
        for node, name in zip(siblings, module_labels([n.path for n in siblings]), strict=True):
            node.name = name
    return children[""]


def shown_rows(roots: list[Node], depth: int | None, is_folded: bool) -> tuple[list[TreeRow], int]:
    """The rows, and the number of modules in them."""
    roots = fold_layers(roots) if is_folded else roots
    nodes = list(walk(roots, depth))
    if is_folded and roots:
        # A parent is at least as heavy as its child and comes before it, so it is never left out.
        least = min(_LEAST_SHARE * sum(root.total for root in roots), roots[0].total)
        nodes = sorted((node for node in nodes if node.total >= least), key=lambda n: -n.total)
        nodes = nodes[: _MOST_ROWS if depth is None else None]
    shown = pruned(roots, set(nodes).__contains__, depth)
    rows = tree_rows(join_chains(shown) if is_folded and depth is None else shown)
    return rows, sum(node.modules for node in nodes)


def main_kind(node: Node) -> str:
    """The kind of most of its bytes, in words."""
    return KINDS[max(KINDS, key=node.parts.__getitem__)]
