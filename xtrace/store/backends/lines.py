"""Ways of reading a device plane's lines that several backends share."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import numpy as np

from xtrace.base import intervals
from xtrace.base.arrays import MISSING, ints
from xtrace.base.intervals import Spans
from xtrace.inputs.readers.model import Events, Line, Plane, as_int, as_text
from xtrace.store.backends.model import StepMarks

_STEP_NUMBER = re.compile(r"(?:^| )(\d{1,18})$")


def in_time_order(
    plane: Plane, lines: Iterable[Line], numbers: Sequence[str] = (), texts: Sequence[str] = ()
) -> Events:
    events = Events.join([plane.events(line, numbers, texts) for line in lines if line.has_events])
    return events.take(intervals.time_order(events.start, events.duration))


def named(plane: Plane, *names: str) -> list[Line]:
    return [line for line in plane.lines if line.name in names and line.has_events]


def step_marks(plane: Plane, lines: Sequence[Line]) -> StepMarks | None:
    """The device's own step line, whose events carry their number as a stat or as their name."""
    events = in_time_order(plane, lines, ["step_num"])
    if not len(events):
        return None
    found = (_STEP_NUMBER.search(label) for label in plane.labels(events.kind))
    from_name = ints(int(number[1]) if number else MISSING for number in found)
    number = np.where(events.stat("step_num") == MISSING, from_name, events.stat("step_num"))
    return StepMarks(Spans(events.start, events.start + events.duration), number)


def ordinal_in(name: str) -> int:
    found = re.search(r":(\d{1,9})", name)
    return int(found[1]) if found else 0


def positive(value: object, scale: float) -> float | None:
    return value * scale if isinstance(value, int | float) and 0 < value < 1e18 else None


def first_text(plane: Plane, *stats: str) -> str:
    return next(filter(None, (as_text(plane.stats.get(stat)) for stat in stats)), "")


def is_set(plane: Plane, stat: str) -> bool:
    return bool(as_int(plane.stats.get(stat)))
