"""Writes Perfetto's protobuf from columns: interned texts, and deflated batches of packets."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from xtrace.base.arrays import Ints, group_rows, join
from xtrace.exports.protobuf_fields import bytes_of, cells_of, nested_column, number_column, utf8
from xtrace.exports.slices import SliceLabel, SliceLayout, Slices
from xtrace.inputs.readers.messages import classes_in
from xtrace.inputs.readers.refusals import PFTRACE_MARK

_SEQUENCE = 1
_BEGINS_INTERNING = 1
_PACKET, _TIMESTAMP = 1, 8  # fields of Trace and of TracePacket
_MOST_FRAME_BYTES = 16  # a packet's tag, length and time
_BATCH_BYTES = 480 << 10  # Perfetto asks for packets below 512 KiB
_DEFLATE_LEVEL = 1


message_class = classes_in(Path(__file__).with_name("perfetto.binpb"), "perfetto")


class PacketWriter:
    """Perfetto has no times before 0, so `origin_ns` becomes 0, and anything earlier too."""

    def __init__(self, write: Callable[[bytes], object], origin_ns: int) -> None:
        self._write = write
        self._origin_ns = origin_ns
        self._pid = self._tid = 0
        self._iids: dict[str, dict[str, int]] = defaultdict(dict)  # by table and text
        self._unsent: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._iid("event_categories", PFTRACE_MARK)
        self._packet(sequence_flags=_BEGINS_INTERNING)

    def process(self, name: str, position: int) -> None:
        self._pid = self._tid = self._tid + 1  # Perfetto wants each thread id only once
        process = {"pid": self._pid, "process_name": utf8(name)}
        self._packet(track_descriptor={"uuid": self._pid, "process": process})

    def mark(self, name: str, label: SliceLabel, time_ps: int) -> None:
        time = np.array([time_ps])
        self.track(name, Slices([label], np.zeros(1, np.int32), time, time))

    def track(self, name: str, slices: Slices) -> None:
        if not len(slices.start):
            return
        layout = SliceLayout.of(slices)
        for title, rows in zip(layout.lane_names(name), group_rows(layout.lane), strict=True):
            used, label = np.unique(slices.label[layout.rows[rows]], return_inverse=True)
            labels = [slices.labels[row] for row in used.tolist()]
            self._lane(title, labels, label, layout.start_ns[rows], layout.end_ns[rows])

    def _lane(
        self, name: str, labels: list[SliceLabel], label: Ints, start: Ints, end: Ints
    ) -> None:
        self._tid += 1
        events: list[dict[str, Any]] = [{"type": "END"}]
        for described in map(self._described, labels):
            events += [{"type": "BEGIN", **described}, {"type": "INSTANT", **described}]
        thread = {"pid": self._pid, "tid": self._tid, "thread_name": utf8(name)}
        self._packet(track_descriptor={"uuid": self._tid, "thread": thread})
        # An end closes the innermost open slice, so at one moment the ends come first.
        is_instant = start == end
        ends = end[~is_instant]
        event = join([np.zeros(len(ends), np.int64), 1 + 2 * label + is_instant])
        time = join([ends, start])
        order = np.argsort(time, kind="stable")
        self._events(events, event[order], np.maximum(time[order] - self._origin_ns, 0))

    def _events(self, events: list[dict[str, Any]], event: Ints, time: Ints) -> None:
        """The library encodes each distinct event once. A packet is those bytes and a time."""
        packets = (
            message_class("TracePacket")(
                trusted_packet_sequence_id=_SEQUENCE,
                track_event={**fields, "track_uuid": self._tid},
            )
            for fields in events
        )
        untimed = cells_of([packet.SerializeToString() for packet in packets])
        size = _BATCH_BYTES // (untimed.shape[1] + _MOST_FRAME_BYTES)
        for at in range(0, len(event), size):
            rows = slice(at, at + size)
            parts = untimed[event[rows]], number_column(_TIMESTAMP, time[rows])
            batch = bytes_of(nested_column(_PACKET, parts))
            self._put(compressed_packets=zlib.compress(batch, _DEFLATE_LEVEL))

    def _described(self, label: SliceLabel) -> dict[str, Any]:
        return {
            "name_iid": self._iid("event_names", label.name),
            "category_iids": [self._iid("event_categories", label.category)],
            "debug_annotations": [self._argument(*item) for item in label.arguments.items()],
        }

    def _argument(self, name: str, value: object) -> dict[str, Any]:
        named = {"name_iid": self._iid("debug_annotation_names", name)}
        if isinstance(value, bool):
            return {**named, "bool_value": value}
        if isinstance(value, int):
            return {**named, "int_value": value}
        iid = self._iid("debug_annotation_string_values", str(value))
        return {**named, "string_value_iid": iid}

    def _iid(self, table: str, text: str) -> int:
        known = self._iids[table]
        if text not in known:
            known[text] = len(known) + 1
            self._unsent[table].append({"iid": known[text], "text": utf8(text)})
        return known[text]

    def _packet(self, **fields: Any) -> None:
        """It carries the texts that were interned since the last one."""
        self._put(trusted_packet_sequence_id=_SEQUENCE, interned_data=self._unsent, **fields)
        self._unsent.clear()

    def _put(self, **packet: Any) -> None:
        self._write(message_class("Trace")(packet=[packet]).SerializeToString())
