"""The messages of `proto/service`, from a private pool so that they clash with nobody's."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from xtrace.inputs.readers import wire
from xtrace.inputs.readers.messages import BrokenBytes, classes_in
from xtrace.inputs.sources.content import Content
from xtrace.recording.exchange import Order
from xtrace.recording.options import split

PROFILE = "/tensorflow.ProfilerService/Profile"
TERMINATE = "/tensorflow.ProfilerService/Terminate"
_VALUE_FIELDS = {str: "string_value", bool: "bool_value", int: "int64_value"}
_WAY_TO_EVENTS = (1, 3, 4)  # the fields `XSpace.planes`, `XPlane.lines` and `XLine.events`

message_class = classes_in(Path(__file__).with_name("service.binpb"), "tensorflow")


class Reply(NamedTuple):
    is_empty: bool
    xspace: memoryview | None


def profile_request(order: Order, **fields: str | bool) -> bytes:
    duration_ms = round(order.duration_s * 1000)
    named, advanced = split(order.options)
    options = {
        **named,
        "version": 1,
        "start_timestamp_ns": order.start_ns,
        "duration_ms": duration_ms,
        "advanced_configuration": {
            name: {_VALUE_FIELDS[type(value)]: value} for name, value in advanced.items()
        },
    }
    request = message_class("ProfileRequest")(duration_ms=duration_ms, opts=options, **fields)
    return bytes(request.SerializeToString())


def terminate_request(session_id: str) -> bytes:
    return bytes(message_class("TerminateRequest")(session_id=session_id).SerializeToString())


def read_reply(data: bytes) -> Reply:
    """Decoding it with protobuf would copy the capture twice."""
    declared = message_class("ProfileResponse").DESCRIPTOR.fields_by_name
    is_empty, xspace = False, None
    for field in wire.fields(data, 0, len(data)):
        if field.number == declared["empty_trace"].number:
            is_empty = bool(field.value)
        elif field.number == declared["xspace"].number:
            xspace = memoryview(data)[field.begin : field.end]
    return Reply(is_empty, xspace)


def has_events(xspace: Path) -> bool:
    """What the frameworks' servers report as `empty_trace`. Damage is for the reader to name."""
    with xspace.open("rb") as file:
        data = Content(xspace.name, file).data

    def holds(way: tuple[int, ...], begin: int, end: int) -> bool:
        parts = (field for field in wire.fields(data, begin, end) if field.number == way[0])
        return any(len(way) == 1 or holds(way[1:], part.begin, part.end) for part in parts)

    try:
        return holds(_WAY_TO_EVENTS, 0, len(data))
    except BrokenBytes:
        return True
