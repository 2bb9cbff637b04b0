"""How far the peak would fall if a module computed its activations again, and saved only its input."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import Floats
from xtrace.base.layers import any_layer
from xtrace.hlo.buffers.flow import Value
from xtrace.hlo.buffers.footprint import Footprint
from xtrace.hlo.instruction import Instruction, Origin
from xtrace.hlo.scopes.model import BACKWARD, FORWARD, RECOMPUTE, UNSCOPED

_MOST_BUFFERS = 4000  # those that hold most for longest
_MOST_VISITS = 64  # in the search for a module's input


class _Saved(NamedTuple):
    """A value of the forward pass that the backward pass reads."""

    row: int  # in the replay
    size: int
    module: str
    made: Value  # where it is computed; for a stack, one slice of it
    turns: int  # of the loop that stacks it, else 1
    readers: frozenset[str]  # the modules that read it in the backward pass
    last_use: int  # the points of its last reader in the forward pass
    first_reuse: int  # and of its first one after that


class Checkpointing:
    def __init__(self, held: Footprint) -> None:
        self._held, self._replay = held, held.replay
        self._contents, self._flow = held.contents, held.contents.flow

    def saved_bytes(self, only_scanned: bool = False) -> Counter[str]:
        """By module, with its submodules, and with `*` for the number of a repeated layer."""
        sizes: Counter[str] = Counter()
        for saved in (own for own in self._saved if own.turns > 1 or not only_scanned):
            sizes.update(dict.fromkeys(_ancestors(any_layer(saved.module)), saved.size))
        return sizes

    def freed_bytes(self, module: str) -> int:
        """If each layer of this name were checkpointed on its own."""
        live = self._replay.live_bytes.astype(np.float64)
        own = [saved for saved in self._saved if is_within(saved.module, module)]
        dropped = [s for s in own if all(is_within(reader, module) for reader in s.readers)]
        kept = {saved.made for saved in set(self._saved).difference(dropped)}
        for layer in _layers(dropped, module.count("/") + 1):
            again = min(saved.first_reuse for saved in layer)
            for saved in layer:
                self._drop(live, saved, again)
            others = {saved.made for saved in set(dropped).difference(layer)}
            given = self._input(layer[0], module, others)
            if given and given not in kept:
                kept.add(given)
                size = self._flow.shape(given).padded_bytes * max(saved.turns for saved in layer)
                live[layer[0].row : max(self._replay.end[saved.row] for saved in layer)] += size
        return self._replay.peak_bytes - int(live.max())

    def _drop(self, live: Floats, saved: _Saved, again: int) -> None:
        """`again` is the point at which its layer is computed again."""
        replay = self._replay
        if saved.turns == 1:
            live[saved.last_use + 1 : min(again, replay.end[saved.row])] -= saved.size
            return
        # A loop's body appears once, and holds one slice in place of the stack.
        for row in np.flatnonzero(replay.owner == replay.owner[saved.row]).tolist():
            if row <= saved.row:
                live[row : replay.end[row]] -= saved.size
        live[again : replay.end[saved.row]] += saved.size / saved.turns

    def _input(self, first: _Saved, module: str, others: set[Value]) -> Value | None:
        """The largest value that a layer is given, other than a weight. `others` are its neighbours'."""
        pending, seen = [first.made.instruction], {first.made.instruction}
        found = []
        for instruction in pending:
            for operand in self._flow.operands(instruction):
                origin = self._flow.origin(Value(operand))
                if operand in seen or self._flow.is_argument(origin.instruction):
                    continue
                seen.add(operand)
                named = self._contents.named(origin.instruction)
                is_carried = any(source.opcode == "parameter" for source in operand.operands[:1])
                is_carried &= operand.opcode == "get-tuple-element"
                if is_carried or origin in others or not is_within(named.module, module):
                    found.append(origin)
                elif len(pending) < _MOST_VISITS:
                    pending.append(origin.instruction)
        return max(found, key=lambda value: self._flow.shape(value).bytes, default=None)

    @cached_property
    def _saved(self) -> list[_Saved]:
        """In the order of the schedule."""
        replay = self._replay
        weight = replay.size * (replay.end - np.arange(len(replay.end))).astype(np.float64)
        rows = np.sort(np.argsort(-weight, kind="stable")[:_MOST_BUFFERS])
        found = filter(None, map(self._as_saved, rows[weight[rows] > 0].tolist()))
        # The buffers that take turns in one stack's memory are one value.
        return list({(s.made, replay.owner[s.row]): s for s in found}.values())

    def _as_saved(self, row: int) -> _Saved | None:
        buffer, flow = self._held.temporary(row), self._flow
        value = self._contents.value(int(self._replay.buffer[row]))
        if value is None or buffer.phase != FORWARD or buffer.module == UNSCOPED:
            return None
        readers = list(flow.readers(value, in_fusions=False))
        later = [r for r in readers if self._contents.phase(r) in (BACKWARD, RECOMPUTE)]
        if not later:
            return None
        end = int(self._replay.end[row])
        first_reuse = min([end, *(at for r in later if (at := self._points.get(r, 0)) > row)])
        earlier = (self._points.get(reader, row) for reader in readers if reader not in later)
        last_use = max([row, *(at for at in earlier if at < first_reuse)])
        writer = flow.writer(value)
        made, turns = flow.origin(value), 1
        if not self._held.program.runs_once(writer.instruction):
            if not (piece := flow.stacked(writer)):
                return None  # it lives for one turn
            made, turns = piece, next(iter(flow.shape(value).dimensions), 1)
        modules = frozenset(self._contents.named(reader).module for reader in later) - {UNSCOPED}
        return _Saved(row, buffer.bytes, buffer.module, made, turns, modules, last_use, first_reuse)

    @cached_property
    def _points(self) -> dict[Instruction, int]:
        values = enumerate(map(self._contents.value, self._replay.buffer.tolist()))
        return {value.instruction: point for point, value in values if value}


def is_within(path: str, module: str) -> bool:
    return f"{any_layer(path)}/".startswith(f"{module}/")


def _ancestors(path: str) -> Iterator[str]:
    return accumulate(path.split("/"), lambda above, level: f"{above}/{level}")


def _layers(values: list[_Saved], depth: int) -> Iterator[list[_Saved]]:
    """By the layer that saves them. Layers that share a name are told apart as their ops repeat."""
    by_path: dict[tuple[str, ...], list[_Saved]] = defaultdict(list)
    for saved in values:
        by_path[tuple(saved.module.split("/")[:depth])].append(saved)
    for path, own in by_path.items():
        if own[0].turns > 1 or any(any_layer(level) != level for level in path):
            yield own
            continue
        alike: dict[tuple[Origin, int], list[_Saved]] = defaultdict(list)
        for saved in own:
            alike[saved.made.instruction.origin, saved.size].append(saved)
        votes: Counter[int] = Counter()
        for same in alike.values():
            votes[len(same)] += sum(saved.size for saved in same)
        count = votes.most_common(1)[0][0]
        layers: dict[int, list[_Saved]] = defaultdict(list)
        for same in alike.values():
            for position, saved in enumerate(same):
                layers[position * count // len(same)].append(saved)
        yield from (sorted(layer, key=lambda saved: saved.row) for layer in layers.values())
