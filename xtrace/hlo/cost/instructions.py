"""The cost of any instruction, by the rules of XLA's own cost analysis where it has sound ones."""

from __future__ import annotations

import math
from collections.abc import Hashable

from xtrace.base.limits import MAX_CALL_LEVELS
from xtrace.hlo.attributes import WindowDimension
from xtrace.hlo.cost import kernels, loops, matmuls, memory
from xtrace.hlo.cost.model import FREE, UNCOUNTED, Cost, total
from xtrace.hlo.cost.opcodes import (
    APPLYING,
    BOOKKEEPING,
    ELEMENTWISE,
    MATMULS,
    MOVING,
    TRANSCENDENTAL,
    UNTOLD,
)
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.program import LOCAL_IDS, Computation, Program
from xtrace.hlo.shapes import UNKNOWN, Shape
from xtrace.inputs.readers.messages import BrokenBytes, decode

_MOST_WORK = 1e30  # nested loops of a broken program could overflow a float
_NO_ARITHMETIC = BOOKKEEPING | MOVING | TRANSCENDENTAL
# In a fusion of only these, it does not matter which member feeds which.
_PLAIN = frozenset(
    opcode.encode()
    for opcode in ELEMENTWISE | TRANSCENDENTAL | BOOKKEEPING | {"broadcast", "copy", "transpose"}
)
_OPAQUE = frozenset({b"fusion", b"call", b"custom-call", b"map", b"scan", b"while", b"conditional"})


class Costs:
    """Remembers each fusion by its form, since the layers of a model repeat theirs.

    A cost is that of one execution on one device, or None where it cannot be known.
    """

    def __init__(self) -> None:
        self._fusions: dict[Hashable, Cost | None] = {}
        self._bodies: dict[tuple[Computation, bool], Cost | None] = {}
        self._reads: memory.Reads = {}
        self._level = 0

    def of(self, instruction: Instruction) -> Cost | None:
        """A loop or a call includes its body. An async pair's work counts at its start."""
        opcode = instruction.opcode
        if opcode == "fusion":
            called = instruction.called
            return self._fusion(called[0]) if called else None
        if opcode in BOOKKEEPING or opcode.endswith(("-done", "-update")):
            return FREE
        if opcode in UNTOLD or not opcode:
            return None
        if opcode == "custom-call":
            return kernels.custom_call(instruction)
        if opcode in ("call", "async-start", "while"):
            trips = loops.trip_count(instruction) if opcode == "while" else 1
            cost = total(self._body(body, in_memory=True) for body in instruction.called)
            if cost is None or trips is None or not instruction.called:
                return None
            work = max(cost.known_flops or 0, cost.bytes) * trips
            return cost.times(trips) if work < _MOST_WORK else None
        if opcode.endswith("-start"):
            return memory.of_transfer(instruction)
        shapes = [instruction.shape, *(operand.shape for operand in instruction.operands)]
        if any(shape.dtype == UNKNOWN for shape in shapes):
            return None  # as in a line of text that is cut off
        return total([self._arithmetic(instruction), memory.of_instruction(instruction)])

    def of_program(self, program: Program) -> Cost | None:
        """The cost of one launch."""
        return self._body(program.entry, in_memory=True) if program.entry else None

    def _fusion(self, body: Computation) -> Cost | None:
        form = _form(body)
        if form not in self._fusions:
            work = self._body(body, in_memory=False)
            self._fusions[form] = total([work, memory.of_fusion(body, self._reads)])
        return self._fusions[form]

    def _body(self, body: Computation, in_memory: bool) -> Cost | None:
        """The sum of its instructions. Those of a fusion or a reducer keep values in registers."""
        key = body, in_memory
        if key not in self._bodies:
            self._bodies[key] = None  # so that a body which calls itself ends as unknown
            if self._level < MAX_CALL_LEVELS and body.instructions:
                self._level += 1
                cost_of = self.of if in_memory else self._arithmetic
                self._bodies[key] = total(map(cost_of, body.instructions))
                self._level -= 1
        return self._bodies[key]

    def _arithmetic(self, instruction: Instruction) -> Cost | None:
        opcode = instruction.opcode
        if opcode in _NO_ARITHMETIC:
            return FREE
        if opcode in ELEMENTWISE:
            return _counted(
                instruction.shape.size * (2 if opcode == "fma" else 1), instruction.shape
            )
        if opcode in ("fusion", "call"):
            return total(self._body(body, in_memory=False) for body in instruction.called)
        if opcode == "custom-call":
            cost = kernels.custom_call(instruction)
            return cost._replace(bytes=0, hbm_bytes=0) if cost else UNCOUNTED
        if opcode not in MATMULS and opcode not in APPLYING:
            return UNCOUNTED
        operands = [operand.shape for operand in instruction.operands]
        if not operands:
            return None
        if opcode in MATMULS:
            return _matmul(instruction, operands)
        if opcode == "sort":
            size = operands[0].size
            return _counted(size * max(size - 1, 0).bit_length(), operands[0])
        applications = _applications(instruction, operands)
        if applications is None:
            return UNCOUNTED
        # Text does not have the function that is applied. Nearly always it is one add or maximum.
        each = total(self._body(body, in_memory=False) for body in instruction.called[:1])
        return each and _counted(
            applications * (each.flops if instruction.called else 1), operands[0]
        )


