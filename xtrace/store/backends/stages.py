"""What a TPU records inside its kernels: their stages, and the utilization of the core's units."""

from __future__ import annotations

import math

import numpy as np

from xtrace.base import intervals, limits
from xtrace.base.arrays import MISSING, Codes, Floats, Ints, distinct, flags, group_rows, sum_by
from xtrace.base.intervals import Spans
from xtrace.inputs.readers.model import Events, Plane
from xtrace.store.backends import lines
from xtrace.store.backends.model import StagePath, Stages, Unit

_UTILIZATION = "% util"
# The runtime's own marks share the line with the kernels' stages.
_NO_STAGES = ("barrier-cores", "dependency-wait", "Trace Buffers Dropped")
_MOST_UNITS = 32


def read(plane: Plane, marks: Events, executions: Ints, spans: Spans) -> Stages:
    """`marks` are the events of the line `XLA TraceMe`, and `spans` the times of `executions`."""
    kinds, kind = np.unique(marks.kind, return_inverse=True)
    names = [name[: limits.MAX_NAME_LENGTH] for name in plane.labels(kinds)]
    execution = spans.holding(marks.start + marks.duration // 2)
    is_stage = flags(not name.startswith(_NO_STAGES) for name in names)[kind] & (execution >= 0)
    # A mark that is longer than a kernel lies around it.
    is_stage &= marks.duration <= (spans.end - spans.start)[execution]
    start, time = marks.start[is_stage], marks.duration[is_stage]
    parent = intervals.Nesting(start, start + time).parent
    paths, path = _paths(names, kind[is_stage], parent)
    inner = sum_by(parent[parent >= 0], time[parent >= 0], len(time))
    has_samples = len(time) or lines.named(plane, "Tensor Core")  # the counters are slow to read
    units = _units(plane, spans) if has_samples else {}
    self_time = np.maximum(time - inner, 0)
    return Stages(executions, paths, execution[is_stage], path, time, self_time, units)


def _paths(names: list[str], name: Ints, parent: Ints) -> tuple[list[StagePath], Codes]:
    known: dict[StagePath, int] = {(): 0}
    path = np.zeros(len(name) + 1, np.int32)  # the last entry stands for no parent
    pending = np.arange(len(name))
    while len(pending):  # a level of nesting at a time
        is_next = (parent[pending] < 0) | (path[parent[pending]] > 0)
        rows, pending, above = pending[is_next], pending[~is_next], list(known)
        pair, first = distinct(path[parent[rows]], name[rows])
        found = ((*above[path[parent[row]]], names[name[row]]) for row in rows[first].tolist())
        path[rows] = np.array([known.setdefault(own, len(known)) for own in found])[pair]
    return list(known), path[:-1]


def _units(plane: Plane, spans: Spans) -> dict[str, Unit]:
    counters = [line for line in plane.lines if line.name.strip("_").startswith("counters")]
    samples = lines.in_time_order(plane, counters, texts=[_UTILIZATION])
    samples = samples.take(samples.stat(_UTILIZATION) != MISSING)
    texts, text = np.unique(samples.stat(_UTILIZATION), return_inverse=True)
    value = np.array([_share(plane.string(row)) for row in texts.tolist()])[text]
    groups = list(group_rows(samples.kind))[:_MOST_UNITS] if len(samples) else []
    return {
        plane.labels(samples.kind[rows[:1]])[0]: _unit(samples.start[rows], value[rows], spans)
        for rows in groups
    }


def _share(percent: str) -> float:
    try:
        share = float(percent) / 100
    except ValueError:
        return 0
    return min(max(share, 0), 1) if math.isfinite(share) else 0


def _unit(start: Ints, value: Floats, spans: Spans) -> Unit:
    """A sample holds until the unit's next one."""
    start = np.append(min(start[0], spans.start[0]), start)
    value = np.append([0], value)
    until_sample = np.append([0], np.cumsum(np.diff(start) * value[:-1]))

    def until(time: Ints) -> Floats:
        last = np.searchsorted(start, time, "right") - 1
        return np.asarray(until_sample[last] + (time - start[last]) * value[last])

    mean = (until(spans.end) - until(spans.start)) / np.maximum(spans.end - spans.start, 1)
    highest, execution = mean.copy(), spans.holding(start)
    np.maximum.at(highest, execution[execution >= 0], value[execution >= 0])
    return Unit(mean, highest)
