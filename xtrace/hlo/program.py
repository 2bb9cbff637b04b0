"""A compiled program and its computations. Each part is indexed when it is first asked for."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from xtrace.base.limits import MAX_CALL_LEVELS
from xtrace.hlo import assignment as buffers
from xtrace.hlo import attributes, groups
from xtrace.hlo.attributes import Alias, Sharding
from xtrace.hlo.frames import Frames
from xtrace.hlo.from_proto import ProtoInstruction
from xtrace.hlo.instruction import (
    CONTROL_FLOW_OPCODES,
    PASSIVE_OPCODES,
    Computation,
    Instruction,
    Label,
    Origin,
)
from xtrace.hlo.shapes import Numbers
from xtrace.inputs.readers import wire
from xtrace.inputs.readers.messages import BrokenBytes, decode, text

__all__ = ["LOCAL_IDS", "Computation", "Program"]

# Some versions put the computation's id in the upper half of an instruction's.
LOCAL_IDS = 2**32
_PASSIVE = {opcode.encode() for opcode in PASSIVE_OPCODES}
_RUN_OP_BY_OP = CONTROL_FLOW_OPCODES | {"async-start"}


class _Gist(NamedTuple):
    opcodes: frozenset[str]
    metadata: tuple[bytes, ...]  # the distinct ones of what does work


class ProtoComputation:
    """A `Computation` that is read from its protobuf message."""

    def __init__(self, program: Program, encoded: bytes) -> None:
        """It decodes little, since a summary needs only an outline of most fusions."""
        self.program, self.encoded = program, encoded
        self.id: int = decode("ComputationId", encoded).id
        self._gist: _Gist | None = None

    def _read_gist(self) -> _Gist:
        columns = self._decoded("ComputationOutline").instructions
        opcodes, metadata = columns.opcode[:], columns.metadata[:]
        if len(opcodes) != len(metadata):  # XLA gives every instruction some, if only empty
            instructions = self._decoded("HloComputation").instructions[:]
            opcodes = [instruction.opcode for instruction in instructions]
            metadata = [instruction.metadata.SerializeToString() for instruction in instructions]
        pairs = zip(opcodes, metadata, strict=True)
        working = tuple({stated for opcode, stated in pairs if opcode not in _PASSIVE})
        self._gist = _Gist(_as_text(frozenset(opcodes)), working)
        return self._gist

    @cached_property
    def _message(self) -> Any:
        return self._decoded("HloComputation")

    def _decoded(self, form: str) -> Any:
        try:
            return decode(form, self.encoded)
        except BrokenBytes:
            self.program.faults.add("is broken")
            return decode(form, b"")

    @property
    def name(self) -> str:
        return text(self._message.name)

    @property
    def execution_thread(self) -> str:
        return text(self._message.execution_thread)

    @cached_property
    def instructions(self) -> Sequence[ProtoInstruction]:
        return [ProtoInstruction(self, message) for message in self._message.instructions]

    @property
    def root(self) -> Instruction | None:
        return next(iter(self.with_ids([self._message.root_id])), None)

    @cached_property
    def parameters(self) -> list[Instruction]:
        found = (i for i in self.instructions if i.opcode == "parameter")
        return sorted(found, key=lambda parameter: parameter.parameter_number or 0)

    @property
    def schedule(self) -> list[Instruction] | None:
        order = self.program.orders.get(self.id)
        return None if order is None else self.with_ids(order)

    @cached_property
    def users(self) -> Mapping[Instruction, Sequence[Instruction]]:
        users: dict[Instruction, list[Instruction]] = defaultdict(list)
        for user in self.instructions:
            for operand in dict.fromkeys(user.operands):
                users[operand].append(user)
        return dict(users)

    @property
    def origins(self) -> frozenset[Origin]:
        return frozenset(filter(None, map(_origin, (self._gist or self._read_gist()).metadata)))

    def opcodes(self) -> frozenset[str]:
        return (self._gist or self._read_gist()).opcodes

    def callees(self, opcodes: frozenset[str]) -> list[Computation]:
        if opcodes.isdisjoint(self.opcodes()):
            return []
        return [called for i in self.instructions if i.opcode in opcodes for called in i.called]

    def with_ids(self, ids: Iterable[int]) -> list[Instruction]:
        known = self._by_id
        return [found for key in ids if (found := known.get(key % LOCAL_IDS))]

    @cached_property
    def _by_id(self) -> dict[int, Instruction]:
        return {instruction.id % LOCAL_IDS: instruction for instruction in self.instructions}


@lru_cache(maxsize=4096)
def _as_text(opcodes: frozenset[bytes]) -> frozenset[str]:
    return frozenset(map(text, opcodes))


@lru_cache(maxsize=4096)
def _origin(metadata: bytes) -> Origin | None:
    try:
        stated = decode("OpMetadata", metadata)
    except BrokenBytes:
        return None
    label = Label(text(stated.op_name), text(stated.op_type))
    return Origin(label, stated.stack_frame_id) if label.op_name else None


class Program:
    def __init__(self, encoded: bytes) -> None:
        """`encoded` is an HloProto. Raises `BrokenBytes` if it is not."""
        self.encoded, self._proto = encoded, decode("LazyProto", encoded)
        self._module = self._proto.hlo_module
        self.name: str = text(self._module.name)
        self.id: int = self._module.id
        self.is_from_text: bool = self._module.is_from_text
        # What has been found wrong so far, each as a phrase that follows the program's name.
        self.faults: set[str] = set()
        self.frames = Frames(self._module.stack_frame_index, self.faults)
        computations = (ProtoComputation(self, part) for part in self._module.computations)
        self.computations = {computation.id: computation for computation in computations}

    @cached_property
    def fingerprint(self) -> str:
        """Equal for programs with the same ops, names, shapes and donations, in any process."""
        parts = b"".join(part.encoded for part in self.running())
        try:
            columns = decode("ComputationFingerprint", parts).instructions
        except BrokenBytes:
            return hashlib.sha256(parts).hexdigest()
        stated = (columns.name, columns.opcode, columns.shape, columns.metadata.op_name)
        content = b"\0".join(value for column in stated for value in column[:])
        return hashlib.sha256(content + repr(self.aliases).encode()).hexdigest()

    @cached_property
    def devices(self) -> Numbers:
        """The global ids of the devices that it was compiled for, if it says."""
        partitions = self._module.device_assignment.computation_devices
        return tuple(sorted({device for part in partitions for device in part.replica_device_ids}))

    @cached_property
    def entry(self) -> Computation | None:
        return self.computations.get(self._module.entry_computation_id)

    @cached_property
    def orders(self) -> Mapping[int, Sequence[int]]:
        """The schedule: the ids of instructions, by the id of their computation."""
        return {e.computation_id: e.sequence.instruction_ids for e in self._module.schedule.entries}

    @property
    def aliases(self) -> list[Alias]:
        """The outputs that reuse the memory of a donated parameter."""
        return [
            Alias(tuple(e.output_shape_index), e.parameter_number, tuple(e.parameter_shape_index))
            for e in self._module.input_output_alias.entries
        ]

    @property
    def donors(self) -> list[tuple[int, Numbers]]:
        """The number and shape index of parameters that are donated, but tied to no output."""
        entries = self._module.buffer_donor.entries
        return [(e.parameter_number, tuple(e.parameter_shape_index)) for e in entries]

    @property
    def parameter_shardings(self) -> list[Sharding]:
        return list(map(attributes.sharding_from_proto, self._module.spmd_parameters_shardings))

    @property
    def partitions(self) -> int:
        """The devices that share its work. One if it has replicas, whose arguments are unrelated."""
        partitions = self._module.device_assignment.computation_devices
        return len(partitions) if len(partitions) == len(self.devices) > 0 else 1

    @cached_property
    def parameter_shards(self) -> list[list[Numbers | None]]:
        """For each array of each parameter, which shard each partition holds, if that is known."""
        stated = list(self._module.spmd_parameters_shardings)
        if not stated and self.entry:
            own = (i for i in self.entry.instructions if i.opcode == "parameter")
            stated = [i.stated_sharding for i in sorted(own, key=lambda i: i.parameter_number or 0)]
        devices = self.partitions
        return [
            [groups.shards_of(leaf, devices) for leaf in each.tuple_shardings or [each]]
            if each is not None
            else [None]
            for each in stated
        ]

    def buffer_assignment(self) -> buffers.BufferAssignment | None:
        """Decoded anew by each call, which raises `BrokenBytes` if it is broken."""
        encoded = self._proto.buffer_assignment
        return buffers.BufferAssignment(encoded) if encoded else None

    @property
    def has_buffers(self) -> bool:
        return bool(self._proto.buffer_assignment)

    def add_buffers(self, assignment: bytes) -> None:
        """Before the program is shared: give it a BufferAssignment that came apart from it."""
        if assignment:
            self._proto.buffer_assignment = assignment
            self.encoded += wire.nested(3, assignment)

    def payload(self, number: int) -> bytes:
        payloads = self._module.payloads
        return bytes(payloads[number]) if 0 <= number < len(payloads) else b""

    def instructions(self) -> Iterator[ProtoInstruction]:
        """All of them, the members of fusions included."""
        for computation in self.computations.values():
            yield from computation.instructions

    def instruction(self, name: str) -> Instruction | None:
        return self._running_by_name.get(name) or self._by_name.get(name)

    def instruction_with_id(self, key: int) -> Instruction | None:
        """By the id that the buffer assignment uses."""
        computation = self.computations.get(key // LOCAL_IDS)
        for found in computation.with_ids([key]) if computation else ():
            if isinstance(found, ProtoInstruction) and found.id == key:
                return found
        return self._by_id.get(key)

    def instruction_of_kernel(self, kernel: str) -> Instruction | None:
        """XLA names a fusion's kernel after the instruction, with `_` for `.`."""
        return self._by_kernel.get(kernel.removesuffix(".kd"))

    def runs_once(self, instruction: Instruction) -> bool:
        return instruction.computation is self.entry

    def running(self) -> list[Computation]:
        """The entry, and the bodies, branches and async calls that it leads to."""
        return self.reach([self.entry] if self.entry else [], _RUN_OP_BY_OP)

    def sequences(self) -> Iterator[list[Instruction]]:
        """The schedule of each computation that runs op by op. Empty without a schedule."""
        for computation in self.reach([self.entry] if self.entry else [], CONTROL_FLOW_OPCODES):
            if (schedule := computation.schedule) is not None:
                yield schedule

    def reach(self, first: Sequence[Computation], opcodes: frozenset[str]) -> list[Computation]:
        """`first` and all that they call through these opcodes, each once."""
        if len(first) == 1 and not first[0].callees(opcodes):  # as for nearly every fusion
            return list(first)
        found: dict[Computation, None] = {}
        pending: list[tuple[Computation, tuple[Computation, ...]]] = [(c, ()) for c in first]
        while pending:
            computation, callers = pending.pop()
            if computation in callers or len(callers) > MAX_CALL_LEVELS:
                self.faults.add("has calls without end")
            elif computation not in found:
                found[computation] = None
                if callees := computation.callees(opcodes):
                    path = (*callers, computation)
                    pending += [(callee, path) for callee in callees]
        return list(found)

    @cached_property
    def _running_by_name(self) -> dict[str, Instruction]:
        """Nearly all ops that run are among these, which are a small part of a large program."""
        return {i.name: i for computation in self.running() for i in computation.instructions}

    @cached_property
    def _by_name(self) -> dict[str, Instruction]:
        return {instruction.name: instruction for instruction in self.instructions()}

    @cached_property
    def _by_id(self) -> dict[int, Instruction]:
        return {instruction.id: instruction for instruction in self.instructions()}

    @cached_property
    def _by_kernel(self) -> dict[str, Instruction]:
        return {re.sub(r"[.-]", "_", name): found for name, found in self._by_name.items()}