def _counted(flops: float, values: Shape) -> Cost:
    # Work outside matmuls is held against the best rate that its type has.
    return Cost(flops, dtype="tf32" if values.dtype == "f32" else values.dtype)


def _matmul(instruction: Instruction, operands: list[Shape]) -> Cost | None:
    if len(operands) < 2:
        return None
    lhs, rhs = operands[:2]
    if instruction.opcode == "convolution":
        axes, window = instruction.convolution, instruction.window
        flops = matmuls.convolution_flops(lhs, rhs, instruction.shape, axes, window)
    elif instruction.opcode == "dot-general" and instruction.dot is None:
        return UNCOUNTED
    else:
        flops = matmuls.dot_flops(lhs, rhs, instruction.dot)
    return matmuls.as_cost(flops, lhs, rhs, matmuls.is_highest(instruction), instruction.algorithm)


def _applications(instruction: Instruction, operands: list[Shape]) -> int | None:
    """How often a reduction or the like applies its function."""
    opcode, results = instruction.opcode, next(instruction.shape.arrays(), Shape()).size
    window = Shape(
        dimensions=tuple(axis.size for axis in instruction.window[: matmuls.MOST_AXES])
    ).size
    if opcode == "reduce":
        return max(operands[0].size - results, 0)
    if opcode == "reduce-window":
        return _window_applications(instruction.window, operands[0], results, window)
    if opcode == "select-and-scatter" and len(operands) > 1:
        return operands[1].size * window
    if opcode == "scatter":
        return operands[-1].size
    if opcode == "scan":  # its function takes a whole slice, or else single values
        taken = [p.shape.size for body in instruction.called[:1] for p in body.parameters[:1]]
        return operands[0].size // max((*taken, 1))
    if opcode in ("all-reduce", "collective-reduce", "reduce-scatter"):
        return sum(array.size for array in instruction.shape.arrays())
    return results if opcode == "map" else None


def _window_applications(
    window: tuple[WindowDimension, ...], values: Shape, results: int, taps: int
) -> int:
    """A window that spans a whole axis from every position is the TPU's reduce and broadcast."""
    wide = [(w, size) for w, size in zip(window, values.dimensions, strict=False) if w.size > 1]
    if len(wide) == 1:
        ((along, size),) = wide
        if size > 0 and along.size == 2 * size - 1 and along.padding_low == size - 1:
            return results // size * (size - 1)
    return results * max(taps - 1, 0)


def _form(body: Computation) -> Hashable:
    """Equal for fusions of equal cost, and far quicker to read than their members."""
    try:
        members = decode("ComputationForm", body.encoded).instructions
    except BrokenBytes:
        return body
    opcodes = members.opcode[:]
    if _PLAIN.issuperset(opcodes):
        return (*opcodes, *members.shape[:])
    if not _OPAQUE.isdisjoint(opcodes):
        return body
    positions = {key % LOCAL_IDS: position for position, key in enumerate(members.id)}
    wiring = (positions.get(key % LOCAL_IDS, math.inf) for key in members.operand_ids)
    attributes = (
        members.window,
        members.convolution_dimension_numbers,
        members.dot_dimension_numbers,
        members.ragged_dot_dimension_numbers,
        members.precision_config,
    )
    return (*opcodes, *members.shape, *wiring, *map(tuple, attributes))
