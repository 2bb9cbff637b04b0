"""Reads `trace.json`, the Chrome trace that XLA's profiler writes beside the protobuf."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress

import msgspec

from xtrace import limits
from xtrace.errors import UnreadableError
from xtrace.readers.event_list import Document, Event, planes_of
from xtrace.readers.model import Capture
from xtrace.sources.content import Content

# The profiler stops at one of these counts and leaves no marker.
EVENT_CAPS = (1_000_000, 5_000_000)
_OPENING = re.compile(r'\s*(\{\s*"|\[\s*\{)')
_TRACE_KEY = re.compile(r'"(traceEvents|displayTimeUnit|ph)"\s*:')
_BETWEEN_EVENTS = re.compile(rb"\}\s*(,\s*(\{|$)|\]?\s*$)")
_XLA_PLANE = re.compile(r"/(device|host|custom):")


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if head[1:2] == b"\0" or head[:1] == b"\0":
        return "utf-16-le" if head[:1] != b"\0" else "utf-16-be"
    return "utf-8-sig"


def sniff(head: bytes) -> bool:
    opening = head.decode(_encoding(head), errors="replace")
    return bool(_OPENING.match(opening) and _TRACE_KEY.search(opening))


def read(content: Content) -> Capture:
    if len(content.data) > limits.MAX_JSON_BYTES:
        raise UnreadableError(
            content.name,
            f"the JSON is larger than {limits.MAX_JSON_BYTES >> 30} GiB",
            "Use the .xplane.pb of this capture.",
        )
    capture = Capture("json", [])
    events = _events(content, capture.damage)
    plane_names: dict[int | str, str] = {}
    line_names: dict[tuple[int | str, int | str], str] = {}
    spans = []
    for event in events:
        if event.ph == "X":
            spans.append(event)
        elif event.ph == "M" and event.args is not None and event.args.name is not None:
            if event.name == "process_name":
                # XProf's viewer puts the host before the plane's name.
                name = str(event.args.name)
                found = _XLA_PLANE.search(name)
                plane_names[event.pid] = name[found.start() :] if found else name
            elif event.name == "thread_name":
                line_names[event.pid, event.tid] = " ".join(str(event.args.name).split())
    if not any(map(_XLA_PLANE.match, plane_names.values())):
        raise UnreadableError(
            content.name,
            capture.damage[0] if capture.damage else "it is a Chrome trace, but not one from XLA",
            "Give the .xplane.pb or .trace.json.gz that the JAX or PyTorch/XLA profiler wrote.",
        )
    capture.planes = planes_of(spans, plane_names, line_names, ps_per_unit=1e6)
    capture.event_cap = len(spans) if len(spans) in EVENT_CAPS else None
    return capture


def _events(content: Content, damage: list[str]) -> list[Event]:
    data: bytes | memoryview = content.data
    encoding = _encoding(bytes(data[:4]))
    if encoding != "utf-8-sig" or data[:3] == codecs.BOM_UTF8:
        data = bytes(data).decode(encoding, errors="replace").encode()
    try:
        try:
            return _decode(data)
        except UnicodeDecodeError:
            data = bytes(data).decode(errors="replace").encode()
            return _decode(data)
    except (msgspec.DecodeError, RecursionError) as error:
        cause = str(error)
    # Keep the events before the place where decoding stopped.
    position = re.search(r"\(byte (\d+)\)", cause)
    stop = int(position[1]) if position else len(data)
    window = max(stop - (1 << 16), 0)
    ends = [window + found.start() + 1 for found in _BETWEEN_EVENTS.finditer(data[window:stop])]
    closing = b"]" if bytes(data[:256]).lstrip().startswith(b"[") else b"]}"
    for end in ends[::-1][:3]:
        with suppress(msgspec.DecodeError, RecursionError, UnicodeDecodeError):
            events = _decode(bytes(data[:end]) + closing)
            damage.append(f"the JSON is cut off or invalid after {len(events):,} events")
            return events
    raise UnreadableError(content.name, f"the JSON is broken ({cause})", "Copy the capture again.")


def _decode(data: bytes | memoryview) -> list[Event]:
    decoded = msgspec.json.decode(data, type=Document | list[Event], strict=False)
    events: list[Event] = decoded if isinstance(decoded, list) else decoded.traceEvents
    return events
