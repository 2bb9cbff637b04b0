"""Live bytes along a program's schedule, stacked by module or by kind."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xtrace.analysis.memory import is_selected
from xtrace.base.arrays import Ints, ints
from xtrace.base.errors import XtraceError
from xtrace.hlo.buffers.contents import Buffer
from xtrace.hlo.buffers.footprint import Footprint
from xtrace.hlo.buffers.kinds import KINDS
from xtrace.store.merge.selection import Selection

OTHER_MODULES = "(other modules)"
_MOST_POINTS = 600
_MOST_LAYERS = 11
_MOST_LEVELS = 8
_LARGE_SHARE, _SEVERAL = 0.05, 3


class Layer(NamedTuple):
    name: str  # a module's path or a kind
    label: str
    bytes: Ints  # at each of the points


class Schedule(NamedTuple):
    by: str
    points: Ints  # of a long schedule, the fullest of each stretch
    ops: list[str]  # at each of them
    live_bytes: Ints  # whatever the filters
    layers: list[Layer]  # from the bottom up
    end: int  # the number of all points


def schedule_of(held: Footprint, selection: Selection, by: str) -> Schedule:
    if by not in ("module", "kind"):
        raise XtraceError(f"Memory cannot be stacked by {by!r}. Use 'module' or 'kind'.")
    replay, points = held.replay, _fullest(held.replay.live_bytes)
    is_seen = np.searchsorted(points, replay.end) > np.searchsorted(
        points, np.arange(len(replay.end))
    )
    temporaries = {
        row: buffer
        for row in np.flatnonzero(is_seen).tolist()
        if is_selected(selection, buffer := held.temporary(row))
    }
    permanent = [buffer for buffer in held.permanent if is_selected(selection, buffer)]
    layer_of: Callable[[Buffer], str] = _kind_of
    if by == "module":
        weights: Counter[str] = Counter()
        for buffer in permanent:
            weights[buffer.module] += 2 * buffer.bytes * replay.points
        for row, buffer in temporaries.items():  # the peak weighs as much as all the rest
            at_peak = replay.points if row <= replay.peak_point < replay.end[row] else 0
            weights[buffer.module] += buffer.bytes * (int(replay.end[row]) - row + at_peak)
        layer_of = _module_layers(weights)

    rows: dict[str, list[int]] = defaultdict(list)
    steady: Counter[str] = Counter()
    for row, buffer in temporaries.items():
        rows[layer_of(buffer)].append(row)
    for buffer in permanent:
        steady[layer_of(buffer)] += buffer.bytes
    layers = [
        Layer(name, name, steady[name] + replay.heap_bytes(ints(rows[name]))[points])
        for name in sorted({*steady, *rows})
    ]
    if by == "kind":
        layers = [layer._replace(label=KINDS[layer.name]) for layer in layers]
        layers.sort(key=lambda layer: list(KINDS).index(layer.name))
    else:  # what stays longest lies lowest
        layers.sort(key=lambda layer: -layer.bytes.mean() / max(layer.bytes.max(), 1))
    ops = list(map(held.op_at, points.tolist()))
    return Schedule(by, points, ops, replay.live_bytes[points], layers, replay.points)


def _fullest(live: Ints) -> Ints:
    stride = -(-len(live) // _MOST_POINTS)
    stretches = np.pad(live, (0, -len(live) % stride), constant_values=-1).reshape(-1, stride)
    points: Ints = stretches.argmax(axis=1) + np.arange(0, len(live), stride)
    return points


def _kind_of(buffer: Buffer) -> str:
    return buffer.kind


def _module_layers(weights: Counter[str]) -> Callable[[Buffer], str]:
    """The heaviest modules of the first level that splits the whole into several large parts."""

    def cut(module: str, levels: int) -> str:
        return "/".join(module.split("/")[:levels])

    for levels in range(1, _MOST_LEVELS + 1):
        sums: Counter[str] = Counter()
        for module, weight in weights.items():
            sums[cut(module, levels)] += weight
        large = [weight for weight in sums.values() if weight >= _LARGE_SHARE * weights.total()]
        if len(large) >= _SEVERAL or 2 * max(sums.values(), default=0) <= weights.total():
            break
    kept = {module for module, _ in sums.most_common(_MOST_LAYERS)}
    layers = {m: cut(m, levels) if cut(m, levels) in kept else OTHER_MODULES for m in weights}
    return lambda buffer: layers[buffer.module]
