"""What is live at one point of a program's schedule: by kind, by module and buffer by buffer."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from xtrace.analyses.memory import Live, kind_column
from xtrace.buffers.contents import Buffer
from xtrace.buffers.kinds import KINDS
from xtrace.byte_sizes import size_text
from xtrace.rows import Rows
from xtrace.scopes import UNSCOPED
from xtrace.tables import TABLES
from xtrace.wording import count, percent

_MOST_MODULES = 16
_MOST_BUFFERS = 8
_LEAST_SHARE = 0.005
_LEAST_KIND_SHARE = 0.0005
_NEARLY_ALL = 0.8


class KindBytes(NamedTuple):
    kind: str
    label: str
    bytes: int
    share: float


class ModuleRow(NamedTuple):
    label: str  # its last name, or several where a module is nothing but its only child
    module: str
    bytes: int
    share: float
    mostly: str  # the kind of most of its bytes, in words
    is_last: tuple[bool, ...]  # for it and each ancestor below the top: no sibling follows


class Alike(NamedTuple):
    """Buffers that differ only in their op."""

    first: Buffer
    number: int

    @property
    def bytes(self) -> int:
        return self.first.bytes * self.number

    @property
    def shape(self) -> str:
        times = f" \N{MULTIPLICATION SIGN}{self.number}" if self.number > 1 else ""
        return self.first.shape + times

    @property
    def detail(self) -> str:
        first = self.first
        padding = first.padding_bytes / first.bytes
        padded = f"{percent(padding)} padding" if padding >= 0.01 else ""
        return ", ".join(filter(None, (first.path or first.op, first.source, padded)))

    @property
    def cells(self) -> tuple[str, ...]:
        return self.shape, size_text(self.bytes), self.first.kind, self.first.module, self.detail


@dataclass(frozen=True)
class Moment:
    point: int
    op: str  # at which it is; empty if the program has no temporaries
    live_bytes: int  # whatever the filters
    selected_bytes: int
    padding_bytes: int  # this and all that follows is of the selected buffers
    kinds: list[KindBytes]
    modules: Rows  # as in the table `memory`
    buffers: Rows
    tree: list[ModuleRow]
    hidden_modules: int
    largest: list[Alike]
    holder: str  # the module to look at first, or nothing
    headline: str

    @classmethod
    def of(cls, live: Live, point: int, op: str, depth: int | None, is_folded: bool) -> Moment:
        modules = Rows.of_columns(TABLES["memory"], live.module_columns())
        children = _children(modules)
        shown = _shown(modules, depth, is_folded)
        holder = _holder(children)
        return cls(
            point=point,
            op=op,
            live_bytes=live.all_bytes,
            selected_bytes=sum(buffer.bytes for buffer in live.buffers),
            padding_bytes=sum(buffer.padding_bytes for buffer in live.buffers),
            kinds=_kinds(live),
            modules=modules if depth is None else modules.take(modules["depth"] < depth),
            buffers=Rows.of_columns(TABLES["buffers"], live.buffer_columns()),
            tree=_tree(children, shown, joins=is_folded and depth is None),
            hidden_modules=len(modules) - len(shown),
            largest=_alike(live.buffers)[: _MOST_BUFFERS if is_folded else None],
            holder=holder,
            headline=_headline(holder, live),
        )

    @property
    def main_kinds(self) -> list[KindBytes]:
        """Without those that round to nothing."""
        return [kind for kind in self.kinds if kind.share >= _LEAST_KIND_SHARE] or self.kinds

    @property
    def left_out(self) -> str:
        hidden = count(self.hidden_modules, "module")
        return (
            f"Folded into their parents: {hidden}. --all shows them." if self.hidden_modules else ""
        )

    @property
    def other_buffers(self) -> str:
        """Those that are not among the largest."""
        number = len(self.buffers) - sum(alike.number for alike in self.largest)
        rest = self.selected_bytes - sum(alike.bytes for alike in self.largest)
        return f"Not shown: {count(number, 'buffer')} with {size_text(rest)}." if number else ""


_Children = dict[str, list[dict[str, Any]]]  # rows of the table `memory`, by their parent's path


def _children(modules: Rows) -> _Children:
    children: _Children = defaultdict(list)
    for row in modules.records():
        children[row["module"].rpartition("/")[0]].append(row)
    return children


def _shown(modules: Rows, depth: int | None, is_folded: bool) -> set[str]:
    """A parent is at least as heavy as its child and comes before it, so it is never left out."""
    rows = [row for row in modules.records() if depth is None or row["depth"] < depth]
    if is_folded:
        least = _LEAST_SHARE * sum(row["self_bytes"] for row in modules.records())
        least = min(least, modules["total_bytes"].max(initial=0))
        rows = sorted(
            (r for r in rows if r["total_bytes"] >= least), key=lambda r: -r["total_bytes"]
        )
        rows = rows[: _MOST_MODULES if depth is None else None]
    return {row["module"] for row in rows}


def _tree(children: _Children, shown: set[str], joins: bool) -> list[ModuleRow]:
    rows: list[ModuleRow] = []

    def visit(parent: str, trail: tuple[bool, ...] | None) -> None:
        siblings = [row for row in children[parent] if row["module"] in shown]
        for sibling in siblings:
            row, below = sibling, children[sibling["module"]]
            while (
                joins and len(below) == 1 and not row["self_bytes"] and below[0]["module"] in shown
            ):
                row, below = below[0], children[below[0]["module"]]
            is_last = () if trail is None else (*trail, sibling is siblings[-1])
            label = row["module"].removeprefix(f"{parent}/")
            mostly = KINDS[max(KINDS, key=lambda kind: row[kind_column(kind)])]
            rows.append(
                ModuleRow(
                    label, row["module"], row["total_bytes"], row["peak_share"], mostly, is_last
                )
            )
            visit(row["module"], is_last)

    visit("", None)
    return rows


def _kinds(live: Live) -> list[KindBytes]:
    sizes: Counter[str] = Counter()
    for buffer in live.buffers:
        sizes[buffer.kind] += buffer.bytes
    return [KindBytes(k, KINDS[k], size, size / live.all_bytes) for k, size in sizes.most_common()]


def _alike(buffers: list[Buffer]) -> list[Alike]:
    groups: dict[Buffer, list[Buffer]] = defaultdict(list)
    for buffer in buffers:
        groups[buffer._replace(op="", inferred=False)].append(buffer)
    found = (Alike(group[0], len(group)) for group in groups.values())
    return sorted(found, key=lambda alike: -alike.bytes)


def _holder(children: _Children) -> str:
    """Goes down while one child is most of a module, or the module is merely the whole model."""
    roots = [row for row in children[""] if row["module"] != UNSCOPED]
    if not roots:
        return ""
    scoped, row = sum(root["total_bytes"] for root in roots), roots[0]
    while below := children[row["module"]]:
        total = row["total_bytes"]
        is_whole = total >= _NEARLY_ALL * scoped and row["self_bytes"] <= (1 - _NEARLY_ALL) * total
        if not is_whole and 2 * below[0]["total_bytes"] <= total:
            break
        row = below[0]
    return str(row["module"])


def _headline(holder: str, live: Live) -> str:
    own = [buffer for buffer in live.buffers if f"{buffer.module}/".startswith(f"{holder}/")]
    if not own:
        return ""
    by_shape: dict[str, list[Buffer]] = defaultdict(list)
    for buffer in own:
        by_shape[buffer.shape].append(buffer)
    heaviest = max(by_shape.values(), key=lambda group: sum(buffer.bytes for buffer in group))
    held, part = (sum(buffer.bytes for buffer in group) for group in (own, heaviest))
    sources = {buffer.source for buffer in heaviest}
    place = f" from {heaviest[0].source}" if len(sources) == 1 and heaviest[0].source else ""
    shape = heaviest[0].shape
    buffers = f"{len(heaviest):,} {shape} buffers" if len(heaviest) > 1 else f"one {shape} buffer"
    return (
        f"{holder} holds {size_text(held)} of {size_text(live.all_bytes)}, with "
        f"{size_text(part)} in {buffers}{place}."
    )
