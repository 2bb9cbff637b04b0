"""What is live at one point of a program's schedule: by kind, by module and buffer by buffer."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from xtrace.analysis.memory import Live
from xtrace.base.byte_sizes import size_text
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.base.wording import count, file_and_line, percent
from xtrace.hlo.buffers.contents import Buffer
from xtrace.hlo.buffers.kinds import KINDS
from xtrace.hlo.scopes import UNSCOPED
from xtrace.reports.folding import Node, TreeRow
from xtrace.reports.memory_tree import module_tree, shown_rows

_MOST_BUFFERS = 8
_LEAST_KIND_SHARE = 0.0005
_NEARLY_ALL = 0.8


class KindBytes(NamedTuple):
    kind: str
    label: str
    bytes: int
    share: float


class BufferGroup(NamedTuple):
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
        return ", ".join(
            filter(None, (first.path or first.op, file_and_line(first.source), padded))
        )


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
    tree: list[TreeRow]
    hidden_modules: int
    largest: list[BufferGroup]
    holder: str  # the module to look at first, or nothing
    headline: str

    @classmethod
    def of(cls, live: Live, point: int, op: str, depth: int | None, is_folded: bool) -> Moment:
        modules = Rows.of_columns(TABLES["memory"], live.module_columns())
        roots = module_tree(modules)
        tree, shown = shown_rows(roots, depth, is_folded)
        holder = _holder(roots)
        return cls(
            point=point,
            op=op,
            live_bytes=live.all_bytes,
            selected_bytes=sum(buffer.bytes for buffer in live.buffers),
            padding_bytes=sum(buffer.padding_bytes for buffer in live.buffers),
            kinds=_kinds(live),
            modules=modules if depth is None else modules.take(modules["depth"] < depth),
            buffers=Rows.of_columns(TABLES["buffers"], live.buffer_columns()),
            tree=tree,
            hidden_modules=len(modules) - shown,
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
        """A sentence on the buffers that are not among the largest."""
        number = len(self.buffers) - sum(alike.number for alike in self.largest)
        rest = self.selected_bytes - sum(alike.bytes for alike in self.largest)
        return f"Not shown: {count(number, 'buffer')} with {size_text(rest)}." if number else ""


def _kinds(live: Live) -> list[KindBytes]:
    sizes: Counter[str] = Counter()
    for buffer in live.buffers:
        sizes[buffer.kind] += buffer.bytes
    return [KindBytes(k, KINDS[k], size, size / live.all_bytes) for k, size in sizes.most_common()]


def _alike(buffers: list[Buffer]) -> list[BufferGroup]:
    groups: dict[Buffer, list[Buffer]] = defaultdict(list)
    for buffer in buffers:
        groups[buffer._replace(op="", inferred=False)].append(buffer)
    found = (BufferGroup(group[0], len(group)) for group in groups.values())
    return sorted(found, key=lambda alike: -alike.bytes)


def _holder(roots: list[Node]) -> str:
    """The module to look at first. It goes down while one child is most of a module, or
    the module is merely the whole model."""
    roots = [root for root in roots if root.path != UNSCOPED]
    if not roots:
        return ""
    scoped, node = sum(root.total for root in roots), roots[0]
    while node.children:
        total = node.total
        is_whole = total >= _NEARLY_ALL * scoped and node.own <= (1 - _NEARLY_ALL) * total
        if not is_whole and 2 * node.children[0].total <= total:
            break
        node = node.children[0]
    return node.path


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
    line = file_and_line(heaviest[0].source)
    place = f" from {line}" if len(sources) == 1 and line else ""
    shape = heaviest[0].shape
    buffers = f"{len(heaviest):,} {shape} buffers" if len(heaviest) > 1 else f"one {shape} buffer"
    return (
        f"{holder} holds {size_text(held)} of {size_text(live.all_bytes)}, with "
        f"{size_text(part)} in {buffers}{place}."
    )
