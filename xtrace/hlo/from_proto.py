"""An instruction that is read from its protobuf message, as part of a whole program."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from xtrace.hlo import attributes, groups, printing, shapes
from xtrace.hlo.attributes import Alias, Convolution, Dot, Sharding, WindowDimension
from xtrace.hlo.frames import Frame, Stack
from xtrace.hlo.groups import Groups
from xtrace.hlo.instruction import WRAPPER_OPCODES, Computation, Instruction, Label, Origin
from xtrace.hlo.shapes import Numbers, Shape
from xtrace.inputs.readers.messages import BrokenBytes, decode, text


@lru_cache(maxsize=1 << 12)
def _shape(encoded: bytes) -> Shape:
    """A program has few distinct shapes, and looking one up is far quicker than reading it."""
    return shapes.from_proto(decode("Shape", encoded))


_opcode = lru_cache(maxsize=256)(text)


@lru_cache(maxsize=4096)
def _label(op_name: bytes, op_type: bytes) -> Label:
    return Label(text(op_name), text(op_type))


class ProtoInstruction(Instruction):
    __slots__ = ("_called", "_computation", "_label", "_message", "_operands", "_shape")

    def __init__(self, computation: Computation, message: Any) -> None:
        self._computation, self._message = computation, message
        self.name, self.opcode = text(message.name), _opcode(message.opcode)
        self._called: list[Computation] | None = None
        self._operands: Sequence[Instruction] | None = None
        self._shape: Shape | None = None
        self._label: Label | None = None

    @property
    def id(self) -> int:
        return int(self._message.id)

    @property
    def shape(self) -> Shape:
        if self._shape is None:
            self._shape = _shape(self._message.shape.SerializeToString())
        return self._shape

    @property
    def operands(self) -> Sequence[Instruction]:
        if self._operands is None:
            self._operands = tuple(self._computation.with_ids(self._message.operand_ids[:]))
        return self._operands

    @property
    def label(self) -> Label:
        if self._label is None:
            metadata = self._message.metadata
            self._label = _label(metadata.op_name, metadata.op_type)
        return self._label

    @property
    def fusion_kind(self) -> str:
        return text(self._message.fusion_kind)

    @property
    def custom_call_target(self) -> str:
        return text(self._message.custom_call_target)

    @property
    def channel(self) -> int | None:
        return self._message.channel_id or None

    @property
    def is_host_transfer(self) -> bool:
        return bool(self._message.is_host_transfer)

    @property
    def execution_thread(self) -> str:
        return text(self._message.async_execution_thread)

    @property
    def groups(self) -> Groups | None:
        return groups.from_proto(self._message)

    @property
    def group_axes(self) -> tuple[str, ...]:
        return groups.axes_from_proto(self._message)

    @property
    def frontend_attributes(self) -> Mapping[str, str]:
        return {text(e.key): text(e.value) for e in self._message.frontend_attributes.map}

    @property
    def backend_config(self) -> Mapping[str, object]:
        payload = self._message.backend_config_payload
        if payload.HasField("id"):
            return attributes.config_from_json(self._computation.program.payload(payload.id))
        return attributes.config_from_json(self._message.backend_config or payload.value)

    @property
    def dimensions(self) -> Numbers:
        return tuple(self._message.dimensions)

    @property
    def slice_sizes(self) -> Numbers:
        return tuple(self._message.dynamic_slice_sizes or self._message.gather_slice_sizes)

    @property
    def tuple_index(self) -> int:
        return int(self._message.tuple_index)

    @property
    def dot(self) -> Dot | None:
        return attributes.dot_from_proto(self._message)

    @property
    def convolution(self) -> Convolution | None:
        return attributes.convolution_from_proto(self._message)

    @property
    def window(self) -> tuple[WindowDimension, ...]:
        return attributes.window_from_proto(self._message.window)

    @property
    def computation(self) -> Computation:
        return self._computation

    @property
    def called(self) -> Sequence[Computation]:
        if self._called is None:
            known, keys = (
                self._computation.program.computations,
                self._message.called_computation_ids,
            )
            self._called = [known[key] for key in keys[:] if key in known]
        return self._called

    @property
    def users(self) -> Sequence[Instruction]:
        return self._computation.users.get(self, ())

    @property
    def parameter_number(self) -> int | None:
        return self._message.parameter_number if self.opcode == "parameter" else None

    @property
    def integer(self) -> int | None:
        if self.opcode != "constant" or self.shape.dimensions:
            return None
        try:
            literal = decode("Literal", self._message.literal)
        except BrokenBytes:
            return None
        return next((int(value) for value in (*literal.s32s, *literal.s64s)), None)

    @property
    def integers(self) -> Numbers:
        try:
            literal = decode("Literal", self._message.literal)
        except BrokenBytes:
            return ()
        return (*literal.s32s, *literal.u32s)

    @property
    def stated_sharding(self) -> Any:
        return self._message.sharding if self._message.HasField("sharding") else None

    @property
    def sharding(self) -> Sharding | None:
        if not self._message.HasField("sharding"):
            return None
        return attributes.sharding_from_proto(self._message.sharding)

    @property
    def aliases(self) -> Sequence[Alias]:
        return [
            Alias(tuple(a.output_shape_index), a.operand_index, tuple(a.operand_shape_index))
            for a in self._message.output_operand_aliasing
        ]

    @property
    def precisions(self) -> Numbers:
        return tuple(self._message.precision_config.operand_precision)

    @property
    def algorithm(self) -> str:
        return attributes.ALGORITHMS.get(self._message.precision_config.algorithm, "")

    @property
    def stack(self) -> Stack:
        metadata = self._message.metadata
        stack = self._computation.program.frames.stack(metadata.stack_frame_id)
        if not stack and metadata.source_file:
            return (Frame(text(metadata.source_file), "", metadata.source_line),)
        return stack

    @property
    def frame_id(self) -> int:
        return int(self._message.metadata.stack_frame_id)

    @property
    def source(self) -> str:
        metadata = self._message.metadata
        frame_id, file = metadata.stack_frame_id, metadata.source_file
        frames = self._computation.program.frames
        if frame_id and (frame := frames.users_frame(frame_id)):
            return frame.place
        if frame_id and frames.stack(frame_id):
            return ""  # all of it is a library's machinery
        return f"{text(file)}:{metadata.source_line}" if file else ""

    def members(self) -> Iterator[Instruction]:
        for computation in self._wrapped():
            yield from computation.instructions

    def member_origins(self) -> frozenset[Origin]:
        wrapped = self._wrapped()
        if len(wrapped) == 1:
            return wrapped[0].origins
        return frozenset().union(*(computation.origins for computation in wrapped))

    def text(self, with_operand_shapes: bool = True) -> str:
        return printing.line(self, text(self._message.comparison_direction), with_operand_shapes)

    def _wrapped(self) -> list[Computation]:
        if self.opcode not in WRAPPER_OPCODES:
            return []
        return self._computation.program.reach(self.called, WRAPPER_OPCODES)
