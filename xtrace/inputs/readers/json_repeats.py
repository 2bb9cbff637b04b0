"""Decodes each JSON event once, however often it comes again with other numbers."""

from __future__ import annotations

from collections.abc import Callable

import msgspec
import numpy as np

from xtrace.base.arrays import MISSING, Ints, distinct, flags, ints
from xtrace.inputs.readers.event_list import NUMBERS, Event, EventList
from xtrace.inputs.readers.model import Events

_NAMES = ("ts", "dur", "args", *NUMBERS)
_KEYS = np.array([[len(name), *name.encode().ljust(31)] for name in _NAMES], np.uint8)
_SHORTEST_USUAL_EVENT = 32
_MOST_FORMS = 1 << 18  # if no two events are alike, they are forgotten from time to time
_LINE, _KIND, _FIRST_NUMBER = range(3)  # the columns of a form
_NO_LINE = -1


class Repeats:
    """A form is an event's text without its times and its plain numbers."""

    def __init__(
        self, events: EventList, decode: Callable[[bytes], list[Event]], phases_to_see: set[str]
    ) -> None:
        self._events, self._decode, self._phases_to_see = events, decode, phases_to_see
        self._rows: dict[int, int] = {}  # by digest
        self._forms = np.empty((_MOST_FORMS, _FIRST_NUMBER + len(NUMBERS)), np.int64)

    def add(self, text: bytes | memoryview) -> int:
        """Add these events and count them, or return 0 and leave them all to the decoder."""
        from xtrace.base.native import _json

        most = min(len(text) // _SHORTEST_USUAL_EVENT, _MOST_FORMS)
        heads, numbers = np.empty((most, 3), np.int64), np.empty((most, len(NUMBERS)), np.int64)
        written = np.empty(len(text), np.uint8)
        found = self._events.size and _json.split_events(text, _KEYS, heads, numbers, written)
        if not found:  # the very first event sets the clock's origin
            return 0
        count, length = found
        try:
            listed = b"[%s]" % written[: length - 1].tobytes()
            times = np.array(msgspec.json.decode(listed, type=list[float])).reshape(count, 2)
        except msgspec.DecodeError:
            return 0
        if (forms := self._forms_of(text, heads[:count])) is None:
            return 0
        numbers = np.where(numbers[:count] < 0, forms[:, _FIRST_NUMBER:], numbers[:count])
        if not (is_listed := forms[:, _LINE] != _NO_LINE).all():
            forms, numbers, times = forms[is_listed], numbers[is_listed], times[is_listed]
        present = np.flatnonzero((numbers != MISSING).any(axis=0)).tolist()
        stats = {NUMBERS[column]: numbers[:, column] for column in present}
        kind = forms[:, _KIND].astype(np.int32)
        events = Events(kind, *self._events.picoseconds(*times.T), stats)
        self._events.add_columns(events, forms[:, _LINE])
        return count

    def _forms_of(self, text: bytes | memoryview, heads: Ints) -> Ints | None:
        if len(self._rows) + len(heads) > _MOST_FORMS:
            self._rows.clear()
        code, first = distinct(heads[:, 0])
        digests = heads[first, 0].tolist()
        new = heads[first[~flags(map(self._rows.__contains__, digests))]].tolist()
        if new:
            examples = self._decode(b"[%s]" % b",".join(text[begin:end] for _, begin, end in new))
            if any(example.ph in self._phases_to_see for example in examples):
                return None
            self._learn([digest for digest, _, _ in new], examples)
        return self._forms[ints(map(self._rows.__getitem__, digests))[code]]

    def _learn(self, digests: list[int], examples: list[Event]) -> None:
        rows = len(self._rows) + np.arange(len(digests))
        self._rows.update(zip(digests, rows.tolist(), strict=True))
        self._forms[rows, _LINE] = _NO_LINE
        if spans := [example for example in examples if example.ph == "X"]:
            rows = rows[flags(example.ph == "X" for example in examples)]
            events, line = self._events.columns(spans)
            self._forms[rows] = np.column_stack([line, events.kind, *map(events.stat, NUMBERS)])
