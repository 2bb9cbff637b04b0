"""Times the exports' own encoder against the protobuf library, on a million events.

    python benchmarks/encoding.py

If the library ever comes close, the columns in `xtrace/exports/protobuf_fields.py` can go.
"""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from xtrace.exports.perfetto_packets import message_class as perfetto_class
from xtrace.exports.protobuf_fields import bytes_of, cells_of, nested_column, number_column
from xtrace.inputs.readers.messages import message_class

BATCHES, BATCH_EVENTS, KINDS = 100, 10_000, 3000
random = np.random.default_rng(0)
kind = random.integers(KINDS, size=BATCH_EVENTS)
duration = random.integers(10**7, size=BATCH_EVENTS)
start = np.cumsum(duration)
packets = [
    perfetto_class("TracePacket")(
        track_event={"name_iid": n, "debug_annotations": [{"name_iid": 1, "string_value_iid": n}]}
    )
    for n in range(KINDS)
]
packet_cells = cells_of([packet.SerializeToString() for packet in packets])


def line_by_columns() -> bytes:
    fields = [number_column(1, kind), number_column(2, start), number_column(3, duration)]
    return bytes_of(nested_column(4, fields))


def line_by_library() -> bytes:
    line = message_class("XLine")()
    add = line.events.add
    for key, offset, length in zip(kind.tolist(), start.tolist(), duration.tolist(), strict=True):
        add(metadata_id=key, offset_ps=offset, duration_ps=length)
    return line.SerializeToString()


def packets_by_columns() -> bytes:
    return bytes_of(nested_column(1, [number_column(8, start), packet_cells[kind]]))


def packets_by_library() -> bytes:
    trace = perfetto_class("Trace")(packet=[packets[key] for key in kind.tolist()])
    for packet, timestamp in zip(trace.packet, start.tolist(), strict=True):
        packet.timestamp = timestamp
    return trace.SerializeToString()


def cpu_seconds(encode: Callable[[], bytes]) -> float:
    began = time.process_time()
    for _ in range(BATCHES):
        encode()
    return time.process_time() - began


if __name__ == "__main__":
    for name, by_columns, by_library in (
        ("xplane", line_by_columns, line_by_library),
        ("pftrace", packets_by_columns, packets_by_library),
    ):
        assert by_columns() == by_library(), f"the two write different bytes for {name}"
        ours, theirs = cpu_seconds(by_columns), cpu_seconds(by_library)
        print(f"{name}: columns {ours:.2f} s, library {theirs:.2f} s, {theirs / ours:.1f}x")
