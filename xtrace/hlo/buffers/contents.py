"""Says of each buffer what it holds: its module, phase, kind, shape and source line."""

from __future__ import annotations

from functools import cache, cached_property
from typing import NamedTuple

from xtrace.hlo import scopes
from xtrace.hlo.assignment import Allocation
from xtrace.hlo.buffers.arguments import ArgumentRole, Arguments
from xtrace.hlo.buffers.flow import Flow, Value
from xtrace.hlo.buffers.kinds import (
    ACTIVATION,
    ARGUMENT,
    CONSTANT,
    GRADIENT,
    INPUT,
    OUTPUT,
    TEMPORARY,
)
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.naming import Named, ProgramNames
from xtrace.hlo.naming.recompute import phase_of_clone
from xtrace.hlo.program import Computation, Program
from xtrace.hlo.scopes.model import BACKWARD, FORWARD, OTHER, RECOMPUTE, UNSCOPED
from xtrace.hlo.shapes import TUPLE, Shape

_MOST_ANCESTORS = 24  # of an output, in the search for the argument that it replaces


class Buffer(NamedTuple):
    bytes: int
    kind: str
    op: str = ""
    shape: str = ""
    padding_bytes: int = 0
    module: str = UNSCOPED
    phase: str = OTHER
    source: str = ""
    inferred: bool = False
    path: str = ""  # of an argument, or of the one that an output replaces


