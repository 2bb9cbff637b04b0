"""Writes protobuf fields: one at a time, or whole columns of events at once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xtrace.arrays import MISSING, Array, Ints
from xtrace.readers.messages import message_class, text
from xtrace.readers.model import Value

Part: TypeAlias = bytes | memoryview  # a view is of the input, which is copied only when written
SIGNED, REFERENCE = 4, 7  # fields of XStat
_CHUNK_EVENTS = 1 << 16


def varint(value: int) -> bytes:
    value %= 2**64
    groups = [value >> shift & 127 for shift in range(0, value.bit_length() or 1, 7)]
    return bytes([*(group | 128 for group in groups[:-1]), groups[-1]])


def number(field: int, value: int) -> bytes:
    return varint(field << 3) + varint(value)


def nested(field: int, parts: Sequence[Part]) -> list[Part]:
    return [varint(field << 3 | 2) + varint(sum(map(len, parts))), *parts]


def utf8(string: str) -> bytes:
    return string.encode(errors="replace")


class StatColumn(NamedTuple):
    stat_id: int
    field: int
    values: Ints  # MISSING for the events without


def line(
    line_id: int, name: str, kind: Array, start: Ints, duration: Ints, *stats: StatColumn
) -> list[Part]:
    """A line as a field of its plane. `kind` holds ids of event metadata."""
    timestamp_ns = min(int(start.min(initial=0)), 0) // 1000  # XProf reads offsets as unsigned
    head = message_class("XLine")(id=line_id, name=utf8(name), timestamp_ns=timestamp_ns)
    events = _events(kind, start - 1000 * timestamp_ns, duration, stats)
    return nested(3, [head.SerializeToString(), *events])


# A row of cells per event. A cell is a byte, or -1 where a shorter value leaves it unused.


def _events(
    kind: Array, offset: Ints, length: Ints, stats: Sequence[StatColumn]
) -> Iterator[bytes]:
    for at in range(0, len(kind), _CHUNK_EVENTS):
        rows = slice(at, at + _CHUNK_EVENTS)
        fields = [_numbers(1, kind[rows]), _numbers(2, offset[rows]), _numbers(3, length[rows])]
        for stat in stats:
            is_absent = stat.values[rows] == MISSING
            values = np.where(is_absent, 0, stat.values[rows])
            ids = _numbers(1, np.full(len(values), stat.stat_id))
            fields.append(_nested(4, [ids, _numbers(stat.field, values)]))
            fields[-1][is_absent] = -1
        cells = _nested(4, fields)
        yield cells[cells >= 0].astype(np.uint8).tobytes()


def _tagged(tag: int, values: Array) -> Array:
    rest = values.astype(np.uint64)
    cells = np.full((len(rest), 1 + len(varint(int(rest.max())))), tag, np.int16)
    for column in range(1, cells.shape[1]):
        byte = (rest & np.uint64(127)).astype(np.int16) | (rest > 127).astype(np.int16) << 7
        cells[:, column] = byte if column == 1 else np.where(rest > 0, byte, -1)
        rest >>= np.uint64(7)
    return cells


def _numbers(field: int, values: Array) -> Array:
    return _tagged(field << 3, values)


def _nested(field: int, parts: list[Array]) -> Array:
    content = np.hstack(parts)
    return np.hstack([_tagged(field << 3 | 2, (content >= 0).sum(axis=1)), content])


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
        """Those of the plane's head or of one of its kinds."""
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
        return nested(1, [opening.SerializeToString(), *lines, tables.SerializeToString()])


def _free(taken: Mapping[int, str] | set[int]) -> int:
    key = len(taken) + 1
    while key in taken:
        key += 1
    return key
