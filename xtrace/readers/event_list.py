"""Planes made from a flat list of events, as JSON and the legacy `.trace` hold them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from xtrace import limits
from xtrace.arrays import MISSING, Array, Flags, Ints, ints
from xtrace.readers.model import LABEL, NAME, Events, Line, Plane, Value

# The arguments that any backend asks for. Decoding only these is several times faster.
STATS = (
    *("name", "long_name", "tf_op", "hlo_op", "hlo_module", "hlo_category", "program_id"),
    *("source", "flops", "model_flops", "bytes_accessed", "device_offset_ps", "device_duration_ps"),
    *("run_id", "device_ordinal", "correlation_id", "step_num", "num_replicas", "num_partitions"),
    *("level 0", "annotation", "memcpy_details", "cuda_graph_id"),
)
FIELDS = {stat: stat.replace(" ", "_") for stat in STATS}
Arguments: Any = msgspec.defstruct(
    "Arguments",
    [(field, str | int | float | bool | None, None) for field in FIELDS.values()],
    rename={field: stat for stat, field in FIELDS.items()},
    frozen=True,
    gc=False,
)
_NO_ARGUMENTS = Arguments()
_IDENTITY = attrgetter("name", "args.long_name", "args.tf_op")


class Event(msgspec.Struct, gc=False):
    ph: str = ""
    pid: int | str = 0
    tid: int | str = 0
    name: str = ""
    ts: float = 0.0
    dur: float = 0.0
    args: Arguments | None = None


class Document(msgspec.Struct, gc=False):
    traceEvents: list[Event]


def planes_of(
    events: Iterable[Event],
    plane_names: dict[int | str, str],
    line_names: dict[tuple[int | str, int | str], str],
    ps_per_unit: float,
) -> list[Plane]:
    lines: dict[tuple[int | str, int | str], list[Event]] = defaultdict(list)
    for event in events:
        if event.args is None:
            event.args = _NO_ARGUMENTS
        lines[event.pid, event.tid].append(event)
    earliest = min((line[0].ts for line in lines.values()), default=0.0)
    origin = earliest if earliest * ps_per_unit >= limits.MAX_TIME_PS else 0.0
    by_plane: dict[int | str, list[tuple[int | str, str, list[Event]]]] = {
        pid: [] for pid in plane_names
    }
    for (pid, tid), line in lines.items():
        by_plane.setdefault(pid, []).append((tid, line_names.get((pid, tid), ""), line))
    return [
        _ListedPlane(plane_names.get(pid, ""), found, origin, ps_per_unit)
        for pid, found in by_plane.items()
    ]


class _ListedPlane(Plane):
    def __init__(
        self,
        name: str,
        lines: list[tuple[int | str, str, list[Event]]],
        origin: float,
        ps_per_unit: float,
    ) -> None:
        heads = [
            Line(index, tid if isinstance(tid, int) else index, line_name, has_events=True)
            for index, (tid, line_name, _) in enumerate(lines)
        ]
        super().__init__(name, {}, heads)
        self._events = [events for _, _, events in lines]
        self._origin = origin
        self._ps_per_unit = ps_per_unit
        rows: dict[tuple[Value, ...], int] = defaultdict(count().__next__)
        self._kinds = [ints(map(rows.__getitem__, map(_IDENTITY, line))) for line in self._events]
        self._examples = [Event()] * len(rows)  # an event of each kind
        for line, kinds in zip(self._events, self._kinds, strict=True):
            for kind, row in zip(*np.unique(kinds, return_index=True), strict=True):
                self._examples[kind] = line[row]

    @property
    def kind_count(self) -> int:
        return len(self._examples)

    def kind_values(self, fields: Sequence[str], kinds: Array) -> list[list[Value]]:
        examples = [self._examples[kind] for kind in kinds.tolist()]
        columns: list[list[Value]] = []
        for field in fields:
            if field == LABEL:
                columns.append([event.name for event in examples])
            elif field == NAME:
                long_names = zip(_stat(examples, "long_name"), examples, strict=True)
                columns.append([name or event.name for name, event in long_names])
            else:
                columns.append(_stat(examples, field))
        return columns

    def events(
        self,
        line: Line,
        numbers: Sequence[str] = (),
        texts: Sequence[str] = (),
        keep: Flags | None = None,
    ) -> Events:
        listed, kind = self._events[line.index], self._kinds[line.index]
        if keep is not None:
            listed = [listed[row] for row in np.flatnonzero(keep[kind]).tolist()]
            kind = kind[keep[kind]]
        start, duration = self._ps(listed, "ts", self._origin), self._ps(listed, "dur", 0.0)
        events = Events(kind.astype(np.int32), start, duration)
        for stat in (*numbers, *texts):
            if stat in FIELDS and (column := self._column(listed, stat, stat in texts)) is not None:
                events.stats[stat] = column
        return self._possible(events)

    def _column(self, listed: list[Event], stat: str, is_text: bool) -> Ints | None:
        values = _stat(listed, stat)
        if values.count(None) == len(values):
            return None
        if not is_text:
            try:
                return ints(map(int, values))  # type: ignore[arg-type]
            except (TypeError, ValueError, OverflowError):
                pass
        known = list(dict.fromkeys(values))
        codes = dict(zip(known, self._encode(known, is_text).tolist(), strict=True))
        return ints(map(codes.__getitem__, values))

    def _ps(self, listed: list[Event], field: str, origin: float) -> Ints:
        """Round to whole picoseconds at once: nesting cannot be tested on floats."""
        times = np.fromiter(map(attrgetter(field), listed), np.float64, len(listed))
        with np.errstate(over="ignore"):
            times = np.rint((times - origin) * self._ps_per_unit)
        return np.where(np.abs(times) < 2.0**62, times, MISSING).astype(np.int64)


def _stat(events: list[Event], stat: str) -> list[Value]:
    if stat not in FIELDS:
        return [None] * len(events)
    return list(map(attrgetter(f"args.{FIELDS[stat]}"), events))
