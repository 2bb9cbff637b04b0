"""An XPlane read in place by the compiled scanner."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from xtrace.base import limits
from xtrace.base.arrays import Array, Flags, Ints, join
from xtrace.base.native import _scan
from xtrace.inputs.readers import wire
from xtrace.inputs.readers.blocks import Blocks
from xtrace.inputs.readers.messages import BrokenBytes, decode, text
from xtrace.inputs.readers.model import Line
from xtrace.inputs.readers.xplane_base import (
    ABSENT,
    REFERENCE,
    RawEvents,
    RawStats,
    XPlane,
    check_line_count,
)
from xtrace.inputs.sources.content import Content

_LINE, _EVENT_METADATA = 3, 4  # fields of XPlane
_CHUNK_BYTES = 8 << 20  # scanned before its pages are released
_FIRST_CAPACITY = 1 << 14
_LONG_TEXT = 0xFFFFFF


class ScannedPlane(XPlane):
    def __init__(self, content: Content, begin: int, end: int, blocks: Blocks) -> None:
        self._content = content
        self._blocks = blocks
        self._data = content.data
        self._extent = (begin, end)
        fields = self._list_fields(begin, end)
        number = fields[:, 0]
        self._line_extents: list[list[int]] = fields[number == _LINE, 2:].tolist()
        check_line_count(len(self._line_extents))
        heads = [self._line_head(index) for index in range(len(self._line_extents))]
        rest = fields[(number != _LINE) & (number != _EVENT_METADATA)]
        head = b"".join(self._data[a:b] for a, b in rest[:, [1, 3]].tolist())
        super().__init__(decode("XPlane", head), [h[0] for h in heads], [h[1] for h in heads])
        self._index_kinds(np.ascontiguousarray(fields[number == _EVENT_METADATA, 2:]))
        self.release()

    def release(self) -> None:
        self._content.release(*self._extent)

    def rest(self) -> None:
        self.release()
        self._blocks.clear()

    def _list_fields(self, at: int, end: int) -> Ints:
        parts: list[Ints] = []
        while at < end:
            part = np.empty((_FIRST_CAPACITY, 4), np.int64)
            at, count = _scan.list_fields(self._data, at, end, part)
            if at < 0:
                raise BrokenBytes("its bytes are not protobuf")
            parts.append(part[:count])
            if len(parts) * _FIRST_CAPACITY > limits.MAX_FIELDS_PER_PLANE:
                raise BrokenBytes(f"it has more than {limits.MAX_FIELDS_PER_PLANE:,} entries")
        return join(parts).reshape(-1, 4)

    def _line_head(self, index: int) -> tuple[Line, int]:
        """A line and its timestamp. Writers put both before the events, so stop at those."""
        begin, end = self._line_extents[index]
        numbers: dict[int, int] = {}
        name, has_events = "", False
        for field in wire.fields(self._data, begin, end):
            if field.wire_type == wire.VARINT:
                numbers[field.number] = field.value
            elif field.number == 4:
                has_events = True
                name = name or self._late_name(begin, end)
                break
            elif field.number == 2 or (field.number == 11 and not name):
                name = text(bytes(self._data[field.begin : min(field.end, end)]))
        return Line(index, numbers.get(1, 0), name, has_events), numbers.get(3, 0)

    def _late_name(self, begin: int, end: int) -> str:
        fields = self._list_fields(begin, end)
        for number in (2, 11):
            for a, b in fields[fields[:, 0] == number, 2:][-1:].tolist():
                if b > a:
                    return text(bytes(self._data[a:b]))
        return ""

    def _index_kinds(self, entries: Ints) -> None:
        """Order the metadata entries by key. Of equal keys the last counts, as in any map."""
        keys = self._scan_kinds(entries, ())[0][0]
        self._keys, from_end = np.unique(keys[::-1], return_index=True)
        self._entries = np.append(entries[::-1][from_end], [[0, 0]], axis=0)

    def kind_identities(self, stats: Sequence[str], kinds: Array) -> Sequence[Hashable]:
        heads, raw = self._scan_kinds(self._entries[kinds], stats, heads_wanted=4)
        if (raw.types == REFERENCE).any():  # which mean something else in each plane
            return super().kind_identities(stats, kinds)
        digests: list[int] = heads[3].tolist()
        return digests

    def _scan_kinds(
        self, entries: Ints, stats: Sequence[str], heads_wanted: int = 3
    ) -> tuple[Ints, RawStats]:
        heads = np.zeros((heads_wanted, len(entries)), np.int64)
        raw = _empty_stats(len(stats), len(entries))
        if not _scan.scan_kinds(self._data, entries, self._wanted(stats), heads, *raw):
            raise BrokenBytes("its event metadata is broken")
        return heads, raw

    def _raw_kinds(self, kinds: Array, stats: Sequence[str]) -> tuple[Ints, Ints, RawStats]:
        heads, raw = self._scan_kinds(self._entries[kinds], stats)
        return heads[1], heads[2], raw

    def _raw_events(self, line: Line, stats: Sequence[str], keep: Flags) -> RawEvents:
        begin, end = self._line_extents[line.index]
        lookups = (
            self._keys,
            keep.view(np.uint8),
            self._wanted(stats),
            np.zeros(1 << 16, np.int64),
        )
        kind, times = np.empty(0, np.int32), np.empty((2, 0), np.int64)
        raw = _empty_stats(len(stats), 0)
        at, count = begin, 0
        while at < end:
            if count == len(kind):
                # Size the columns by the events so far: counting first would read the line twice.
                expected = int(count * 1.02 * (end - begin) / max(at - begin, 1))
                size = min(max(expected, 2 * count, _FIRST_CAPACITY), count + (end - at) // 2 + 1)
                kind, times = self._grown(kind, size), self._grown(times, size)
                raw = RawStats(self._grown(raw.values, size), self._grown(raw.types, size))
                raw.types[:, count:] = ABSENT
            pause = min(at + _CHUNK_BYTES, end)
            reached, count, timestamp = _scan.scan_events(
                self._data, at, pause, end, count, *lookups, kind, times, *raw
            )
            if reached < 0:
                raise BrokenBytes(f"the events of line {line.name!r} are broken")
            if timestamp is not None:
                self.timestamps_ns[line.index] = timestamp
            self._content.release(at, reached)
            at = reached
        raw = RawStats(raw.values[:, :count], raw.types[:, :count])
        return RawEvents(kind[:count], times[0, :count], times[1, :count], raw)

    def _grown(self, columns: Array, size: int) -> Array:
        grown = self._blocks.empty((*columns.shape[:-1], size), columns.dtype)
        grown[..., : columns.shape[-1]] = columns
        return grown

    def _wanted(self, stats: Sequence[str]) -> Ints:
        slots = self._slots(stats) if stats else {}
        return np.array([list(slots), list(slots.values())], np.int64)

    def _bytes(self, handle: int) -> bytes:
        begin, length = handle >> 24, handle & _LONG_TEXT
        if length == _LONG_TEXT:
            length = self._length_before(begin)
        return bytes(self._data[begin : begin + length])

    def _length_before(self, at: int) -> int:
        """Read backwards the varint that ends at `at`. The one-byte tag before it stops this."""
        length = self._data[at - 1]
        while self._data[at - 2] >= 128:
            at -= 1
            length = length << 7 | self._data[at - 1] & 127
        return length


def _empty_stats(slots: int, size: int) -> RawStats:
    return RawStats(np.zeros((slots, size), np.int64), np.zeros((slots, size), np.uint8))
