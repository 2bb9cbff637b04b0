"""The planes of a capture, ready to be written again. Protobuf lines are not decoded."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from xtrace.base import limits
from xtrace.exports.protobuf_fields import Part, nested
from xtrace.exports.xplane.draft import EVENT, HOSTNAME, LINE, PLANE, PlaneDraft
from xtrace.exports.xplane.from_events import planes_of
from xtrace.inputs import readers
from xtrace.inputs.readers import wire
from xtrace.inputs.readers.messages import BrokenBytes, decode, text
from xtrace.store.merge.rescan import changed
from xtrace.store.reduce.model import CaptureSummary


class Source:
    def __init__(self, summary: CaptureSummary) -> None:
        self._summary = summary
        self.messages: list[tuple[int, str]] = []  # errors and warnings, once the planes are read
        self.broken_planes = 0
        if summary.blob.has_changed():
            raise changed(summary.blob)
        self._content = summary.blob.open()
        self._data = self._content.data
        if self._content.digest() != summary.digest:
            raise changed(summary.blob)

    def release(self) -> None:
        self._content.release(0, len(self._data))

    def planes(self, shift_ns: int) -> Iterator[PlaneDraft]:
        """The planes that are whole, with their lines `shift_ns` later."""
        if self._summary.format != "xplane" or self._summary.is_continuous:
            yield from planes_of(readers.read(self._summary.blob)[0])
            return
        for field in self._outer_fields():
            content = self._data[field.begin : field.end]
            if field.number == PLANE:
                try:
                    if self._summary.damage:  # XProf refuses a file for one broken event
                        decode("XPlane", bytes(content))
                    yield _plane(content, shift_ns)
                except BrokenBytes:
                    self.broken_planes += 1
            elif field.number < HOSTNAME:
                self.messages.append((field.number, text(bytes(content))))

    def _outer_fields(self) -> Iterator[wire.Field]:
        try:
            for field in wire.fields(self._data, 0, len(self._data)):
                if field.wire_type == wire.NESTED and field.end <= len(self._data):
                    yield field
        except BrokenBytes:
            return  # the findings say so


def _plane(data: memoryview, shift_ns: int) -> PlaneDraft:
    lines, tables, at, since = [], [], 0, 0
    for field in wire.fields(data, 0, len(data)):
        if field.number == LINE and field.wire_type == wire.NESTED:
            lines.append(_line(data[field.begin : field.end], shift_ns))
            tables.append(data[since:at])
            since = field.end
        at = field.end
    head = decode("XPlane", b"".join([*tables, data[since:]]))
    _mend_text(head, "name")
    for entry in head.stat_metadata:
        _mend_text(entry.value, "name")
    for entry in head.event_metadata:
        _mend_text(entry.value, "name", "display_name")
        for stat in entry.value.stats:
            _mend_text(stat, "str_value")
    return PlaneDraft(head, lines)


def _line(data: memoryview, shift_ns: int) -> list[Part]:
    end = 0
    for field in wire.fields(data, 0, len(data)):
        if field.number == EVENT:
            break
        end = field.end
    head = decode("XLine", bytes(data[:end]))
    _mend_text(head, "name", "display_name")
    if shift_ns and abs(head.timestamp_ns) * 1000 < limits.MAX_TIME_PS:  # else it counts from 1970
        head.timestamp_ns += shift_ns
    return nested(LINE, [head.SerializeToString(), data[end:]])


def _mend_text(message: Any, *fields: str) -> None:
    """XProf refuses a file for one byte that is not UTF-8."""
    for field in fields:
        if not (value := getattr(message, field)).isascii():
            setattr(message, field, text(value).encode())
