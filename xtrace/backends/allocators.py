"""What the runtime's allocators had handed out, from their events on the host's plane."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xtrace.arrays import MISSING, flags, group_rows
from xtrace.backends import host, lines
from xtrace.readers.model import Capture, Events, Plane, as_int

_EVENTS = ("MemoryAllocation", "MemoryDeallocation")
_NUMBERS = ("bytes_allocated", "bytes_reserved", "bytes_available", "index_on_host")
_GPU_POOL = re.compile(r"GPU_(\d{1,9})(_bfc)?")  # the others are of the host's memory
_MOST_BYTES = 2**53


class Pool(NamedTuple):
    """The memory of one device."""

    peak_bytes: int | None  # None without events
    capacity_bytes: int | None


def read_pools(capture: Capture) -> dict[int, Pool]:
    """By the device's number on its host. A GPU without events still states its size."""
    pools: dict[int, Pool] = {}
    for plane in capture.planes:
        size, number = as_int(plane.stats.get("memory_size")), lines.ordinal_in(plane.name)
        if size and size > 0 and number is not None:
            pools[number] = Pool(None, size)
    for plane in filter(host.is_host, capture.planes):
        pools.update(_of_events(plane))
        plane.release()
    return pools


def _of_events(plane: Plane) -> Iterator[tuple[int, Pool]]:
    keep = flags(label in _EVENTS for label in plane.labels(np.arange(plane.kind_count)))
    if not keep.any():
        return
    events = Events.join(
        [plane.events(each, _NUMBERS, ["allocator_name"], keep) for each in plane.lines]
    )
    allocated = events.stat("bytes_allocated")
    events = events.take(np.flatnonzero((allocated >= 0) & (allocated < _MOST_BYTES)))
    device = events.stat("index_on_host").copy()
    names = events.stat("allocator_name")
    for rows in group_rows(names):
        if found := _GPU_POOL.fullmatch(plane.string(int(names[rows[0]]))):
            device[rows] = int(found[1])
    # The stat `peak_bytes_in_use` leaves out what a TPU reserves for a program's temporaries.
    used = events.stat("bytes_allocated") + events.stat("bytes_reserved").clip(0, _MOST_BYTES)
    for rows in group_rows(device):
        if device[rows[0]] != MISSING:
            top = rows[np.argmax(used[rows])]
            peak, free = int(used[top]), int(events.stat("bytes_available")[top])
            yield int(device[top]), Pool(peak, peak + free if 0 <= free < _MOST_BYTES else None)
