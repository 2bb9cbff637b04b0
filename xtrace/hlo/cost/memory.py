"""The bytes that an op touches. A slice reads, and an update in place writes, only its part."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

from xtrace.hlo.cost.model import Cost, traffic, whole
from xtrace.hlo.cost.opcodes import ELEMENTWISE, REARRANGING, SLICING, TRANSCENDENTAL
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.program import Computation
from xtrace.hlo.shapes import Shape

_ONE_FOR_ONE = ELEMENTWISE | TRANSCENDENTAL | REARRANGING
_MOST_LEVELS = 4  # of fusions in fusions; a deeper one is taken to read its whole operands
_Touched = list[tuple[Shape, float]]
Reads = dict[tuple[Computation, int], list[float]]  # of an inner fusion's parameters, by level too


def of_instruction(instruction: Instruction) -> Cost:
    """The traffic of an instruction that is no fusion."""
    operands = instruction.operands
    written = _updated(instruction)
    need = instruction.shape.size if instruction.opcode in SLICING else math.inf
    needs = _needs(instruction, need, is_in_place=True)
    touched = _some(instruction.shape, math.inf if written is None else written)
    for operand, need in zip(operands, needs, strict=False):
        touched += _some(operand.shape, need)
    return traffic(touched)


def of_transfer(start: Instruction) -> Cost | None:
    """The traffic of a copy or a collective. The shape of its start holds operands and result."""
    given = [operand.shape for operand in start.operands]
    if start.opcode == "copy-start":
        result = start.shape.at([0])
    elif start.opcode == "all-reduce-start":
        result = start.shape
    elif start.opcode in ("all-gather-start", "collective-permute-start"):
        result = start.shape.at([1])
    else:
        return None
    return traffic(whole([*given, result]))


def of_fusion(body: Computation, reads: Reads) -> Cost:
    """Only its parameters and its results are in memory."""
    in_place: set[Instruction] = set()
    touched: _Touched = []
    for result in _results(body):
        update = _behind_bitcasts(result)
        written = _updated(update)
        if written is not None:
            in_place.add(update)
        touched += _some(result.shape, math.inf if written is None else written)
    needed = _needed(body, in_place, 0, reads)
    for parameter in body.parameters:
        touched += _some(parameter.shape, needed[parameter])
    return traffic(touched)


def _needed(
    body: Computation, in_place: set[Instruction], level: int, reads: Reads
) -> dict[Instruction, float]:
    """How many elements of each member the results depend on."""
    needed: dict[Instruction, float] = defaultdict(float)
    if body.root:
        needed[body.root] = math.inf
    for member in reversed(body.instructions):
        if not (operands := member.operands):
            continue
        need = needed[member]
        if member.opcode in SLICING:
            need = min(need, member.shape.size)
        needs = _needs(member, need, member in in_place)
        if member.opcode == "fusion" and member.called and level < _MOST_LEVELS:
            inner = member.called[0]
            if (inner, level) not in reads:
                inside = _needed(inner, set(), level + 1, reads)
                reads[inner, level] = [inside[parameter] for parameter in inner.parameters]
            needs = iter(reads[inner, level])
        for operand, part in zip(operands, needs, strict=False):
            needed[operand] += part
    return needed


def _needs(instruction: Instruction, need: float, is_in_place: bool) -> Iterator[float]:
    """For each operand, the elements that are read to make `need` elements of the result."""
    opcode, count = instruction.opcode, len(instruction.operands)
    written = _updated(instruction) or 0
    for position in range(count):
        if opcode in _ONE_FOR_ONE or (opcode in SLICING and position == 0):
            yield need
        elif is_in_place and opcode == "dynamic-update-slice" and position == 0:
            yield 0
        elif is_in_place and opcode == "scatter" and position < count // 2:
            yield written
        else:
            yield math.inf


def _updated(instruction: Instruction) -> int | None:
    """The elements that it writes into its first operand, if that is what it does."""
    if instruction.opcode not in ("dynamic-update-slice", "scatter"):
        return None
    operands = instruction.operands
    if len(operands) < 2:
        return None
    return operands[-1 if instruction.opcode == "scatter" else 1].shape.size


def _results(body: Computation) -> list[Instruction]:
    root = body.root
    if root is None:
        return []
    return list(root.operands) if root.opcode == "tuple" else [root]


def _behind_bitcasts(value: Instruction) -> Instruction:
    for _ in range(_MOST_LEVELS):
        if value.opcode == "bitcast" and value.operands:
            value = value.operands[0]
    return value


def _some(shape: Shape, elements: float) -> _Touched:
    return [(array, min(size, elements)) for array, size in whole([shape])]
