"""Any other `/device:` plane, read without knowing the device."""

from __future__ import annotations

from xtrace.base import intervals
from xtrace.base.notes import Note
from xtrace.inputs.readers.model import Events, Plane
from xtrace.store.backends import kernels, lines
from xtrace.store.backends.model import Device, Timeline
from xtrace.store.backends.ops import OpCatalog

_SELF_TIME = "<self>"


def claims(plane: Plane) -> bool:
    return plane.name.startswith("/device:") and not plane.name.startswith(
        ("/device:CUSTOM:", "/device:TPU:", "/device:TPU_NON_CORE")
    )


def read(plane: Plane, catalog: OpCatalog) -> list[Timeline]:
    model = lines.first_text(plane, "device_type_string")
    timeline = Timeline(Device("unknown", plane.name, lines.ordinal_in(plane.name), model=model))
    parts = []
    for line in lines.named(plane, "XLA Ops") or kernels.work_lines(plane):
        part = lines.in_time_order(plane, [line], kernels.NUMBERS, kernels.TEXTS)
        part.stats[_SELF_TIME] = intervals.self_times(part.start, part.duration)
        parts.append(part)
    events = Events.join(parts)
    events = events.take(intervals.time_order(events.start, events.duration))
    kernels.fill(timeline, plane, events, catalog)
    if len(events):
        timeline.self_time = events.stat(_SELF_TIME)
        timeline.step_marks = lines.step_marks(plane, lines.named(plane, "Steps"))
        timeline.notes.append(
            Note(
                "unknown-device",
                f"{plane.name.rpartition(':')[0]} is an unknown kind of device. Every event on its "
                "lines is counted as an op, so time that two lines share counts twice.",
            )
        )
    return [timeline]
