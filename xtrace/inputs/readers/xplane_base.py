"""What the compiled and the protobuf reading of an XPlane share: turning raw stats into values."""

from __future__ import annotations

import struct
import zlib
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xtrace.base import limits
from xtrace.base.arrays import MISSING, Array, Codes, Flags, Ints, compact, distinct
from xtrace.inputs.readers.messages import BrokenBytes, text
from xtrace.inputs.readers.model import LABEL, NAME, Events, Line, Plane, Value

# The type of a raw stat is the number of the XStat field that holds it.
ABSENT, DOUBLE, UNSIGNED, SIGNED, STRING, BYTES, REFERENCE, GZIP = 0, 2, 3, 4, 5, 6, 7, 8
_MAX_GZIP_STAT_BYTES = 1 << 20
_MOST_GZIP_STAT_RATIO = 50
_MOST_IDS_PER_STAT = 16  # writers use one
_MOST_OCCURRENCES = 2**31 - 1


class RawStats(NamedTuple):
    """One row per stat. Text is a handle that `_bytes` resolves. An ABSENT one has any value."""

    values: Ints
    types: Array


class RawEvents(NamedTuple):
    kind: Codes
    offset: Ints  # for an aggregate, MISSING plus its occurrences
    duration: Ints
    stats: RawStats


def check_line_count(lines: int) -> None:
    if lines > limits.MAX_LINES_PER_PLANE:
        raise BrokenBytes(f"it has more than {limits.MAX_LINES_PER_PLANE:,} lines")


