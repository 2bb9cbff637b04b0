"""Reads `trace.json`, the Chrome trace that XLA's profiler writes beside the protobuf."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from xtrace.base import limits, native
from xtrace.base.errors import UnreadableError
from xtrace.base.wording import count
from xtrace.inputs.readers.event_list import Event, EventList, Id
from xtrace.inputs.readers.json_cap import ends_early, is_round
from xtrace.inputs.readers.json_repeats import Repeats
from xtrace.inputs.readers.model import Capture
from xtrace.inputs.readers.sniffing import encoding_of
from xtrace.inputs.sources.blob import HEAD_BYTES
from xtrace.inputs.sources.content import Content

# By default the profiler stops at one of these counts. It leaves no marker.
EVENT_CAPS = (1_000_000, 5_000_000)
_BETWEEN_EVENTS = re.compile(rb"\}\s*(,\s*(\{|$)|\]?\s*$)")
_XLA_PLANE = re.compile(r"/(device|host|custom):")
_LIST_OPENING = re.compile(rb'\s*(\[)|.*?"traceEvents"\s*:\s*\[', re.DOTALL)
_NEXT_EVENT = re.compile(rb'\}\s{0,99},\s{0,99}(?=\{\s{0,99}")')
_BATCH_BYTES = 1 << 19  # so that a batch stays in the processor's cache
_INVALID = "<invalid>"
_BROKEN = (msgspec.DecodeError, RecursionError)


class _Document(msgspec.Struct, gc=False):
    traceEvents: list[Event]


class _LooseDocument(msgspec.Struct, gc=False):
    traceEvents: list[msgspec.Raw]


def read(content: Content) -> Capture:
    if len(content.data) > limits.MAX_JSON_BYTES:
        raise UnreadableError(
            content.name,
            f"the JSON is larger than {limits.MAX_JSON_BYTES >> 30} GiB",
            "Use the .xplane.pb of this capture.",
        )
    capture = Capture("json", [])
    events = EventList(ps_per_unit=1e6)
    plane_names: dict[Id, str] = {}
    line_names: dict[tuple[Id, Id], str] = {}
    invalid = 0
    repeats = Repeats(events, _decode, {"M", _INVALID}) if native.is_enabled() else None
    for batch in _batches(content, capture.damage, repeats):
        events.add([event for event in batch if event.ph == "X"])
        for event in (event for event in batch if event.ph != "X"):
            invalid += event.ph == _INVALID
            name = " ".join(str(getattr(event.args, "name", None) or "").split())
            if event.ph == "M" and event.name == "process_name":
                # XProf's viewer puts the host before the plane's name.
                found = _XLA_PLANE.search(name)
                plane_names[event.pid] = name[found.start() :] if found else name
            elif event.ph == "M" and event.name == "thread_name":
                line_names[event.pid, event.tid] = name
    if invalid:
        capture.damage.append(f"it has {count(invalid, 'event')} with a field of the wrong type")
    if any(pid not in plane_names and name == "XLA Ops" for (pid, _), name in line_names.items()):
        capture.damage.append("ops are left out, because their process has no name")
    if not any(map(_XLA_PLANE.match, plane_names.values())):
        raise UnreadableError(
            content.name,
            capture.damage[0] if capture.damage else "it is a Chrome trace, but not one from XLA",
            "Give the .xplane.pb or .trace.json.gz that the JAX or PyTorch/XLA profiler wrote.",
        )
    planes = events.planes(plane_names, line_names)
    capture.planes = list(planes)
    is_capped = events.size in EVENT_CAPS or is_round(events.size)
    if is_capped or (not capture.damage and not content.damage and ends_early(planes)):
        capture.event_cap = events.size
    return capture


def _batches(content: Content, damage: list[str], repeats: Repeats | None) -> Iterator[list[Event]]:
    """The events that `repeats` does not take.

    The list is cut where one event seems to follow another. A wrong cut fails to decode.
    """
    data: bytes | memoryview = content.data
    encoding = encoding_of(bytes(data[:4]))
    if encoding != "utf-8-sig" or data[:3] == codecs.BOM_UTF8:
        data = bytes(data).decode(encoding, errors="replace").encode()
    at, opening, done = 0, b"", 0
    if found := _LIST_OPENING.match(data[:HEAD_BYTES]):
        at, opening = found.end(), b"[" if found[1] else b'{"traceEvents":['
    while opening and (cut := _NEXT_EVENT.search(data, at + _BATCH_BYTES)):
        text = data[at : cut.start() + 1]
        try:
            taken = repeats.add(text) if repeats else 0
            batch = [] if taken else _decode(b"".join((b"[", text, b"]")))
        except _BROKEN:
            break
        yield batch
        if data is content.data:
            content.release(at, cut.end())
        at, done = cut.end(), done + taken + len(batch)
    rest = opening + data[at:]
    try:
        yield _decode(rest)
    except _BROKEN as error:
        batch = _whole_events(rest, str(error))
        if not batch and not done:
            cause = f"the JSON is broken ({error})"
            raise UnreadableError(content.name, cause, "Copy the capture again.") from error
        damage.append(f"the JSON is cut off or invalid after {done + len(batch):,} events")
        yield batch


def _whole_events(data: bytes, error: str) -> list[Event]:
    """The events before the place where decoding stopped."""
    position = re.search(r"\(byte (\d+)\)", error)
    stop = int(position[1]) if position else len(data)
    window = max(stop - (1 << 16), 0)
    ends = [window + found.start() + 1 for found in _BETWEEN_EVENTS.finditer(data[window:stop])]
    closing = b"]" if data[:256].lstrip().startswith(b"[") else b"]}"
    for end in ends[::-1][:3]:
        with suppress(*_BROKEN):
            return _decode(data[:end] + closing)
    return []


def _decode(data: bytes) -> list[Event]:
    try:
        decoded = msgspec.json.decode(data, type=_Document | list[Event], strict=False)
    except UnicodeDecodeError:
        return _decode(data.decode(errors="replace").encode())
    except msgspec.ValidationError:  # valid JSON with a field of the wrong type costs one event
        loose = msgspec.json.decode(data, type=_LooseDocument | list[msgspec.Raw])
        return list(map(_decode_one, loose if isinstance(loose, list) else loose.traceEvents))
    events: list[Event] = decoded if isinstance(decoded, list) else decoded.traceEvents
    return events


def _decode_one(data: msgspec.Raw) -> Event:
    try:
        return msgspec.json.decode(data, type=Event, strict=False)
    except (msgspec.ValidationError, UnicodeDecodeError):
        return Event(ph=_INVALID)
