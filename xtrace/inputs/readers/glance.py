"""Reads who wrote an XSpace and when, by seeking past its events."""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO, NamedTuple

from xtrace.base import limits
from xtrace.base.errors import UnreadableError
from xtrace.inputs.readers import wire, xplane
from xtrace.inputs.readers.messages import BrokenBytes, decode, text
from xtrace.inputs.sources.blob import GZIP_MAGIC, Blob

_OPENING_BYTES = 512  # a field's tag and length, and a plane's name
_MOST_ENVIRONMENT_BYTES = 1 << 20


class Glance(NamedTuple):
    hostname: str
    start_ns: int
    stop_ns: int  # the start, if the capture does not say
    device_kinds: frozenset[str]  # such as "TPU"


def glance(blob: Blob) -> Glance | None:
    """None for another format, a damaged file, or a capture without a start time."""
    hostname, kinds = "", set()
    times: dict[str, int] = {}
    try:
        with blob.unpacked() as stream:
            for opening, field in _fields(stream):
                if field.number == xplane.HOSTNAME:
                    hostname = hostname or text(opening[field.begin : field.end])
                name = xplane.plane_name(opening, field) if field.number == xplane.PLANE else ""
                if name.startswith("/device:"):
                    kinds.add(name.split(":")[1])
                elif name == xplane.ENVIRONMENT and field.end < _MOST_ENVIRONMENT_BYTES:
                    whole = opening + stream.read(max(field.end - len(opening), 0))
                    times = _integer_stats(whole[field.begin : field.end])
    except (UnreadableError, BrokenBytes):
        return None
    start = times.get(xplane.START_STAT)
    if not start:
        return None
    return Glance(hostname, start, times.get(xplane.STOP_STAT) or start, frozenset(kinds))


def is_cut_off(blob: Blob) -> bool:
    """Whether an XSpace's outermost fields do not end with its file. Packed ones are not tried."""
    with blob.stored() as stream:
        if stream.read(len(GZIP_MAGIC)) == GZIP_MAGIC:
            return False
        stream.seek(0)
        try:
            return sum(field.end for _, field in _fields(stream)) > blob.size
        except BrokenBytes:
            return True


def _fields(stream: IO[bytes]) -> Iterator[tuple[bytes, wire.Field]]:
    """Each field's first bytes, and its place counted from them. It seeks only forwards."""
    opening, at = b"", 0
    for _ in range(limits.MAX_PLANES):
        opening += stream.read(_OPENING_BYTES - len(opening))
        if not opening:
            return
        field = next(wire.fields(opening, 0, len(opening)))
        at += field.end
        if field.wire_type != wire.NESTED or field.number > xplane.HOSTNAME:
            raise BrokenBytes("it is no XSpace")
        if at > limits.MAX_UNPACKED_BYTES:
            raise BrokenBytes("it is cut off")
        yield opening, field
        opening = opening[field.end :]
        if not opening:
            stream.seek(at)


def _integer_stats(encoded: bytes) -> dict[str, int]:
    plane = decode("XPlane", encoded)
    names = {entry.key: text(entry.value.name) for entry in plane.stat_metadata}
    return {
        names.get(stat.metadata_id, ""): stat.uint64_value or stat.int64_value
        for stat in plane.stats
    }
