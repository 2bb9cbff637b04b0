"""Works out when temporaries are live, for a buffer assignment that has no heap trace.

A program from a compile cache keeps its schedule and its buffers' offsets, which tell as much.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from xtrace.base.limits import MAX_CALL_LEVELS
from xtrace.hlo.assignment import ALLOC, FREE, SHARE_WITH, BufferAssignment, HeapEvent
from xtrace.hlo.instruction import CONTROL_FLOW_OPCODES, Instruction
from xtrace.hlo.program import Computation, Program
from xtrace.hlo.shapes import Numbers, Shape

Held = dict[Numbers, int]  # the buffer at each index of an instruction's shape
_FORWARDING = frozenset({"bitcast", "opt-barrier", "add-dependency", "domain"})
_KEPT = -1  # the index under which the start of an async pair keeps its operands live
# Where a start holds its result, if not in element 1.
_RESULT_OF_START = {"all-reduce-done": (), "copy-done": (0,), "recv-done": ()}


def heap_traces(program: Program, assignment: BufferAssignment) -> list[list[HeapEvent]]:
    """One for each temporary allocation. There are none without a schedule."""
    temporary = [each for each in assignment.allocations if not each.is_permanent]
    if not temporary or program.entry is None or program.entry.schedule is None:
        return []
    defined: dict[Instruction | None, Held] = defaultdict(dict)
    for key, buffer in assignment.buffers.items():
        name, number = buffer.instruction_name, buffer.instruction_id
        at = program.instruction(name) if name else program.instruction_with_id(number)
        defined[at][buffer.shape_index] = key
    live = LiveRanges(defined)
    live.walk(program.entry, [], 0)
    places = assignment.places()
    return [
        list(events(live.ranges, {b: places[b] for b in each.buffer_ids})) for each in temporary
    ]


def add_trace(assignment: Any, trace: Iterable[HeapEvent]) -> None:
    """To the message of a buffer assignment."""
    add = assignment.heap_simulator_traces.add().events.add
    for kind, buffer, shared_with in trace:
        add(kind=kind, buffer_id=buffer, share_with_canonical_id=shared_with)


class LiveRanges:
    """Times count the instructions of the schedule, with each loop's body once."""

    def __init__(self, defined: Mapping[Instruction | None, Held]) -> None:
        self.time = 0
        self._start: dict[int, int] = {}
        self._end: dict[int, int] = {}
        self._walked: set[Computation] = set()
        self._defined = defined

    @cached_property
    def ranges(self) -> dict[int, tuple[int, int]]:
        """After the walk: the first and the last time of each buffer."""
        return {buffer: (start, self._end[buffer]) for buffer, start in self._start.items()}

    def defined_by(self, instruction: Instruction, passed: Held, operands: list[Held]) -> Held:
        """The buffers that come to life at an instruction, which also holds those `passed` on."""
        return self._defined.get(instruction, {})

    def walk(self, computation: Computation, arguments: list[Held], depth: int) -> Held:
        """Returns the buffers of the result."""
        if computation in self._walked or depth > MAX_CALL_LEVELS:
            return {}
        self._walked.add(computation)
        held: dict[Instruction | None, Held] = {}
        for instruction in computation.schedule or computation.instructions:
            operands = [held.get(operand, {}) for operand in instruction.operands]
            passed = self._passed_on(instruction, operands, arguments, depth)
            self.time += 1
            own = self.defined_by(instruction, passed, operands)
            for buffer in own.values():
                self._start[buffer] = self._end[buffer] = self.time
            if instruction.opcode != "get-tuple-element":
                for operand in operands:
                    self._use(operand)
            held[instruction] = passed | own
        result = held.get(computation.root, {})
        self._use(result)
        return result

    def _use(self, held: Held) -> None:
        self._end.update(dict.fromkeys(held.values(), self.time))

    def _passed_on(
        self, instruction: Instruction, operands: list[Held], arguments: list[Held], depth: int
    ) -> Held:
        """The buffers that an instruction holds without defining them."""
        opcode = instruction.opcode
        if opcode == "parameter":
            number = instruction.parameter_number or 0
            return arguments[number] if 0 <= number < len(arguments) else {}
        if opcode == "tuple":
            return {(n, *at): b for n, held in enumerate(operands) for at, b in held.items()}
        if opcode == "get-tuple-element" and operands:
            arrays = _indices(instruction.shape)
            within = ((at, (instruction.tuple_index, *at)) for at in arrays)
            return {at: operands[0][whole] for at, whole in within if whole in operands[0]}
        if opcode in _FORWARDING and operands:
            return operands[0]
        if opcode.endswith("-start") or opcode == "send":
            kept = {(_KEPT, n, *at): b for n, held in enumerate(operands) for at, b in held.items()}
            for called in instruction.called[:1] if opcode == "async-start" else ():
                kept |= {(1, *at): b for at, b in self.walk(called, operands, depth + 1).items()}
            return kept
        if opcode.endswith("-update") and operands:
            return operands[0]
        if opcode.endswith("-done") and operands:
            place = _RESULT_OF_START.get(opcode, (1,))
            started = operands[0].items()
            return {at[len(place) :]: b for at, b in started if at[: len(place)] == place}
        result: Held = {}
        if opcode in CONTROL_FLOW_OPCODES:
            is_loop = opcode == "while"
            # A loop lists its body first, but its condition runs first.
            for branch, called in enumerate(instruction.called[:: -1 if is_loop else 1]):
                given = operands[branch + 1 : branch + 2] if opcode == "conditional" else operands
                result = self.walk(called, given, depth + 1)
        return result


def _indices(shape: Shape, at: Numbers = ()) -> Iterator[Numbers]:
    yield at
    for number, part in enumerate(shape.elements):
        yield from _indices(part, (*at, number))


def events(
    ranges: Mapping[int, tuple[int, int]], places: dict[int, tuple[int, int]]
) -> Iterator[HeapEvent]:
    """`places` gives the offset and the size of each buffer of one allocation."""
    known = [buffer for buffer in places if buffer in ranges]
    moments = [(ranges[b][is_end], is_end, b) for b in known for is_end in (False, True)]
    live: list[tuple[int, int]] = []  # offsets and buffers, in order
    for _, is_end, buffer in sorted(moments):
        offset, size = places[buffer]
        at = bisect_left(live, (offset, buffer if is_end else -1))
        if is_end:
            if live[at : at + 1] == [(offset, buffer)]:
                yield FREE, live.pop(at)[1], 0
            continue
        if at < len(live) and live[at][0] == offset and places[live[at][1]][1] == size:
            yield SHARE_WITH, buffer, live[at][1]
        else:
            # Whatever lay there before cannot be live any more.
            while at and sum(places[live[at - 1][1]]) > offset:
                at -= 1
            while at < len(live) and live[at][0] < offset + size:
                yield FREE, live.pop(at)[1], 0
            yield ALLOC, buffer, 0
        insort(live, (offset, buffer))