class XPlane(Plane):
    """The last kind stands for events whose metadata is absent."""

    _keys: Ints  # of the event metadata, in order

    def __init__(self, head: Any, lines: list[Line], timestamps_ns: list[int]) -> None:
        """`head` is an XPlane message with at least the name, stat metadata and stats."""
        super().__init__(text(head.name), {}, lines)
        self.timestamps_ns = timestamps_ns
        self.epoch_ns = 0  # subtracted from timestamps that count from 1970 or from boot
        self._stat_names = {entry.key: text(entry.value.name) for entry in head.stat_metadata}
        self._known_stats: dict[str, list[int]] = {}  # the ids of each name
        for key, name in self._stat_names.items():
            if len(keys := self._known_stats.setdefault(name, [])) < _MOST_IDS_PER_STAT:
                keys.append(key)
        self._defaults: dict[str, Ints | None] = {}
        for stat in head.stats:
            holder = stat.WhichOneof("value")
            if holder and stat.metadata_id in self._stat_names:
                value = getattr(stat, holder)
                if holder == "ref_value":
                    value = self._stat_names.get(value)
                elif holder == "str_value":
                    value = text(value)
                self.stats[self._stat_names[stat.metadata_id]] = value

    @property
    def kind_count(self) -> int:
        return len(self._keys) + 1

    def kind_key(self, kind: int) -> int | None:
        return int(self._keys[kind]) if kind < len(self._keys) else None

    @abstractmethod
    def _raw_kinds(self, kinds: Array, stats: Sequence[str]) -> tuple[Ints, Ints, RawStats]:
        """Handles of the name and the display name (0 if empty), and the stats."""

    @abstractmethod
    def _raw_events(self, line: Line, stats: Sequence[str], keep: Flags) -> RawEvents: ...

    @abstractmethod
    def _bytes(self, handle: int) -> bytes: ...

    def _slots(self, stats: Sequence[str]) -> dict[int, int]:
        """The position in `stats` of each stat id that is among them."""
        known = self._known_stats
        return {key: slot for slot, name in enumerate(stats) for key in known.get(name, ())}

    def kind_values(self, fields: Sequence[str], kinds: Array) -> list[list[Value]]:
        stats = [field for field in fields if field in self._known_stats]
        name, display_name, raw = self._raw_kinds(kinds, stats)
        handles = {NAME: name, LABEL: np.where(display_name, display_name, name)}
        columns: list[list[Value]] = []
        for field in fields:
            if field in handles:
                columns.append([text(self._bytes(handle)) for handle in handles[field].tolist()])
            elif field in stats:
                slot = stats.index(field)
                columns.append(self._values(raw.values[slot], raw.types[slot]))
            else:
                columns.append([None] * len(kinds))
        return columns

    def kind_numbers(self, stat: str, kinds: Array) -> list[int | None]:
        raw = self._raw_kinds(kinds, [stat])[2]
        if np.isin(raw.types, (UNSIGNED, SIGNED)).all():
            numbers: list[int | None] = raw.values[0].tolist()
            return numbers
        return super().kind_numbers(stat, kinds)

    def events(
        self,
        line: Line,
        numbers: Sequence[str] = (),
        texts: Sequence[str] = (),
        keep: Flags | None = None,
    ) -> Events:
        stats = [name for name in (*numbers, *texts) if name in self._known_stats]
        raw = self._raw_events(
            line, stats, np.ones(self.kind_count, bool) if keep is None else keep
        )
        events = Events(raw.kind, raw.offset, raw.duration)
        for slot, name in enumerate(stats):
            values, types = raw.stats.values[slot], raw.stats.types[slot]
            column = self._column(values, types, name in texts)
            if len(types) and types.min() == ABSENT:
                column = self._with_defaults(column, events.kind, name, name in texts)
            if column is not None:
                events.stats[name] = column
        if len(events) and events.start.min() <= MISSING + _MOST_OCCURRENCES:
            summed = events.start <= MISSING + _MOST_OCCURRENCES
            aggregates = events.take(summed)
            aggregates.start -= MISSING
            events = events.take(~summed)
            events.aggregates = self._possible(aggregates)
        events = self._possible(events)
        if shift := self._line_start_ps(line):
            events.start += shift
        return events

    def _line_start_ps(self, line: Line) -> int:
        timestamp = self.timestamps_ns[line.index]
        if abs(timestamp) * 1000 >= limits.MAX_TIME_PS:
            timestamp -= self.epoch_ns
        if abs(timestamp) * 1000 >= limits.MAX_TIME_PS:
            raise BrokenBytes(f"line {line.name!r} starts weeks away from the others")
        return timestamp * 1000

    def _column(self, values: Ints, types: Array, is_text: bool) -> Ints | None:
        if not len(types) or (highest := types.max()) == ABSENT:
            return None
        if not is_text and highest <= SIGNED:
            if types.min() >= UNSIGNED:
                return values
            if not (types == DOUBLE).any():
                return np.where(types == ABSENT, MISSING, values)
        is_whole = types.min() != ABSENT
        if not is_whole:
            values = np.where(types == ABSENT, 0, values)
        if ((types == REFERENCE) | (types == ABSENT)).all():
            # Keys of the stat metadata are small, so a table finds them faster than hashing.
            size = 2 * len(self._stat_names) + 2
            if values.view(np.uint64).max() < size - 1:
                code = (values if is_whole else np.where(types == ABSENT, size - 1, values)).astype(
                    np.int32
                )
                keys = compact(code, size).tolist()
                names = [None if key == size - 1 else self._stat_names.get(key) for key in keys]
                # Over the raw values, since the system is slow to give out new memory.
                return self._encode(names, is_text).take(code, out=values, mode="clip")
        code, first = distinct(values, types)
        return self._encode(self._values(values[first], types[first]), is_text)[code]

    def _with_defaults(
        self, column: Ints | None, kind: Codes, stat: str, is_text: bool
    ) -> Ints | None:
        """Fill the gaps in an event column from the events' kinds."""
        if stat not in self._defaults:
            raw = self._raw_kinds(np.arange(self.kind_count), [stat])[2]
            self._defaults[stat] = self._column(raw.values[0], raw.types[0], is_text)
        defaults = self._defaults[stat]
        if defaults is None:
            return column
        return (
            defaults[kind]
            if column is None
            else np.where(column == MISSING, defaults[kind], column)
        )

    def _values(self, values: Ints, types: Array) -> list[Value]:
        if len(types) and types.min() >= UNSIGNED and types.max() <= SIGNED:
            numbers: list[Value] = values.tolist()
            return numbers
        if not types.any():
            return [None] * len(types)
        return list(map(self._value, values.tolist(), types.tolist()))

    def _value(self, value: int, stat_type: int) -> Value:
        if stat_type == ABSENT:
            return None
        if stat_type == STRING:
            return text(self._bytes(value))
        if stat_type == REFERENCE:
            return self._stat_names.get(value)
        if stat_type == BYTES:
            return self._bytes(value)
        if stat_type == DOUBLE:
            return float(struct.unpack("<d", struct.pack("<q", value))[0])
        if stat_type == GZIP:
            try:
                unpacker = zlib.decompressobj(wbits=47)
                packed = self._bytes(value)
                most = max(len(packed) * _MOST_GZIP_STAT_RATIO, limits.MAX_NAME_LENGTH)
                return text(unpacker.decompress(packed, min(most, _MAX_GZIP_STAT_BYTES)))
            except zlib.error:
                return None
        return value
