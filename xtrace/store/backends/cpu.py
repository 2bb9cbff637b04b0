"""The CPU client, whose ops are host events. A thread is not a device: `device_ordinal` is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from xtrace.base import intervals
from xtrace.base.arrays import MISSING, Flags, Ints, compact, distinct, flags, group_rows
from xtrace.base.intervals import Spans
from xtrace.base.notes import Note
from xtrace.hlo.matching import having
from xtrace.inputs.readers.model import Events, Line, Plane
from xtrace.store.backends.launches import find_launches
from xtrace.store.backends.model import Device, Timeline
from xtrace.store.backends.ops import OpCatalog, link_pairs

_NUMBERS = ("program_id", "run_id", "device_ordinal", "correlation_id")
_TEXTS = ("hlo_op", "hlo_module")
_IDENTITY = ("program_id", "hlo_module", "hlo_op")
_SELF_TIME = "<self>"
_END_MARKER = "end: "
_LATE_SHARE = 0.01


def holds_ops(plane: Plane, has_device_planes: bool) -> bool:
    """GPU runtimes put `hlo_op` on their launch events too, but write no end markers."""
    labels = plane.labels(np.arange(plane.kind_count))
    if any(label.startswith(_END_MARKER) for label in labels):
        return True
    return not has_device_planes and not any("GpuExecutable" in label for label in labels)


class _OpThread(NamedTuple):
    by_device: dict[int, Events]  # its ops, whose kinds are rows of `identities`
    identities: list[tuple[int, int, int]]  # each has the stats of _IDENTITY
    kinds: Ints  # of the plane, that its ops have
    late_markers: int  # ops that ended outside their event


def read(
    plane: Plane,
    catalog: OpCatalog,
    each: Callable[[Callable[[Line], _OpThread], list[Line]], Iterable[_OpThread]],
) -> tuple[list[Timeline], Flags]:
    """The timelines, and which kinds are ops. `each` maps over lines, in parallel if it likes."""
    labels = plane.labels(np.arange(plane.kind_count))
    is_marker = flags(label.startswith(_END_MARKER) for label in labels)
    keep = flags(not label.startswith(("$", "ThreadpoolListener::")) for label in labels)
    is_op, late_markers = np.zeros(plane.kind_count, bool), 0
    by_device: dict[int, list[Events]] = defaultdict(list)
    rows: dict[tuple[int, int, int], int] = {}
    for thread in each(lambda line: _thread(plane, line, keep, is_marker), plane.lines):
        is_op[thread.kinds] = True
        late_markers += thread.late_markers
        shared = np.array([rows.setdefault(own, len(rows)) for own in thread.identities], np.int32)
        for ordinal, events in thread.by_device.items():
            events.kind = shared[events.kind]
            by_device[ordinal].append(events)
    identities = [
        (None if key == MISSING else key, plane.string(program), plane.string(op))
        for key, program, op in rows
    ]
    ran: dict[tuple[int | None, str], set[str]] = defaultdict(set)
    for program_id, program, op in identities:
        ran[program_id, program].add(op)
    catalog.match({program: having(ops) for program, ops in ran.items()})
    timelines = [
        _timeline(plane, ordinal, Events.join(by_device.pop(ordinal)), identities, catalog)
        for ordinal in sorted(by_device)
    ]
    if late_markers > _LATE_SHARE * sum(len(timeline.start) for timeline in timelines) > 0:
        timelines[0].notes.append(
            Note(
                "async-cpu-ops",
                "Some CPU ops went on in other threads after their event ended, so their times are "
                "too low. Times are exact for one device on one core (`taskset -c 0`).",
                "some CPU ops ran for longer than their events show",
            )
        )
    return timelines, is_op


def _thread(plane: Plane, line: Line, keep: Flags, is_marker: Flags) -> _OpThread:
    """All threads' ops are held together, so only what a timeline needs is kept of them."""
    events = plane.events(line, _NUMBERS, _TEXTS, keep)
    marks = is_marker[events.kind]
    markers = events.start[marks]
    is_op = (events.stat("hlo_op") != MISSING) & (events.stat("correlation_id") == MISSING)
    rows = np.flatnonzero(is_op & ~marks)
    start, duration = events.start[rows], events.duration[rows]
    if (order := intervals.time_order(start, duration)) is not None:
        rows, start, duration = rows[order], start[order], duration[order]
    identity, first = distinct(*(events.stat(stat)[rows] for stat in _IDENTITY))
    identities = list(zip(*(events.stat(s)[rows[first]].tolist() for s in _IDENTITY), strict=True))
    stats = {
        "run_id": events.stat("run_id")[rows],
        _SELF_TIME: intervals.self_times(start, duration),
    }
    ops, ordinal = Events(identity, start, duration, stats), events.stat("device_ordinal")[rows]
    groups = group_rows(ordinal)
    by_device = {int(ordinal[own[0]]): ops.take(own if len(groups) > 1 else None) for own in groups}
    spans = Spans(start, np.maximum.accumulate(start + duration))
    kinds = compact(events.kind[rows], plane.kind_count)
    return _OpThread(by_device, identities, kinds, int((spans.holding(markers) < 0).sum()))


def _timeline(
    plane: Plane,
    ordinal: int,
    events: Events,
    identities: list[tuple[int | None, str, str]],
    catalog: OpCatalog,
) -> Timeline:
    events = events.take(intervals.time_order(events.start, events.duration))
    if ordinal == MISSING:
        timeline = Timeline(Device("cpu", plane.name, model="CPU"))
    else:
        timeline = Timeline(
            Device("cpu", f"{plane.name} device {ordinal}", ordinal, ordinal, "CPU")
        )
    timeline.op, first = distinct(events.kind)
    ops = [catalog.from_hlo(*identities[kind]) for kind in events.kind[first].tolist()]
    timeline.ops = link_pairs(ops)
    timeline.start, timeline.self_time = events.start, events.stat(_SELF_TIME)
    timeline.span = timeline.duration = events.duration
    copies = {key: len(ids) for key, ids in catalog.assigned_devices.items() if ordinal == MISSING}
    timeline.launches = find_launches(
        timeline, timeline.op, events.stat("run_id"), "run_id", copies
    )
    return timeline
