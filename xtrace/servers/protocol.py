"""The messages of `proto/service`, from a private pool so that they clash with nobody's."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from xtrace.readers import wire
from xtrace.readers.messages import classes_in

PROFILE = "/tensorflow.ProfilerService/Profile"
TERMINATE = "/tensorflow.ProfilerService/Terminate"

message_class = classes_in(Path(__file__).with_name("service.binpb"), "tensorflow")


class Reply(NamedTuple):
    is_empty: bool
    xspace: memoryview | None


def profile_request(start_ns: int, duration_ms: int, **fields: str | bool) -> bytes:
    options = {
        "version": 1,
        "host_tracer_level": 2,
        "device_tracer_level": 1,
        "python_tracer_level": 0,  # tracing every call slows the host enough to starve the device
        "include_dataset_ops": True,
        "enable_hlo_proto": True,
        "start_timestamp_ns": start_ns,
        "duration_ms": duration_ms,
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
