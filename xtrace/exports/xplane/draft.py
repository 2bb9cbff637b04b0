"""A plane of an XSpace while it is being written."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from xtrace.base.arrays import MISSING, Array, Ints
from xtrace.exports.protobuf_fields import (
    UNUSED,
    Cells,
    Part,
    bytes_of,
    nested,
    nested_column,
    number_column,
    utf8,
)
from xtrace.inputs.readers.messages import message_class, text
from xtrace.inputs.readers.model import Value

SIGNED, REFERENCE = 4, 7  # fields of XStat
PLANE, WARNING, HOSTNAME = 1, 3, 4  # of XSpace
LINE = 3  # of XPlane
EVENT = 4  # of XLine
_KIND, _OFFSET, _DURATION, _STAT = 1, 2, 3, 4  # of XEvent
_STAT_ID = 1  # of XStat
_CHUNK_EVENTS = 1 << 16


class StatColumn(NamedTuple):
    stat_id: int
    field: int
    values: Ints  # MISSING for the events without


def encoded_line(
    line_id: int, name: str, kind: Array, start: Ints, duration: Ints, *stats: StatColumn
) -> list[Part]:
    """A line as a field of its plane. `kind` holds ids of event metadata."""
    timestamp_ns = min(int(start.min(initial=0)), 0) // 1000  # XProf reads offsets as unsigned
    head = message_class("XLine")(id=line_id, name=utf8(name), timestamp_ns=timestamp_ns)
    events = _events(kind, start - 1000 * timestamp_ns, duration, stats)
    return nested(LINE, [head.SerializeToString(), *events])


def _events(
    kind: Array, offset: Ints, duration: Ints, stats: Sequence[StatColumn]
) -> Iterator[bytes]:
    for at in range(0, len(kind), _CHUNK_EVENTS):
        rows = slice(at, at + _CHUNK_EVENTS)
        fields = [
            number_column(_KIND, kind[rows]),
            number_column(_OFFSET, offset[rows]),
            number_column(_DURATION, duration[rows]),
            *(_stat_cells(stat, rows) for stat in stats),
        ]
        yield bytes_of(nested_column(EVENT, fields))


def _stat_cells(stat: StatColumn, rows: slice) -> Cells:
    is_absent = stat.values[rows] == MISSING
    values = np.where(is_absent, 0, stat.values[rows])
    ids = number_column(_STAT_ID, np.full(len(values), stat.stat_id))
    cells = nested_column(_STAT, [ids, number_column(stat.field, values)])
    cells[is_absent] = UNUSED
    return cells


class PlaneDraft:
    """A plane being written: its tables as a message, and its lines as bytes.

    The parts of a line are the field's tag and length, the line's head, and then its events.
    """

    def __init__(self, head: Any, lines: list[list[Part]] | None = None) -> None:
        self.head = head
        self.lines = lines or []
        self.stat_names: dict[int, str] = {
            entry.key: text(entry.value.name) for entry in head.stat_metadata
        }
        self._stat_ids = {name: key for key, name in self.stat_names.items()}
        self._kind_ids = {entry.key for entry in head.event_metadata}

    @classmethod
    def named(cls, name: str, plane_id: int = 0) -> PlaneDraft:
        return cls(message_class("XPlane")(id=plane_id, name=utf8(name)))

    @property
    def name(self) -> str:
        return text(self.head.name)

    @property
    def is_empty(self) -> bool:
        return not any(len(events) for line in self.lines for events in line[2:])

    def stat_id(self, name: str) -> int:
        if name not in self._stat_ids:
            key = self._stat_ids[name] = _free(self.stat_names)
            self.stat_names[key] = name
            self.head.stat_metadata.add(key=key, value={"id": key, "name": utf8(name)})
        return self._stat_ids[name]

    def add_kind(self, name: str, display_name: str = "", key: int | None = None) -> Any:
        """New event metadata, under `key` if that is free."""
        if key is None or key in self._kind_ids:
            key = _free(self._kind_ids)
        self._kind_ids.add(key)
        kind = self.head.event_metadata.add(key=key, value={"id": key, "name": utf8(name)}).value
        if display_name and display_name != name:
            kind.display_name = utf8(display_name)
        return kind

    def stats(self, owner: Any) -> dict[str, Value]:
        """The stats of the plane's head or of one of its kinds."""
        found: dict[str, Value] = {}
        for stat in owner.stats:
            holder = stat.WhichOneof("value")
            if holder and stat.metadata_id in self.stat_names:
                value = getattr(stat, holder)
                if holder == "ref_value":
                    value = self.stat_names.get(value)
                elif holder == "str_value":
                    value = text(value)
                found[self.stat_names[stat.metadata_id]] = value
        return found

    def set_stats(self, owner: Any, values: Mapping[str, Value]) -> None:
        for name, value in values.items():
            if value is None:
                continue
            key = self.stat_id(name)
            present = [stat for stat in owner.stats if stat.metadata_id == key]
            for stat in present or [owner.stats.add(metadata_id=key)]:
                if isinstance(value, str):
                    stat.str_value = utf8(value)
                elif isinstance(value, bytes):
                    stat.bytes_value = value
                elif isinstance(value, float):
                    stat.double_value = value
                else:
                    stat.uint64_value = value % 2**64

    def parts(self) -> list[Part]:
        """As a field of an XSpace. Readers expect the name before the lines."""
        opening = message_class("XPlane")(id=self.head.id or None, name=self.head.name)
        tables = message_class("XPlane")()
        tables.CopyFrom(self.head)
        tables.ClearField("id")
        tables.ClearField("name")
        lines = [part for line in self.lines for part in line]
        return nested(PLANE, [opening.SerializeToString(), *lines, tables.SerializeToString()])


def _free(taken: Mapping[int, str] | set[int]) -> int:
    key = len(taken) + 1
    while key in taken:
        key += 1
    return key
