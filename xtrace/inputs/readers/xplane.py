"""Reads `.xplane.pb`, a serialized XSpace. Planes that are whole survive those that are not."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import islice

from xtrace.base import limits, native
from xtrace.base.errors import UnreadableError
from xtrace.inputs.readers import observed, wire
from xtrace.inputs.readers.blocks import Blocks
from xtrace.inputs.readers.messages import BrokenBytes, text
from xtrace.inputs.readers.model import Capture, as_int
from xtrace.inputs.readers.xplane_base import XPlane
from xtrace.inputs.sources.content import Content

PLANE, ERROR, WARNING, HOSTNAME = 1, 2, 3, 4
ENVIRONMENT = "Task Environment"  # the plane that has these stats
START_STAT, STOP_STAT = "profile_start_time", "profile_stop_time"
_LONGEST_MESSAGE = 2000


def sniff(head: bytes) -> bool:
    """An XSpace has no magic number, but begins with a named plane or with a message."""
    try:
        first = next(wire.fields(head, 0, len(head)), None)
        if first is None or first.wire_type != wire.NESTED:
            return False
        if first.number == PLANE:
            return plane_name(head, first).isprintable() and bool(plane_name(head, first))
        is_text = text(head[first.begin : first.end]).replace("\n", "").isprintable()
        return first.number in (ERROR, WARNING, HOSTNAME) and is_text and _is_whole(head)
    except BrokenBytes:
        return False


def _is_whole(head: bytes) -> bool:
    return all(
        field.number <= HOSTNAME and field.wire_type == wire.NESTED
        for field in wire.fields(head, 0, len(head))
    )


def plane_name(data: bytes | memoryview, plane: wire.Field) -> str:
    end = min(plane.end, len(data))
    try:
        for field in islice(wire.fields(data, plane.begin, end), 2):
            if field.number == 2 and field.wire_type == wire.NESTED:
                return text(bytes(data[field.begin : min(field.end, end, field.begin + 200)]))
            if field.wire_type != wire.VARINT:
                break
    except BrokenBytes:
        pass
    return ""


def too_many_planes(name: str, limit: int) -> UnreadableError:
    remedy = "No profiler writes that many; copy the capture again."
    return UnreadableError(name, f"it holds more than {limit:,} planes", remedy)


def read(content: Content) -> Capture:
    return read_space(content, 0, len(content.data))


def read_space(content: Content, begin: int, end: int) -> Capture:
    data = content.data[:end]
    capture = Capture("xplane", [])
    planes: list[XPlane] = []
    open_plane = _plane_reader()
    try:
        for count, field in enumerate(wire.fields(data, begin, end)):
            if count > limits.MAX_PLANES:
                raise too_many_planes(content.name, limits.MAX_PLANES)
            if field.wire_type != wire.NESTED:
                continue
            if field.end > end:
                inside = f" inside plane {plane_name(data, field)}" if field.number == PLANE else ""
                capture.damage.append(f"it is cut off{inside}, after {end - begin:,} bytes")
                break
            if field.number == PLANE:
                try:
                    planes.append(open_plane(content, field.begin, field.end))
                except BrokenBytes as error:
                    capture.damage.append(f"plane {plane_name(data, field)} is left out: {error}")
                continue
            message = text(bytes(data[field.begin : field.end][:_LONGEST_MESSAGE]))
            if field.number in (ERROR, WARNING):
                capture.warnings.append(message)
            elif field.number == HOSTNAME:
                capture.hostname = capture.hostname or message
    except BrokenBytes as error:
        capture.damage.append(f"after {len(planes)} whole planes {error}")
    capture.planes = list(planes)
    _set_clock(capture, planes)
    _take_observations(capture)
    return capture


def _take_observations(capture: Capture) -> None:
    plane = next((p for p in capture.planes if p.name == observed.PLANE_NAME), None)
    if plane is None or capture.start_ns is None:
        return
    capture.planes.remove(plane)
    hosts = [p for p in capture.planes if p.name.startswith("/host:CPU")]
    line_ids = {line.id for host in hosts for line in host.lines}
    try:
        capture.observed = observed.read(plane.stats, capture.start_ns, line_ids)
    except BrokenBytes as error:
        capture.damage.append(f"plane {plane.name} is left out: {error}")


def _plane_reader() -> Callable[[Content, int, int], XPlane]:
    if native.is_enabled():
        from xtrace.inputs.readers.xplane_scanned import ScannedPlane

        return partial(ScannedPlane, blocks=Blocks())
    from xtrace.inputs.readers.xplane_decoded import DecodedPlane

    return DecodedPlane


def _set_clock(capture: Capture, planes: list[XPlane]) -> None:
    """Find the capture's start. Lines count from it, except for some that count from 1970."""
    for plane in planes:
        if plane.name == ENVIRONMENT:
            capture.start_ns = as_int(plane.stats.get(START_STAT)) or None
            capture.stop_ns = as_int(plane.stats.get(STOP_STAT)) or None
    reach_ns = limits.MAX_TIME_PS // 1000
    far = [stamp for plane in planes for stamp in plane.timestamps_ns if stamp >= reach_ns]
    epoch_ns = min(far, default=0)
    if capture.start_ns is None:
        capture.start_ns = epoch_ns or None
    elif not far or abs(epoch_ns - capture.start_ns) < reach_ns:
        epoch_ns = capture.start_ns
    for plane in planes:
        plane.epoch_ns = epoch_ns
