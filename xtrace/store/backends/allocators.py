"""What the runtime's allocators had handed out, from their events on the host's plane."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import MISSING, Flags, Ints, flags, group_rows
from xtrace.inputs.readers.model import Capture, Events, Line, Plane, as_int
from xtrace.store.backends import lines

_DEALLOCATION = "MemoryDeallocation"
ALLOCATOR_EVENTS = ("MemoryAllocation", _DEALLOCATION)
_NUMBERS = (
    *("bytes_allocated", "bytes_reserved", "bytes_available"),
    *("allocation_bytes", "index_on_host"),
)
# A GPU has a second allocator, for what collectives touch. Any other is of the host's memory.
_GPU_POOL = re.compile(r"GPU_(?P<collective>collectivememory_)?(?P<device>\d{1,9})(_bfc)?")
_MOST_BYTES = 2**53


class Pool(NamedTuple):
    """The memory of one device."""

    peak_bytes: int | None  # None without events
    capacity_bytes: int | None
    # These two are of the moment of the peak.
    reserved_bytes: int | None = None  # set aside for the temporaries of loaded programs
    fragmentation: float | None = None  # the share of the free bytes outside the largest free block


def read_pools(capture: Capture, threads: list[tuple[Plane, Line]]) -> dict[int, Pool]:
    """By the device's number on its host. A GPU without events still states its size.

    `threads` are the host's lines that have the allocators' events.
    """
    sizes: dict[int, int] = {}
    for plane in capture.planes:
        size, number = as_int(plane.stats.get("memory_size")), lines.ordinal_in(plane.name)
        if size and size > 0 and number is not None:
            sizes[number] = size
    pools = {number: Pool(None, size) for number, size in sizes.items()}
    for plane, own in groupby(threads, itemgetter(0)):
        pools.update(_of_events(plane, [line for _, line in own], sizes))
        plane.release()
    return pools


def _of_events(
    plane: Plane, threads: list[Line], sizes: dict[int, int]
) -> Iterator[tuple[int, Pool]]:
    labels = plane.labels(np.arange(plane.kind_count))
    keep = flags(label in ALLOCATOR_EVENTS for label in labels)
    events = Events.join(
        [
            plane.events(each, _NUMBERS, ["allocator_name", "fragmentation"], keep)
            for each in threads
        ]
    )
    allocated = events.stat("bytes_allocated")
    events = events.take(np.flatnonzero((allocated >= 0) & (allocated < _MOST_BYTES)))
    events = events.take(np.argsort(events.start, kind="stable"))
    device, is_collective = events.stat("index_on_host").copy(), np.zeros(len(events), bool)
    names = events.stat("allocator_name")
    for rows in group_rows(names):
        if found := _GPU_POOL.fullmatch(plane.string(int(names[rows[0]]))):
            device[rows], is_collective[rows] = int(found["device"]), bool(found["collective"])
    frees = flags(label == _DEALLOCATION for label in labels)
    for rows in group_rows(device):
        if (number := int(device[rows[0]])) != MISSING:
            own = events.take(rows)
            pool = _pool(own, is_collective[rows], frees, sizes.get(number))
            yield number, _with_state(pool, plane, own.take(np.flatnonzero(~is_collective[rows])))


def _with_state(pool: Pool, plane: Plane, events: Events) -> Pool:
    """`events` are those of the main allocator."""
    if not len(events):
        return pool
    top = int(np.argmax(_used(events)))
    reserved = int(events.stat("bytes_reserved")[top])
    try:
        fragmentation = float(plane.string(int(events.stat("fragmentation")[top])))
    except ValueError:
        fragmentation = -1
    return pool._replace(
        reserved_bytes=reserved if 0 <= reserved < _MOST_BYTES else None,
        fragmentation=fragmentation if 0 <= fragmentation <= 1 else None,
    )


def _used(events: Events) -> Ints:
    """The stat `peak_bytes_in_use` leaves out what a TPU reserves for a program's temporaries."""
    reserved: Ints = events.stat("bytes_reserved").clip(0, _MOST_BYTES)
    return events.stat("bytes_allocated") + reserved


def _pool(events: Events, is_collective: Flags, frees: Flags, size: int | None) -> Pool:
    """Of one device's events, in time order. `frees` tells the kinds of event that free memory."""
    used = _used(events)
    change = events.stat("allocation_bytes").clip(0, _MOST_BYTES)
    before = np.where(frees[events.kind], used + change, used - change).clip(0)
    together, limits = np.zeros(len(events), np.int64), []
    for is_own in (~is_collective, is_collective):
        if len(rows := np.flatnonzero(is_own)):
            together += np.append(before[rows[0]], used[rows])[np.cumsum(is_own)]
            top = rows[np.argmax(used[rows])]
            free = int(events.stat("bytes_available")[top])
            limits.append(int(used[top]) + free if 0 <= free < _MOST_BYTES else 0)
    if is_collective.all():  # the main allocator has not told its limit
        return Pool(int(together.max()), size)
    capacity = min(sum(limits), size or sum(limits)) if all(limits) else None
    return Pool(int(together.max()), capacity)
