"""Planes made from a flat list of events, as JSON and the legacy `.trace` hold them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from operator import attrgetter
from typing import Any, TypeAlias

import msgspec
import numpy as np

from xtrace.base import limits
from xtrace.base.arrays import MISSING, Array, Flags, Floats, Ints, compact, group_rows, ints, join
from xtrace.inputs.readers.model import LABEL, NAME, Events, Line, Plane, Value, as_int

Id: TypeAlias = int | str

# The arguments that any backend asks for; decoding only these is several times faster.
# Numbers differ from event to event, texts tell kinds apart, and facts follow from the texts.
NUMBERS = (
    *("device_offset_ps", "device_duration_ps", "program_id", "run_id", "device_ordinal"),
    *("correlation_id", "step_num", "num_replicas", "num_partitions"),
)
_TEXTS = ("name", "long_name", "tf_op", "hlo_op", "hlo_module", "level 0")
_FACTS = ("hlo_category", "source", "source_stack", "flops", "model_flops", "bytes_accessed")
STATS = (*NUMBERS, *_TEXTS, *_FACTS)
FIELDS = {stat: stat.replace(" ", "_") for stat in STATS}
Arguments: Any = msgspec.defstruct(
    "Arguments",
    [(field, str | int | float | bool | None, None) for field in FIELDS.values()],
    rename={field: stat for stat, field in FIELDS.items()},
    frozen=True,
    gc=False,
)
_NO_ARGUMENTS = Arguments()
_TEXTS_OF = attrgetter(*(FIELDS[stat] for stat in _TEXTS))


class Event(msgspec.Struct, gc=False):
    ph: str = ""
    pid: int | str = 0
    tid: int | str = 0
    name: str = ""
    ts: float = 0.0
    dur: float = 0.0
    args: Arguments | None = None


class EventList:
    """Takes events a batch at a time and keeps only columns, so that few are objects at once."""

    def __init__(self, ps_per_unit: float) -> None:
        self.size = 0
        self._ps_per_unit = ps_per_unit
        self._origin: float | None = None
        self._lines: dict[tuple[Id, Id], int] = defaultdict(count().__next__)
        self._kinds: dict[object, int] = defaultdict(count().__next__)
        self._examples: list[Event] = []  # an event of each kind
        self._parts: dict[int, list[Events]] = defaultdict(list)

    def add(self, batch: list[Event]) -> None:
        if batch:
            self.add_columns(*self.columns(batch))

    def columns(self, batch: list[Event]) -> tuple[Events, Ints]:
        """The events, and the line of each. Their kinds and lines are known from then on."""
        for event in batch:
            if event.args is None:
                event.args = _NO_ARGUMENTS
        if self._origin is None:  # times that count from 1970 do not fit in picoseconds
            is_far = batch[0].ts * self._ps_per_unit >= limits.MAX_TIME_PS
            self._origin = batch[0].ts if is_far else 0.0
        arguments = list(map(attrgetter("args"), batch))
        identities = zip(map(attrgetter("name"), batch), map(_TEXTS_OF, arguments), strict=True)
        kind = ints(map(self._kinds.__getitem__, identities))
        kinds, first = np.unique(kind, return_index=True)
        self._examples += [batch[row] for row in first[kinds >= len(self._examples)].tolist()]
        ts, dur = (np.fromiter(map(attrgetter(f), batch), np.float64) for f in ("ts", "dur"))
        events = Events(kind.astype(np.int32), *self.picoseconds(ts, dur))
        for stat in NUMBERS:
            values = list(map(attrgetter(stat), arguments))
            if values.count(None) < len(values):
                events.stats[stat] = _integers(values)
        return events, ints(map(self._lines.__getitem__, map(attrgetter("pid", "tid"), batch)))

    def add_columns(self, events: Events, line: Ints) -> None:
        self.size += len(events)
        for rows in group_rows(line):
            self._parts[int(line[rows[0]])].append(events.take(rows))

    def picoseconds(self, ts: Floats, dur: Floats) -> tuple[Ints, Ints]:
        """Round to whole picoseconds at once: nesting cannot be tested on floats."""
        with np.errstate(over="ignore"):
            times = np.rint(np.array([ts - (self._origin or 0.0), dur]) * self._ps_per_unit)
        start, duration = np.where(np.abs(times) < 2.0**62, times, MISSING).astype(np.int64)
        return start, duration

    def planes(
        self, plane_names: dict[Id, str], line_names: dict[tuple[Id, Id], str]
    ) -> list[ListedPlane]:
        found: dict[Id, list[tuple[Line, Events]]] = {pid: [] for pid in plane_names}
        for (pid, tid), row in self._lines.items():
            lines = found.setdefault(pid, [])
            line_id = tid if isinstance(tid, int) else len(lines)
            line = Line(len(lines), line_id, line_names.get((pid, tid), ""), has_events=True)
            lines.append((line, Events.join(self._parts.pop(row))))
        return [
            ListedPlane(plane_names[pid], lines, self._examples)
            for pid, lines in found.items()
            if pid in plane_names
        ]


def _integers(values: list[Any]) -> Ints:
    try:
        if None not in values:
            return ints(map(int, values))
        return ints(MISSING if value is None else int(value) for value in values)
    except (ValueError, OverflowError):
        return ints(MISSING if (number := as_int(value)) is None else number for value in values)


class ListedPlane(Plane):
    def __init__(self, name: str, lines: list[tuple[Line, Events]], examples: list[Event]) -> None:
        super().__init__(name, {}, [line for line, _ in lines])
        self.stored = [events for _, events in lines]  # by line, and none is empty
        kinds = np.unique(join([events.kind for events in self.stored], np.int32))
        for events in self.stored:
            events.kind = np.searchsorted(kinds, events.kind).astype(np.int32)
        self._examples = [examples[kind] for kind in kinds.tolist()]

    @property
    def kind_count(self) -> int:
        return len(self._examples)

    def kind_values(self, fields: Sequence[str], kinds: Array) -> list[list[Value]]:
        examples = [self._examples[kind] for kind in kinds.tolist()]
        return [[_value(event, field) for event in examples] for field in fields]

    def events(
        self,
        line: Line,
        numbers: Sequence[str] = (),
        texts: Sequence[str] = (),
        keep: Flags | None = None,
    ) -> Events:
        stored = self.stored[line.index]
        stats = {stat: stored.stats[stat] for stat in numbers if stat in stored.stats}
        rows = np.arange(len(stored)) if keep is None else keep[stored.kind]
        events = Events(stored.kind, stored.start, stored.duration, stats).take(rows)
        if of_kinds := [stat for stat in (*numbers, *texts) if stat in (*_TEXTS, *_FACTS)]:
            position = events.kind.copy()
            columns = self.kind_values(of_kinds, compact(position, self.kind_count))
            for stat, values in zip(of_kinds, columns, strict=True):
                if values.count(None) < len(values):
                    events.stats[stat] = self._encode(values, stat in texts)[position]
        return self._possible(events)


def _value(event: Any, field: str) -> Value:
    value: Value = getattr(event.args, FIELDS[field]) if field in FIELDS else None
    if field in (NAME, LABEL):
        value = (field == NAME and event.args.long_name) or event.name
    return value
