"""Follows a value through the instructions that only pass it on: tuples, loops, calls and copies."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from xtrace.base.memo import remembered
from xtrace.hlo.instruction import CONTROL_FLOW_OPCODES, PASSIVE_OPCODES, Instruction
from xtrace.hlo.program import Computation, Program
from xtrace.hlo.shapes import Numbers, Shape

# No walk looks at more instructions than this, which keeps the work linear in the buffers.
_MOST_STEPS = 200
_SAME_VALUE = frozenset({"bitcast", "opt-barrier", "add-dependency"})
_PLUMBING = _SAME_VALUE | CONTROL_FLOW_OPCODES | {"tuple", "get-tuple-element"}
# These give their first operand's numbers, or some of them, another place, order or type.
_MOVES = frozenset(
    {
        *("copy", "copy-start", "copy-done", "convert", "bitcast-convert", "reshape", "transpose"),
        *("slice", "dynamic-slice", "broadcast", "pad", "async-start", "async-done"),
        *("all-gather", "all-gather-start", "all-gather-done", "all-to-all"),
        *("collective-permute", "collective-permute-start", "collective-permute-done"),
    }
)
# What a fusion that only moves a value can hold; the index of a slice takes some arithmetic.
_IDLE = _MOVES | PASSIVE_OPCODES | {"custom-call", "add", "compare", "select", "subtract"}
# The TPU compiler's own calls that do the same.
_MOVING_CALLS = ("ConcatBitcast", "AsyncCollective")


class Value(NamedTuple):
    instruction: Instruction
    part: Numbers = ()  # its shape index


class Flow:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._callers: dict[Computation, Instruction] = {}
        self._operands: dict[Instruction, Sequence[Instruction]] = {}
        self._places: dict[Instruction, dict[Instruction, list[int]]] = {}  # of a user's operands
        self._takers: dict[Instruction, dict[int | None, list[Instruction]]] = {}  # by element
        self._parameters: dict[Computation, list[Instruction]] = {}
        self._tuple_shape: Callable[[Instruction], Shape] = cache(attrgetter("shape"))
        self._holds = cache(_opcodes_in)
        self._roots: dict[Computation, Instruction | None] = {}
        for computation in program.running():
            for instruction in computation.instructions:
                if instruction.opcode in CONTROL_FLOW_OPCODES:
                    self._callers.update(dict.fromkeys(instruction.called, instruction))

    def is_argument(self, instruction: Instruction) -> bool:
        return instruction.opcode == "parameter" and instruction.computation is self._program.entry

    def outputs(self) -> list[Value]:
        """The program's result and each part of it, at any depth."""
        root = self._program.entry.root if self._program.entry else None
        return [Value(root, part) for part in _parts(root.shape)] if root else []

    def shape(self, value: Value) -> Shape:
        """That of a tuple is remembered, because each of its thousands of parts asks for it."""
        instruction, part = value
        return self._tuple_shape(instruction).at(part) if part else instruction.shape

    def writer(self, value: Value) -> Value:
        """Where the value is computed. For one that a loop carries, that is in the loop's body."""
        entered: set[Value] = set()
        for _ in range(_MOST_STEPS):
            earlier = self._passed_from(value, entered)
            if earlier is None:
                break
            value = earlier
        return value

    def origin(self, value: Value) -> Value:
        """Like `writer`, but it also looks behind copies, and behind fusions that only copy."""
        outermost: Value | None = None  # the fusion that the walk is in
        entered: set[Value] = set()
        for _ in range(_MOST_STEPS):
            instruction = value.instruction
            earlier = self._passed_from(value, entered)
            if earlier is None and _moves(instruction):
                earlier = self._operand(instruction, 0)
            elif instruction.opcode == "fusion" and (
                value.part or self._holds(instruction) <= _IDLE
            ):
                outermost = outermost or value
                earlier = self._result(instruction, value.part)
            if earlier is None:
                break
            if outermost and earlier.instruction.computation is outermost.instruction.computation:
                outermost = None
            value = earlier
        return outermost or value

    def ancestors(self, value: Value, through: Callable[[Instruction], bool]) -> Iterator[Value]:
        """The value and what it is made of, by copies and by these ops, the nearest first."""
        pending, seen = [value], {value}
        for value in pending:
            yield value
            instruction, part = value
            if instruction.opcode == "while":
                earlier = [self._result(instruction, part), self._operand(instruction, 0, part)]
            elif instruction.opcode == "fusion":
                earlier = [self._result(instruction, part)]
            elif _moves(instruction):
                earlier = [self._operand(instruction, 0)]
            elif through(instruction):
                earlier = list(map(Value, self.operands(instruction)))
            else:
                earlier = [self._passed_from(value, set())]
            for each in filter(None, earlier):
                if each not in seen and len(seen) < _MOST_STEPS:
                    seen.add(each)
                    pending.append(each)

    def stacked(self, value: Value) -> Value | None:
        """What a loop writes into one slice of the value, if it does."""
        writer = value.instruction
        if writer.opcode == "fusion" and "dynamic-update-slice" in self._holds(writer):
            value = self.writer(self._result(writer, value.part) or value)
        if value.instruction.opcode != "dynamic-update-slice":
            return None
        update = self._operand(value.instruction, 1)
        return update and self.origin(update)

    def readers(self, value: Value, in_fusions: bool) -> Iterator[Instruction]:
        """What computes with the value or with a copy of it, the nearest first."""
        pending, seen = deque([value]), {value}
        while pending:
            value = pending.popleft()
            later = list(self._returned_as(value))
            for user in self._users(value):
                passed = self._passed_to(user, value, in_fusions)
                later += passed
                if not passed:
                    yield user
            for each in later:
                if each not in seen and len(seen) < _MOST_STEPS:
                    seen.add(each)
                    pending.append(each)

    def producers(self, value: Value) -> Iterator[Instruction]:
        """What computes the value, behind tuples, branches and calls.

        For one that a loop carries, that is both the turn before and what comes before the loop.
        """
        pending, seen = [value], {value}
        for instruction, part in pending:
            earlier = [self._passed_from(Value(instruction, part), set())]
            caller = self._control_flow_around(instruction)
            if instruction.opcode == "parameter":
                earlier = earlier if caller else []
                if caller and caller.opcode == "while":
                    earlier.append(self._operand(caller, 0, part))
            elif instruction.opcode == "conditional":
                earlier = [
                    Value(root, part) for root in map(self._root, instruction.called) if root
                ]
            if not any(earlier):
                yield instruction
            for each in filter(None, earlier):
                if each not in seen and len(seen) < _MOST_STEPS:
                    seen.add(each)
                    pending.append(each)

    def consumers(self, operand: Instruction, user: Instruction) -> Iterator[Instruction]:
        """What takes the operand next, if this user only passes it on. Later turns count too."""
        pending = self._passed_to(user, Value(operand), False) if user.opcode in _PLUMBING else []
        seen = set(pending)
        for value in pending:
            instruction, later = value.instruction, []
            caller, own = self._control_flow_around(instruction), instruction.computation
            if own and instruction is self._root(own):
                if caller is None:
                    yield instruction  # the program's result
                else:
                    later.append(Value(caller, value.part))
                if caller and caller.opcode == "while":
                    later += [Value(p, value.part) for c in caller.called for p in self._inputs(c)]
            for taker in self._users(value):
                if taker.opcode in _PLUMBING:
                    later += self._passed_to(taker, value, False)
                else:
                    yield taker
            for each in later:
                if each not in seen and len(seen) < _MOST_STEPS:
                    seen.add(each)
                    pending.append(each)

    def _control_flow_around(self, instruction: Instruction) -> Instruction | None:
        caller = self._callers.get(instruction.computation) if instruction.computation else None
        return caller if caller and caller.opcode in CONTROL_FLOW_OPCODES else None

    def operands(self, instruction: Instruction) -> Sequence[Instruction]:
        """Remembered, because a loop's tuple has thousands and each is asked for."""
        if instruction not in self._operands:
            self._operands[instruction] = instruction.operands
        return self._operands[instruction]

    def _passed_from(self, value: Value, entered: set[Value]) -> Value | None:
        instruction, part = value
        opcode = instruction.opcode
        if opcode in _SAME_VALUE:
            return self._operand(instruction, 0, part)
        if opcode == "get-tuple-element":
            return self._operand(instruction, 0, (instruction.tuple_index, *part))
        if opcode == "tuple" and part:
            return self._operand(instruction, part[0], part[1:])
        if opcode == "async-done" and (start := self._async_write(instruction)):
            return self._result(start, part)
        if opcode == "while" and value in entered:  # the body hands it on unchanged
            return self._operand(instruction, 0, part)
        if opcode in CONTROL_FLOW_OPCODES:
            entered.add(value)
            return self._result(instruction, part)
        computation = instruction.computation
        if opcode != "parameter" or computation not in self._callers:
            return None
        caller = self._callers[computation]
        if caller.opcode == "while":
            return Value(caller, part)
        if caller.opcode == "conditional":
            return self._operand(caller, 1 + caller.called.index(computation), part)
        return self._operand(caller, instruction.parameter_number or 0, part)

    def _async_write(self, done: Instruction) -> Instruction | None:
        """Its start, if it writes a slice. A GPU does so beside other work."""
        for start in self.operands(done)[:1]:
            for root in map(self._root, start.called[:1]):
                if root and root.opcode == "fusion" and "dynamic-update-slice" in self._holds(root):
                    return start
        return None

    def _passed_to(self, user: Instruction, value: Value, in_fusions: bool) -> list[Value]:
        (operand, part), opcode = value, user.opcode
        if opcode == "get-tuple-element":
            return [Value(user, part[1:])]
        if opcode in _SAME_VALUE:
            return [Value(user, part)]
        if opcode == "tuple":
            return [Value(user, (at, *part)) for at in self._positions(user, operand)]
        if _moves(user) or (opcode == "dynamic-update-slice" and in_fusions):
            return [Value(user)]
        if opcode not in CONTROL_FLOW_OPCODES and not (opcode == "fusion" and in_fusions):
            return []
        found = []
        for at in self._positions(user, operand):
            branch, number = (at - 1, 0) if opcode == "conditional" else (0, at)
            for computation in user.called[branch : branch + 1]:
                self._callers[computation] = user
                found += [Value(p, part) for p in self._inputs(computation)[number : number + 1]]
        return found

    def _inputs(self, computation: Computation) -> list[Instruction]:
        if computation not in self._parameters:
            self._parameters[computation] = computation.parameters
        return self._parameters[computation]

    def _returned_as(self, value: Value) -> Iterator[Value]:
        computation = value.instruction.computation
        if computation in self._callers and value.instruction is self._root(computation):
            yield Value(self._callers[computation], value.part)

    def _operand(self, user: Instruction, position: int, part: Numbers = ()) -> Value | None:
        operands = self.operands(user)
        return Value(operands[position], part) if 0 <= position < len(operands) else None

    def _result(self, caller: Instruction, part: Numbers) -> Value | None:
        """A conditional's last branch is taken, since its first often changes nothing."""
        called = caller.called[-1:] if caller.opcode == "conditional" else caller.called[:1]
        for computation in called:
            self._callers[computation] = caller
            if root := self._root(computation):
                return Value(root, part)
        return None

    def _root(self, computation: Computation) -> Instruction | None:
        if computation not in self._roots:
            self._roots[computation] = computation.root
        return self._roots[computation]

    def _positions(self, user: Instruction, operand: Instruction) -> Sequence[int]:
        if user not in self._places:
            places = self._places[user] = defaultdict(list)
            for position, each in enumerate(self.operands(user)):
                places[each].append(position)
        return self._places[user][operand][:_MOST_STEPS]

    def _users(self, value: Value) -> Sequence[Instruction]:
        """Without those that take another element of a tuple."""
        instruction, part = value
        if not part:
            return instruction.users[:_MOST_STEPS]
        if instruction not in self._takers:
            self._takers[instruction] = defaultdict(list)
            for user in instruction.users:
                element = user.tuple_index if user.opcode == "get-tuple-element" else None
                self._takers[instruction][element].append(user)
        takers = self._takers[instruction]
        return [*takers[part[0]][:_MOST_STEPS], *takers[None][:_MOST_STEPS]]


@remembered
def flow_of(program: Program) -> Flow:
    return Flow(program)


def _parts(shape: Shape) -> Iterator[Numbers]:
    yield ()
    for position, element in enumerate(shape.elements):
        yield from ((position, *part) for part in _parts(element))


def _opcodes_in(fusion: Instruction) -> frozenset[str]:
    """The opcodes of its members, which cost far less to read than the members."""
    return frozenset().union(*(computation.opcodes() for computation in fusion.called[:1]))


def _moves(instruction: Instruction) -> bool:
    if instruction.opcode == "custom-call":
        return instruction.custom_call_target.startswith(_MOVING_CALLS)
    return instruction.opcode in _MOVES
