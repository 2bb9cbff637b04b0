"""Reads `.xplane.riegeli`: XSpaces, one to a record, whose planes continue each other.

Planes and event metadata are joined by name, as XProf does. Unlike there, equal ops of different
programs stay apart, and a session that was appended to the file lies at its own start time.
"""

from __future__ import annotations

import tempfile
from collections import Counter, defaultdict
from contextlib import suppress

from xtrace.base import limits
from xtrace.base.errors import UnreadableError
from xtrace.inputs.readers import riegeli_chunks, wire, xplane
from xtrace.inputs.readers.joined_plane import JoinedPlane, ShiftedPlane
from xtrace.inputs.readers.messages import BrokenBytes
from xtrace.inputs.readers.model import Capture
from xtrace.inputs.sources.blob import unreadable
from xtrace.inputs.sources.content import Content

_MOST_APART_NS = limits.MAX_TIME_PS // 2000


def read(content: Content) -> Capture:
    damage: list[str] = []
    try:
        # The scanner reads the records in place from a mapped file, as it reads a plain capture.
        with tempfile.TemporaryFile() as spool:
            extents = riegeli_chunks.unpack(content, spool, damage)
            unpacked = Content(content.name, spool)
    except OSError as error:
        raise unreadable(content.name, error) from error
    if not extents:
        raise UnreadableError(
            content.name,
            "; ".join(["it is a Riegeli file without one whole record", *damage[:3]]),
            "If the job is still writing it, wait. Otherwise copy the file again.",
        )
    _check_plane_count(unpacked, extents)
    records = [xplane.read_space(unpacked, extent.start, extent.stop) for extent in extents]
    capture = _joined(records)
    if len(capture.planes) > limits.MAX_PLANES:
        raise xplane.too_many_planes(content.name, limits.MAX_PLANES)
    capture.damage[:0] = damage
    return capture


def _check_plane_count(unpacked: Content, extents: list[range]) -> None:
    """Counting planes is far quicker than opening them."""
    fields = 0
    for extent in extents:
        with suppress(BrokenBytes):  # reading the record reports it
            for _ in wire.fields(unpacked.data, extent.start, extent.stop):
                fields += 1
                if fields > limits.MAX_RIEGELI_PLANES:
                    raise xplane.too_many_planes(unpacked.name, limits.MAX_RIEGELI_PLANES)
        unpacked.release(extent.start, extent.stop)


def _joined(records: list[Capture]) -> Capture:
    first_ns = next(filter(None, (record.start_ns for record in records)), 0)
    capture = Capture("xplane", [], is_continuous=True)
    kept: dict[int, Capture] = {}
    for number, record in enumerate(records, 1):
        if record.start_ns and abs(record.start_ns - first_ns) >= _MOST_APART_NS:
            capture.damage.append(f"record {number} is left out: it starts days from the first")
        else:
            kept[number] = record
    capture.start_ns = min(filter(None, (r.start_ns for r in kept.values())), default=None)
    capture.stop_ns = max(filter(None, (r.stop_ns for r in kept.values())), default=None)
    capture.hostname = next(filter(None, (r.hostname for r in kept.values())), "")
    capture.warnings = list({text: None for r in kept.values() for text in r.warnings})
    parts: dict[tuple[str, int], list[ShiftedPlane]] = defaultdict(list)
    for number, record in kept.items():
        capture.damage += [f"in record {number}, {fault}" for fault in record.damage]
        # The records of an appended session count from that session's start.
        shift_ns = record.start_ns - capture.start_ns if record.start_ns and capture.start_ns else 0
        seen: Counter[str] = Counter()
        for plane in record.planes:
            parts[plane.name, seen[plane.name]].append(ShiftedPlane(plane, shift_ns * 1000))
            seen[plane.name] += 1
    for (name, _), same in parts.items():
        try:
            capture.planes.append(JoinedPlane(same))
        except BrokenBytes as error:
            capture.damage.append(f"plane {name[:200]} is left out: {error}")
    return capture
