"""Sums what a core recorded inside its kernels, by op."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from xtrace.base.arrays import Array, Floats, distinct, weigh
from xtrace.base.intervals import Spans
from xtrace.store.backends.model import StagePath, Timeline


@dataclass
class KernelSums:
    """Over the executions of one kernel."""

    # Of the executions that have stages.
    executions: int = 0
    time: float = 0
    stages: dict[StagePath, Floats] = field(default_factory=dict)  # count, time and self time
    # For each unit: the time in which it was used, the time sampled, and its highest sample.
    units: dict[str, tuple[float, float, float]] = field(default_factory=dict)

    def add(self, other: KernelSums) -> None:
        self.executions += other.executions
        self.time += other.time
        for path, sums in other.stages.items():
            self.stages[path] = self.stages.get(path, 0) + sums
        for name, (used, time, highest) in other.units.items():
            before = self.units.get(name, (0, 0, 0))
            self.units[name] = (before[0] + used, before[1] + time, max(before[2], highest))


def sum_stages(timeline: Timeline, events: Spans | None = None) -> dict[int, KernelSums]:
    """By the core's own ops. `events` are the ranges of rows that count, if not all do."""
    found = timeline.stages
    if found is None:
        return {}
    counts = np.ones(len(found.executions), bool)
    if events is not None:
        counts = Spans(events.start, events.end - 1).holding(found.executions) >= 0
    ops, op = np.unique(timeline.op[found.executions], return_inverse=True)
    length = timeline.duration[found.executions] * counts
    has_stages = counts & (np.bincount(found.execution, minlength=len(counts)) > 0)

    def by_op(values: Array) -> list[float]:
        sums: list[float] = weigh(op, values, len(ops)).tolist()
        return sums

    sums = list(map(KernelSums, map(int, by_op(has_stages)), by_op(length * has_stages)))
    rows = np.flatnonzero(counts[found.execution])
    owner, path = op[found.execution[rows]], found.path[rows]
    pair, first = distinct(owner, path)
    measures = (np.ones(len(rows)), found.time[rows], found.self_time[rows])
    totals = np.stack([weigh(pair, measure, len(first)) for measure in measures], axis=1)
    for row, total in zip(first.tolist(), totals, strict=True):
        sums[owner[row]].stages[found.paths[path[row]]] = total
    for name, unit in found.units.items():
        highest = np.zeros(len(ops))
        np.maximum.at(highest, op, unit.highest * counts)
        columns = zip(by_op(unit.mean * length), by_op(length), highest.tolist(), strict=True)
        for own, (used, time, most) in zip(sums, columns, strict=True):
            if time:
                own.units[name] = used, time, most
    return {
        row: own for row, own in zip(ops.tolist(), sums, strict=True) if own.stages or own.units
    }
