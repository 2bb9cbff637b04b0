"""The buffer assignment: where the compiler put each value, and when it is live."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from xtrace.hlo.shapes import Numbers
from xtrace.inputs.readers.messages import decode, text

# The kinds of a heap event.
ALLOC, FREE, SHARE_WITH = 0, 1, 2


class LogicalBuffer(NamedTuple):
    id: int
    size: int
    color: int  # its memory space
    instruction_id: int  # of its defining instruction; see `Program.instruction_with_id`
    instruction_name: str  # old programs state this instead of the id
    shape_index: Numbers  # into that instruction's shape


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
    buffer_ids: tuple[int, ...]  # of those that lie in it, at one time or another

    @property
    def is_permanent(self) -> bool:
        """Held from the program's start to its end."""
        is_argument = self.parameter_number is not None
        return is_argument or self.is_constant or self.is_thread_local or self.maybe_live_out


# Its kind, its buffer's id and, for SHARE_WITH, the id of the buffer whose memory that takes.
HeapEvent = tuple[int, int, int]


class BufferAssignment:
    """Every summary replays one, so its parts become Python objects only when asked for."""

    def __init__(self, encoded: bytes) -> None:
        self._message = decode("BufferAssignment", encoded)
        self.is_estimate: bool = self._message.is_estimate  # and not the compiler's own

    @cached_property
    def sizes(self) -> Mapping[int, int]:
        """The size of each buffer, by its id."""
        return {buffer.id: buffer.size for buffer in self._message.logical_buffers}

    @cached_property
    def buffers(self) -> Mapping[int, LogicalBuffer]:
        """By id."""
        return _Buffers({buffer.id: buffer for buffer in self._message.logical_buffers})

    @cached_property
    def allocations(self) -> list[Allocation]:
        return list(map(_allocation, self._message.buffer_allocations))

    def places(self) -> dict[int, tuple[int, int]]:
        """The offset and the size of each buffer in its allocation."""
        holders = self._message.buffer_allocations
        return {a.logical_buffer_id: (a.offset, a.size) for each in holders for a in each.assigned}

    @cached_property
    def heap_traces(self) -> list[list[HeapEvent]]:
        """The allocation that a trace states is often wrong. Take that of its first buffer."""
        return [
            [(event.kind, event.buffer_id, event.share_with_canonical_id) for event in trace.events]
            for trace in self._message.heap_simulator_traces
        ]


class _Buffers(Mapping[int, LogicalBuffer]):
    def __init__(self, messages: dict[int, Any]) -> None:
        self._messages = messages

    def __getitem__(self, key: int) -> LogicalBuffer:
        buffer = self._messages[key]
        place = buffer.defined_at
        name, index = text(place.instruction_name), tuple(place.shape_index)
        return LogicalBuffer(key, buffer.size, buffer.color, place.instruction_id, name, index)

    def __iter__(self) -> Iterator[int]:
        return iter(self._messages)

    def __len__(self) -> int:
        return len(self._messages)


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
        tuple(assigned.logical_buffer_id for assigned in allocation.assigned),
    )
