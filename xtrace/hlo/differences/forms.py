"""What an instruction does, without its name, its layout and its place in the program."""

from __future__ import annotations

import math
from typing import NamedTuple

from xtrace.hlo.collectives import Collective
from xtrace.hlo.cost import Costs
from xtrace.hlo.differences.change import COLLECTIVE, Array
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.kinds import ELEMENTWISE, kind_of
from xtrace.hlo.shapes import Numbers

_PRECISIONS = {1: "high precision", 2: "highest precision"}
_MOST_SHOWN = 4
# For the weight: about what a FLOP, a byte between devices and a fused byte cost, in bytes read.
_PER_FLOP, _PER_SENT_BYTE, _PER_FUSED_BYTE = 1 / 100, 30, 1 / 8
_USUALLY_FUSED = (ELEMENTWISE, "cast", "slice", "pad")


class Form(NamedTuple):
    opcode: str
    results: tuple[Array, ...]  # none for a collective, which goes by what a device puts in
    operands: tuple[Array, ...]
    setting: str = ""  # such as a matmul's precision or a kernel's name

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.results + self.operands

    @property
    def dtypes(self) -> tuple[str, ...]:
        return tuple(array.dtype for array in self.arrays)

    @property
    def dimensions(self) -> tuple[Numbers, ...]:
        return tuple(array.dimensions for array in self.arrays)

    @property
    def sizes(self) -> Numbers:
        return tuple(map(math.prod, self.dimensions))

    def __str__(self) -> str:
        """The results and operands, such as `f32[8,16] from f32[8,4], f32[4,16]`."""
        tells_more = not set(self.operands) <= set(self.results)
        sides = [_listed(self.results), _listed(self.operands) if tells_more else ""]
        return "; ".join(filter(None, [" from ".join(filter(None, sides)), self.setting]))


class FormCost(NamedTuple):
    """The kind and the cost of one execution of an op."""

    kind: str
    flops: float | None
    bytes: float | None  # read and written; for a collective, those that one device puts in

    @classmethod
    def of(cls, instruction: Instruction, form: Form, costs: Costs) -> FormCost:
        kind = form.opcode if form.opcode == "transpose" else kind_of(instruction) or form.opcode
        cost = costs.of(instruction)
        if cost is None:
            touched = (value.shape.bytes for value in (instruction, *instruction.operands))
            return cls(kind, None, sum(touched))
        return cls(kind, cost.known_flops, cost.bytes)

    @property
    def weight(self) -> float:
        if self.kind == COLLECTIVE:
            return _PER_SENT_BYTE * (self.bytes or 0)
        per_byte = _PER_FUSED_BYTE if self.kind in _USUALLY_FUSED else 1
        return _PER_FLOP * (self.flops or 0) + per_byte * (self.bytes or 0)


def true_opcode(instruction: Instruction) -> str:
    """A transpose that leaves the values where they are is a bitcast, and is one when unfused.

    The values are then moved by a copy into another layout, which is the real transpose.
    """
    opcode = instruction.opcode
    if opcode not in ("transpose", "copy") or not instruction.operands:
        return opcode
    result, given = instruction.shape, instruction.operands[0].shape
    axes = instruction.dimensions if opcode == "transpose" else range(len(result.dimensions))
    if not axes or any(
        sorted(order) != list(range(len(given.dimensions)))
        for order in (axes, result.minor_to_major, given.minor_to_major)
    ):
        return opcode
    before = [axis for axis in given.minor_to_major if given.dimensions[axis] > 1]
    after = [axes[at] for at in result.minor_to_major if given.dimensions[axes[at]] > 1]
    if before != after:
        return "transpose"
    return "copy" if opcode == "copy" else "bitcast"


def setting_of(instruction: Instruction) -> str:
    if instruction.opcode == "custom-call":
        return instruction.custom_call_target[:100]
    if instruction.opcode in ("dot", "convolution"):
        return instruction.algorithm or _PRECISIONS.get(max(instruction.precisions, default=0), "")
    return ""


def setting_of_collective(collective: Collective) -> str:
    size = collective.groups and collective.groups.size
    among = [
        f"groups of {size}" if size else "",
        "across slices" if collective.crosses_slices else "",
    ]
    return " ".join(filter(None, among))


def _listed(arrays: tuple[Array, ...]) -> str:
    rest = f" and {len(arrays) - _MOST_SHOWN} more" if len(arrays) > _MOST_SHOWN else ""
    return ", ".join(map(str, arrays[:_MOST_SHOWN])) + rest
