"""The module tree, twice: as rows that fold, and as an icicle."""

from __future__ import annotations

from xtrace.base.rows import Rows
from xtrace.base.wording import count
from xtrace.exports.html import markup
from xtrace.exports.html.markup import share, text, time
from xtrace.plots import colours
from xtrace.reports.folding import Node, walk

_ABOUT_FLOORS = (
    "The floor is the least time that FLOPs and bytes allow. "
    "With the time above it, it covers the ops whose cost is known."
)
_MOST_ROWS = 3000
_OPEN_ROWS, _MOST_OPEN_ROWS = 28, 150  # shown at first
_LEAST_OPEN_SHARE = 0.02
_ICICLE_CHARACTERS = 160  # that fit across it on a wide screen
_LEVEL_PIXELS = 26
_MOST_LEVELS = 14
_NARROWEST_BOX, _NARROWEST_LABEL = 0.0008, 0.025  # of the icicle's width


class ModuleTree:
    def __init__(self, roots: list[Node], table: Rows) -> None:
        columns = table.only(["module", "floor_time_us", "above_floor_time_us"]).lists().values()
        self._floors = {
            module: (time(floor), time(above))
            for module, floor, above in zip(*columns, strict=True)
            if floor is not None
        }
        self._roots = roots
        self._whole = sum(root.total for root in roots)
        # A parent is at least as heavy as its child and comes first, so this keeps ancestors.
        ranked = sorted(walk(roots), key=lambda node: -node.total)
        self._kept = {node.path for node in ranked[:_MOST_ROWS]}
        self.anchors = {node.path: f"module-{at}" for at, node in enumerate(ranked[:_MOST_ROWS])}
        self._left_out = len(ranked) - len(self._kept)
        self._open = self._heaviest_parents(ranked[:_MOST_ROWS])

    def _shown(self, nodes: list[Node]) -> list[Node]:
        return [node for node in nodes if node.path in self._kept]

    def _heaviest_parents(self, ranked: list[Node]) -> set[str]:
        opened, shown = {""}, len(self._shown(self._roots))
        for node in ranked:
            if node.total < _LEAST_OPEN_SHARE * self._whole:
                break
            more = len(self._shown(node.children))
            # What holds most of the time opens even if long, or the tree would show nothing.
            room = _MOST_OPEN_ROWS if node.total > self._whole / 2 else _OPEN_ROWS
            if shown + more <= room and node.path.rpartition("/")[0] in opened:
                opened.add(node.path)
                shown += more
        return opened

    def rows(self) -> str:
        floors, kind = (("Floor", "Above"), "tree floors") if self._floors else ((), "tree")
        cells = ("Module", "Total", "Self", "Share", *floors, "By phase")
        head = f'<div class="row head">{"".join(f"<span>{cell}</span>" for cell in cells)}</div>'
        body = "\n".join(self._row(root, 0) for root in self._shown(self._roots))
        rest = f"The lightest {count(self._left_out, 'module')} are only in their parents' totals."
        remarks = [rest] if self._left_out else []
        if self._floors:
            remarks.append(_ABOUT_FLOORS)
        tree = f'<div class="scroll"><div class="{kind}">{head}{body}</div></div>'
        return tree + "".join(map(markup.remark, remarks))

    def _row(self, node: Node, depth: int) -> str:
        label = markup.swatch(colours.module_colour(node.path)) + markup.name(node.name, node.path)
        floors = self._floors.get(node.path, ("", "")) if self._floors else ()
        cells = (
            f'<span class="path" style="padding-left:{min(depth, 24) * 14}px">{label}</span>'
            f"<span>{time(node.total)}</span>"
            f"<span>{time(node.own) if node.own else ''}</span>"
            f"<span>{share(node.share)}</span>{''.join(f'<span>{cell}</span>' for cell in floors)}"
            f"{markup.bar(node.parts, colours.PHASES, self._whole)}"
        )
        row = f'class="row" id="{self.anchors[node.path]}"'
        if not (children := self._shown(node.children)):
            return f"<div {row}>{cells}</div>"
        state = " open" if node.path in self._open else ""
        inner = "\n".join(self._row(child, depth + 1) for child in children)
        return f"<details{state}><summary {row}>{cells}</summary>{inner}</details>"

    def icicle(self) -> str:
        boxes, levels = [], 0
        pending = [(self._roots, 0, 0.0)]
        while pending and self._whole:
            nodes, depth, left = pending.pop()
            for node in nodes:
                width = node.total / self._whole
                if width >= _NARROWEST_BOX and depth < _MOST_LEVELS:
                    boxes.append(_box(node, depth, left, width))
                    pending.append((node.children, depth + 1, left))
                    levels = max(levels, depth + 1)
                left += width
        return (
            f'<svg class="icicle" width="100%" height="{levels * _LEVEL_PIXELS}" role="img" '
            f'aria-label="Modules, each as wide as its time">{"".join(boxes)}</svg>'
        )


def _box(node: Node, depth: int, left: float, width: float) -> str:
    """A nested svg, which clips the label to the box."""
    amount, name, room = time(node.total), node.name, int(width * _ICICLE_CHARACTERS) - 1
    if len(name) > room and name[-1].isdigit():  # the number tells siblings apart
        name = "…" + name[len(name) - room + 1 :]
    label = (
        f'<text x="6" y="17" fill="{colours.INK}">{text(name)}'
        f'<tspan dx="7">{amount if width > 0.15 else ""}</tspan></text>'
    )
    return (
        f'<svg x="{100 * left:.3f}%" y="{depth * _LEVEL_PIXELS}" '
        f'width="{100 * width:.3f}%" height="{_LEVEL_PIXELS}">'
        f"<title>{text(node.path)}\n{amount}, {share(node.share)}</title>"
        f'<rect width="100%" height="100%" rx="3" fill="{colours.module_colour(node.path)}"/>'
        f"{label if width >= _NARROWEST_LABEL else ''}</svg>"
    )
