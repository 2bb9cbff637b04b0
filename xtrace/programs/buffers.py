"""The buffer assignment: where the compiler put each value, and when it is live."""

from __future__ import annotations

from typing import Any, NamedTuple

from xtrace.programs.shapes import Numbers
from xtrace.readers.messages import decode, text

# The kinds of a heap event.
ALLOC, FREE, SHARE_WITH = 0, 1, 2


class LogicalBuffer(NamedTuple):
    id: int
    size: int
    color: int  # its memory space
    instruction_id: int  # that defines it; see `Program.instruction_with_id`
    instruction_name: str  # which old programs state instead
    shape_index: Numbers  # into that instruction's shape


class Assigned(NamedTuple):
    buffer_id: int
    offset: int
    size: int


class Allocation(NamedTuple):
    number: int
    size: int
    color: int
    parameter_number: int | None  # if it is a parameter of the program
    parameter_shape_index: Numbers
    is_constant: bool
    is_thread_local: bool
    is_tuple: bool
    maybe_live_out: bool
    assigned: tuple[Assigned, ...]


class HeapEvent(NamedTuple):
    kind: int
    buffer_id: int
    instruction_name: str  # at which it happens
    shared_with: int  # a buffer's id, for SHARE_WITH


class BufferAssignment(NamedTuple):
    buffers: dict[int, LogicalBuffer]  # by id
    allocations: list[Allocation]
    # The allocation that a trace states is often wrong. Take that of its first event's buffer.
    heap_traces: list[list[HeapEvent]]


def read(encoded: bytes) -> BufferAssignment:
    message = decode("BufferAssignment", encoded)
    return BufferAssignment(
        {buffer.id: buffer for buffer in map(_buffer, message.logical_buffers)},
        list(map(_allocation, message.buffer_allocations)),
        [list(map(_event, trace.events)) for trace in message.heap_simulator_traces],
    )


def _buffer(buffer: Any) -> LogicalBuffer:
    place = buffer.defined_at
    name, index = text(place.instruction_name), tuple(place.shape_index)
    return LogicalBuffer(buffer.id, buffer.size, buffer.color, place.instruction_id, name, index)


def _allocation(allocation: Any) -> Allocation:
    return Allocation(
        allocation.index,
        allocation.size,
        allocation.color,
        allocation.parameter_number if allocation.is_entry_computation_parameter else None,
        tuple(allocation.parameter_shape_index),
        allocation.is_constant,
        allocation.is_thread_local,
        allocation.is_tuple,
        allocation.maybe_live_out,
        tuple(Assigned(a.logical_buffer_id, a.offset, a.size) for a in allocation.assigned),
    )


def _event(event: Any) -> HeapEvent:
    name = text(event.instruction_name)
    return HeapEvent(event.kind, event.buffer_id, name, event.share_with_canonical_id)
