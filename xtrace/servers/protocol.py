"""The messages of `proto/service`, from a private pool so that they clash with nobody's."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, message_factory

from xtrace.readers import wire

PROFILE = "/tensorflow.ProfilerService/Profile"
TERMINATE = "/tensorflow.ProfilerService/Terminate"


class Reply(NamedTuple):
    is_empty: bool
    xspace: memoryview | None


@cache
def _classes() -> dict[str, Any]:
    encoded = Path(__file__).with_name("service.binpb").read_bytes()
    return message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(encoded).file)


def message_class(name: str) -> Any:
    return _classes()[f"tensorflow.{name}"]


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