class Contents:
    """Only the buffers that are asked for are looked into."""

    def __init__(self, program: Program, names: ProgramNames) -> None:
        assignment = program.buffer_assignment()
        self._program, self._buffers = program, assignment.buffers if assignment else {}
        self.named = cache(names.of)
        self.flow = Flow(program)
        self._arguments = Arguments(program, self.flow, self.named)

    def of_temporary(self, buffer_id: int, size: int) -> Buffer:
        value = self.value(buffer_id)
        if value is None:
            return Buffer(size, TEMPORARY)
        writer, origin = self.flow.writer(value), self.flow.origin(value)
        named = self.named(writer.instruction)
        if self.flow.is_argument(origin.instruction):  # such as a gathered or converted weight
            argument = self._arguments.of(origin)
            named = _refined(named, argument.user)
            return _buffer(size, TEMPORARY, writer, self.flow.shape(value), named, argument.path)
        made = self.named(origin.instruction)
        if stacked := self.flow.stacked(writer):
            # A scan stacks a layer's values under no name of that layer.
            is_loop = not self._program.runs_once(writer.instruction)
            named = _refined(named, self.named(stacked.instruction), overrule=is_loop)
            made = named
        phase = named.phase if made.phase == OTHER else made.phase
        if phase == RECOMPUTE and scopes.parse(*origin.instruction.label).phase == BACKWARD:
            phase = BACKWARD  # the compiler's clone of a backward op still gives a gradient
        return _buffer(
            size, self._kind(value, phase), writer, self.flow.shape(value), _refined(named, made)
        )

    def of_permanent(self, allocation: Allocation) -> Buffer:
        """Temporaries may borrow such an allocation, but it is there for one value."""
        values = list(filter(None, map(self.value, allocation.buffer_ids)))
        if allocation.parameter_number is not None:
            return self._argument(allocation, values)
        if allocation.maybe_live_out:
            return self._output(allocation, values)
        kind = CONSTANT if allocation.is_constant else TEMPORARY
        if not values:
            return Buffer(allocation.size, kind)
        named = self.named(values[0].instruction)
        if values[0].instruction.computation not in self._running:
            # A reducer's scalars have only the end of their caller's name, which is no path.
            named = named._replace(module=UNSCOPED, inferred=False)
        return _buffer(allocation.size, kind, values[0], self.flow.shape(values[0]), named)

    def op_of(self, buffer_id: int) -> str:
        """The instruction at which the buffer comes to life."""
        value = self.value(buffer_id)
        return value.instruction.name if value else ""

    def value(self, buffer_id: int) -> Value | None:
        buffer = self._buffers.get(buffer_id)
        if buffer is None:
            return None
        if buffer.instruction_name:
            instruction = self._program.instruction(buffer.instruction_name)
        else:
            instruction = self._program.instruction_with_id(buffer.instruction_id)
        return Value(instruction, buffer.shape_index) if instruction else None

    def _kind(self, value: Value, phase: str) -> str:
        if phase == BACKWARD:
            return GRADIENT
        if phase in (FORWARD, RECOMPUTE):
            later = (BACKWARD, RECOMPUTE) if phase == FORWARD else (BACKWARD,)
            readers = self.flow.readers(value, in_fusions=False)
            if any(self.phase(reader) in later for reader in readers):
                return ACTIVATION
        return TEMPORARY

    def phase(self, reader: Instruction) -> str:
        """Naming a fusion in full reads its members, and its own name is enough for this."""
        label = reader.label
        if not label.op_name:
            return self.named(reader).phase
        return phase_of_clone(reader.name, scopes.parse(*label).phase)

    def _argument(self, allocation: Allocation, values: list[Value]) -> Buffer:
        for value in values:
            if self.flow.is_argument(value.instruction):
                kind, path, user = self._arguments.of(value)
                return _buffer(allocation.size, kind, value, self.flow.shape(value), user, path)
        return Buffer(allocation.size, ARGUMENT)

    def _output(self, allocation: Allocation, values: list[Value]) -> Buffer:
        if not values:
            return Buffer(allocation.size, OUTPUT)
        writers = [self.flow.writer(value) for value in values]
        returned = [writer for writer in writers if writer in self._outputs]
        writer = (returned or sorted(writers, key=lambda each: self.flow.shape(each).bytes))[-1]
        named, path = self.named(writer.instruction), ""
        is_update = named.phase == OTHER or named.module == UNSCOPED
        if is_update and (replaced := self._replaced(writer)):
            path = replaced.path
            if replaced.user.module != UNSCOPED:  # new weights belong where the old ones do
                named = named._replace(module=replaced.user.module, inferred=True)
        return _buffer(allocation.size, OUTPUT, writer, self.flow.shape(writer), named, path)

    @cached_property
    def _running(self) -> set[Computation]:
        return set(self._program.running())

    @cached_property
    def _outputs(self) -> set[Value]:
        return set(map(self.flow.writer, self.flow.outputs()))

    def _replaced(self, output: Value) -> ArgumentRole | None:
        """The nearest argument of the same shape that the output is computed from."""
        dimensions, pending = self.flow.shape(output).dimensions, [output]
        for value in pending:
            origin = self.flow.origin(value)
            if not self.flow.is_argument(origin.instruction):
                operands = self.flow.operands(origin.instruction)
                pending += map(Value, operands[: _MOST_ANCESTORS - len(pending)])
            elif self.flow.shape(origin).dimensions == dimensions:
                argument = self._arguments.of(origin)
                return (
                    argument if argument.user.module != UNSCOPED or argument.kind != INPUT else None
                )
        return None


def _refined(named: Named, other: Named, overrule: bool = False) -> Named:
    """With the other's module, where this one has none of its own or only a part of its path."""
    is_vaguer = named.module == UNSCOPED or other.module.startswith(f"{named.module}/")
    if other.module == UNSCOPED or not (overrule or is_vaguer or named.inferred):
        return named
    if other.module == named.module:
        return named
    phase = other.phase if named.phase == OTHER else named.phase
    source = other.source or named.source
    return named._replace(module=other.module, phase=phase, source=source, inferred=True)


def _buffer(
    size: int, kind: str, writer: Value, shape: Shape, named: Named, path: str = ""
) -> Buffer:
    padding = min(shape.padded_bytes, size) - shape.bytes if shape.tiles else 0
    return Buffer(
        bytes=size,
        kind=kind,
        op=writer.instruction.name,
        shape=TUPLE if shape.dtype == TUPLE else shape.text(),
        padding_bytes=max(padding, 0),
        module=named.module,
        phase=named.phase,
        source=named.source,
        inferred=named.inferred,
        path=path,
    )
