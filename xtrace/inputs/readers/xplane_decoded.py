"""An XPlane read by protobuf alone: the fallback without a compiler, and the scanner's reference."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from xtrace.base.arrays import MISSING, Array, Flags, Ints, ints
from xtrace.inputs.readers.messages import decode, message_class, text
from xtrace.inputs.readers.model import Line
from xtrace.inputs.readers.xplane_base import RawEvents, RawStats, XPlane, check_line_count
from xtrace.inputs.sources.content import Content

_TYPES = {field.name: field.number for field in message_class("XStat").DESCRIPTOR.oneofs[0].fields}


class DecodedPlane(XPlane):
    def __init__(self, content: Content, begin: int, end: int) -> None:
        self._content = content
        self._extent = (begin, end)
        self._decoded: Any = None
        self._texts = [b""]
        self._handles = {b"": 0}
        plane = self._message()
        check_line_count(len(plane.lines))
        lines = [
            Line(index, line.id, text(line.name or line.display_name), len(line.events) > 0)
            for index, line in enumerate(plane.lines)
        ]
        super().__init__(plane, lines, [line.timestamp_ns for line in plane.lines])
        positions = {entry.key: position for position, entry in enumerate(plane.event_metadata)}
        self._rows = {key: row for row, key in enumerate(sorted(positions))}
        self._keys = ints(self._rows)
        self._positions = [positions[key] for key in self._rows]
        self.release()

    def release(self) -> None:
        self._decoded = None
        self._content.release(*self._extent)

    def _message(self) -> Any:
        decoded = self._decoded
        if decoded is None:
            begin, end = self._extent
            decoded = self._decoded = decode("XPlane", bytes(self._content.data[begin:end]))
        return decoded

    def _raw_kinds(self, kinds: Array, stats: Sequence[str]) -> tuple[Ints, Ints, RawStats]:
        entries, blank = self._message().event_metadata, message_class("XEventMetadata")()
        found = [
            entries[self._positions[kind]].value if kind < len(self._rows) else blank
            for kind in kinds.tolist()
        ]
        names = ints(self._handle(metadata.name) for metadata in found)
        display_names = ints(self._handle(metadata.display_name) for metadata in found)
        return names, display_names, self._raw_stats(found, stats)

    def _raw_events(self, line: Line, stats: Sequence[str], keep: Flags) -> RawEvents:
        events = self._message().lines[line.index].events
        kind = ints(self._rows.get(event.metadata_id, len(self._rows)) for event in events)
        kept = [events[row] for row in np.flatnonzero(keep[kind]).tolist()]
        return RawEvents(
            kind[keep[kind]].astype(np.int32),
            ints(map(_offset, kept)),
            ints(event.duration_ps for event in kept),
            self._raw_stats(kept, stats),
        )

    def _raw_stats(self, owners: Sequence[Any], stats: Sequence[str]) -> RawStats:
        shape = (len(stats), len(owners))
        raw = RawStats(np.zeros(shape, np.int64), np.zeros(shape, np.uint8))
        slots = self._slots(stats)
        for row, owner in enumerate(owners if slots else ()):
            for stat in owner.stats:
                slot = slots.get(stat.metadata_id)
                if slot is not None and (holder := stat.WhichOneof("value")):
                    raw.types[slot, row] = _TYPES[holder]
                    raw.values[slot, row] = self._raw_value(getattr(stat, holder))
        return raw

    def _raw_value(self, value: int | float | bytes) -> int:
        if isinstance(value, bytes):
            return self._handle(value)
        if isinstance(value, float):
            return int(struct.unpack("<q", struct.pack("<d", value))[0])
        return value - 2**64 if value >= 2**63 else value

    def _handle(self, data: bytes) -> int:
        with self._lock:
            handle = self._handles.setdefault(data, len(self._texts))
            if handle == len(self._texts):
                self._texts.append(data)
            return handle

    def _bytes(self, handle: int) -> bytes:
        return self._texts[handle]


def _offset(event: Any) -> int:
    if event.HasField("num_occurrences"):
        return int(MISSING + min(event.num_occurrences % 2**64, 2**31 - 1))
    return int(event.offset_ps)
