"""Reads the `.trace` protobuf of early profilers, which holds what `trace.json` holds."""

from __future__ import annotations

from itertools import islice

from xtrace.base.errors import UnreadableError
from xtrace.inputs.readers import wire
from xtrace.inputs.readers.event_list import FIELDS, Arguments, Event, EventList
from xtrace.inputs.readers.messages import BrokenBytes, decode, text
from xtrace.inputs.readers.model import Capture
from xtrace.inputs.sources.content import Content

_BATCH_EVENTS = 10_000


def read(content: Content) -> Capture:
    capture = Capture("legacy", [])
    whole = 0
    try:
        for field in wire.fields(content.data, 0, len(content.data)):
            whole = field.end if field.end <= len(content.data) else whole
    except BrokenBytes as error:
        capture.damage.append(f"after {whole:,} bytes {error}")
    try:
        trace = decode("LegacyTrace", bytes(content.data[:whole]))
    except BrokenBytes as error:
        raise UnreadableError(content.name, str(error), "Copy the capture again.") from error
    plane_names = {device.key: text(device.value.name) for device in trace.devices}
    line_names = {
        (device.key, resource.key): text(resource.value.name)
        for device in trace.devices
        for resource in device.value.resources
    }
    fields = {stat.encode(): field for stat, field in FIELDS.items()}
    events = (
        Event(
            pid=event.device_id,
            tid=event.resource_id,
            name=text(event.name),
            ts=event.timestamp_ps,
            dur=event.duration_ps,
            args=Arguments(**{fields[a.key]: text(a.value) for a in event.args if a.key in fields}),
        )
        for event in trace.trace_events
    )
    listed = EventList(ps_per_unit=1)
    while batch := list(islice(events, _BATCH_EVENTS)):
        listed.add(batch)
    capture.planes = list(listed.planes(plane_names, line_names))
    return capture
