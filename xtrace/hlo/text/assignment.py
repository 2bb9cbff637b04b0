"""Reads the buffer assignment and the live ranges that a dump has beside a module's text."""

from __future__ import annotations

import re
from itertools import pairwise
from typing import Any

from xtrace.hlo.buffers import liveness
from xtrace.hlo.instruction import CONTROL_FLOW_OPCODES, Instruction
from xtrace.hlo.program import Program
from xtrace.hlo.shapes import TUPLE, Numbers, numbers
from xtrace.hlo.text import syntax
from xtrace.hlo.text.syntax import BadText
from xtrace.inputs.readers.messages import message_class, text

_PLACE = r"([\w.-]+) ?(?:\{([\d,]*)\})?"
_ALLOCATION = re.compile(r"allocation (\d{1,9}): (?:0x[0-9a-f]+, )?size (\d{1,18})(.*):")
_VALUE = re.compile(
    rf"\s*value: <(\d{{1,18}}) {_PLACE}[^>]*> \(size=(\d{{1,18}}),offset=(\d{{1,18}})\)"
    r"(?P<tuple>: \()?"
)
_COLOR = re.compile(r", color (\d{1,9})")
_PARAMETER = re.compile(r", parameter (\d{1,9})")
_SHAPE_INDEX = re.compile(r"at ShapeIndex \{([\d,]*)\}")
_STEP = re.compile(r"^ +\d+:([\w.-]+) *$", re.MULTILINE)
_RANGE = re.compile(rf"^ +{_PLACE}:(\d{{1,9}})-(\d{{1,9}}) *$", re.MULTILINE)
# These have memory of their own wherever they run.
_WRITERS = {"fusion", "dot", "convolution"}
_REMEDY = "Copy the whole dump again."

_Place = tuple[str, Numbers]  # an instruction's name, and an index into its shape


def read(program: Program, assignment: bytes, live_ranges: bytes | None) -> bytes:
    """A BufferAssignment. Old dumps have the ranges in the same file. Raises `BadText`."""
    stated = text(syntax.plain(assignment))
    lives = text(syntax.plain(live_ranges)) if live_ranges else stated
    lives = lives[max(lives.rfind("HloLiveRange"), 0) :]
    message = message_class("BufferAssignment")()
    places, tables = _read_allocations(stated.partition("\nUsed values:")[0], message)
    hidden = _hidden_by_shorthand(program, _STEP.findall(lives))
    holders = set()
    for buffer in message.logical_buffers:
        name, index = places[buffer.id]
        instruction = hidden.get(name) or program.instruction(name)
        holders.add(instruction)
        # An id is found without reading every fusion, which a name may need.
        buffer.defined_at.instruction_id = getattr(instruction, "id", -1)
        buffer.defined_at.shape_index.extend(index)
    _check(program, holders, message)
    ranges = {(n, numbers(at)): (int(a), int(b)) for n, at, a, b in _RANGE.findall(lives)}
    _add_traces(message, {key: ranges[at] for key, at in places.items() if at in ranges}, tables)
    result: bytes = message.SerializeToString()
    return result


def _read_allocations(stated: str, message: Any) -> tuple[dict[int, _Place], set[int]]:
    """Returns where each buffer is defined, and which are only the pointers of a tuple."""
    places: dict[int, _Place] = {}
    allocation, tables = None, set()
    for line in stated.split("\n"):
        if allocation is not None and (value := _VALUE.match(line)):
            key, size = int(value[1]), int(value[4])
            places[key] = value[2], numbers(value[3] or "")
            if value["tuple"]:
                tables.add(key)
            message.logical_buffers.add(id=key, size=size, color=allocation.color)
            allocation.assigned.add(logical_buffer_id=key, size=size, offset=int(value[5]))
        elif found := _ALLOCATION.match(line.strip()):
            words = found[3]
            color, parameter, index = (p.search(words) for p in (_COLOR, _PARAMETER, _SHAPE_INDEX))
            allocation = message.buffer_allocations.add(
                index=int(found[1]),
                size=int(found[2]),
                color=int(color[1]) if color else 0,
                is_entry_computation_parameter=bool(parameter),
                parameter_number=int(parameter[1]) if parameter else 0,
                parameter_shape_index=numbers(index[1]) if index else (),
                is_constant=", constant" in words,
                is_thread_local=", thread-local" in words,
                maybe_live_out=", maybe-live-out" in words,
            )
    return places, tables


def _hidden_by_shorthand(program: Program, sequence: list[str]) -> dict[str, Instruction]:
    """The work of an async start, by the name that a `slice-start` or the like leaves out.

    It comes right before its start in the sequence.
    """
    hidden = {}
    starts = {
        start.name: start.called[0].root
        for computation in program.running()
        for start in computation.instructions
        if start.opcode == "async-start" and start.called
    }
    for name, following in pairwise(sequence):
        if (work := starts.get(following)) and work.name == f"{following}.work":
            hidden[name] = work
    return hidden


def _check(program: Program, holders: set[Instruction | None], message: Any) -> None:
    """The file has no mark at its end, and one that is cut off would only give a lower peak."""
    if not message.buffer_allocations:
        raise BadText("it lists no allocation", _REMEDY)
    for computation in program.reach(
        [program.entry] if program.entry else [], CONTROL_FLOW_OPCODES
    ):
        for op in computation.instructions:
            is_argument = op.opcode == "parameter" and computation is program.entry
            if op not in holders and (is_argument or op.opcode in _WRITERS):
                shape = op.shape
                if shape.bytes and (is_argument or shape.dtype != TUPLE):
                    cause = (
                        f"it has no buffer for {op.name}, so it is cut off or of another program"
                    )
                    raise BadText(cause, _REMEDY)


def _add_traces(message: Any, ranges: dict[int, tuple[int, int]], tables: set[int]) -> None:
    """Like the compiler's, they leave out `tables`. If a range is missing, the schedule has to tell."""
    traces = []
    for each in message.buffer_allocations:
        is_held = each.is_entry_computation_parameter or each.maybe_live_out
        if not (is_held or each.is_constant or each.is_thread_local):
            arrays = (a for a in each.assigned if a.logical_buffer_id not in tables)
            places = {a.logical_buffer_id: (a.offset, a.size) for a in arrays}
            if any(key not in ranges and size for key, (_, size) in places.items()):
                return
            traces.append(liveness.events(ranges, places))
    for events in traces:
        liveness.add_trace(message, events)
