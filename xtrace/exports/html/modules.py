"""The module tree, twice: as rows that fold, and as an icicle."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import pandas as pd

from xtrace.exports.html import markup
from xtrace.exports.html.markup import share, text, time
from xtrace.plots import colours
from xtrace.scopes import PHASES
from xtrace.wording import count

_MOST_ROWS = 3000
_OPEN_ROWS, _MOST_OPEN_ROWS = 28, 150  # shown at first
_LEAST_OPEN_SHARE = 0.02
_ICICLE_CHARACTERS = 160  # that fit across it on a wide screen
_LEVEL_PIXELS = 26
_MOST_LEVELS = 14
_NARROWEST_BOX, _NARROWEST_LABEL = 0.0008, 0.025  # of the icicle's width


class ModuleTree:
    def __init__(self, modules: pd.DataFrame, per_step: bool) -> None:
        self._columns = ("per_step_us", "self_per_step_us") if per_step else ("total_us", "self_us")
        # A parent is at least as heavy as its child and comes first, so this keeps ancestors.
        kept = modules.sort_values("total_us", ascending=False, kind="stable").head(_MOST_ROWS)
        self._left_out = len(modules) - len(kept)
        self._children: dict[str, list[Any]] = defaultdict(list)
        for row in kept.itertuples():
            self._children[str(row.module).rpartition("/")[0]].append(row)
        self._whole = float(sum(row.total_us for row in self._children[""]))
        self.phases = [phase for phase in PHASES if modules[f"{phase}_us"].any()]
        self._open = self._heaviest_parents(kept)

    def _heaviest_parents(self, kept: pd.DataFrame) -> set[str]:
        opened, shown = {""}, len(self._children[""])
        for path, total in zip(kept.module.tolist(), kept.total_us.tolist(), strict=True):
            if total < _LEAST_OPEN_SHARE * self._whole:
                break
            more = len(self._children[path])
            # What holds most of the time opens even if long, or the tree would show nothing.
            room = _MOST_OPEN_ROWS if total > self._whole / 2 else _OPEN_ROWS
            if shown + more <= room and path.rpartition("/")[0] in opened:
                opened.add(path)
                shown += more
        return opened

    def rows(self) -> str:
        cells = ("Module", "Total", "Self", "Share", "By phase")
        head = f'<div class="row head">{"".join(f"<span>{cell}</span>" for cell in cells)}</div>'
        body = "\n".join(map(self._row, self._children[""]))
        rest = f"The lightest {count(self._left_out, 'module')} are only in their parents' totals."
        return f'<div class="scroll"><div class="tree">{head}{body}</div></div>' + (
            markup.remark(rest) if self._left_out else ""
        )

    def _row(self, row: Any) -> str:
        total, own = (getattr(row, column) for column in self._columns)
        phases = {phase: getattr(row, f"{phase}_us") for phase in PHASES}
        label = markup.swatch(colours.module_colour(row.module)) + markup.name(
            row.module.rpartition("/")[2], row.module
        )
        cells = (
            f'<span class="path" style="padding-left:{min(row.depth, 24) * 14}px">{label}</span>'
            f"<span>{time(total)}</span><span>{time(own) if own else ''}</span>"
            f"<span>{share(row.share)}</span>" + markup.bar(phases, colours.PHASES, self._whole)
        )
        children = self._children[row.module]
        if not children:
            return f'<div class="row">{cells}</div>'
        state = " open" * (row.module in self._open)
        inner = "\n".join(map(self._row, children))
        return f'<details{state}><summary class="row">{cells}</summary>{inner}</details>'

    def icicle(self) -> str:
        boxes, levels = [], 0
        pending = [("", 0.0)]
        while pending and self._whole:
            parent, left = pending.pop()
            for row in self._children[parent]:
                width = row.total_us / self._whole
                if width >= _NARROWEST_BOX and row.depth < _MOST_LEVELS:
                    boxes.append(self._box(row, left, width))
                    pending.append((row.module, left))
                    levels = max(levels, row.depth + 1)
                left += width
        return (
            f'<svg class="icicle" width="100%" height="{levels * _LEVEL_PIXELS}" role="img" '
            f'aria-label="Modules, each as wide as its time">{"".join(boxes)}</svg>'
        )

    def _box(self, row: Any, left: float, width: float) -> str:
        """A nested svg, which clips the label to the box."""
        amount = time(getattr(row, self._columns[0]))
        name, room = row.module.rpartition("/")[2], int(width * _ICICLE_CHARACTERS) - 1
        if len(name) > room and name[-1].isdigit():  # the number tells siblings apart
            name = "…" + name[len(name) - room + 1 :]
        label = (
            f'<text x="6" y="17" fill="{colours.INK}">{text(name)}'
            f'<tspan dx="7">{amount if width > 0.15 else ""}</tspan></text>'
        )
        return (
            f'<svg x="{100 * left:.3f}%" y="{row.depth * _LEVEL_PIXELS}" '
            f'width="{100 * width:.3f}%" height="{_LEVEL_PIXELS}">'
            f"<title>{text(row.module)}\n{amount}, {share(row.share)}</title>"
            f'<rect width="100%" height="100%" rx="3" fill="{colours.module_colour(row.module)}"/>'
            f"{label if width >= _NARROWEST_LABEL else ''}</svg>"
        )
