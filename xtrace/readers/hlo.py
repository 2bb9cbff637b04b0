"""The compiled programs of a capture. Each is decoded when an op that ran asks for it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from xtrace.programs.identity import ProgramKey
from xtrace.readers.messages import BrokenBytes, decode, text
from xtrace.readers.model import NAME, Capture, Plane, as_int, as_text

_PROTO_STATS = ("Hlo Proto", "HLO Proto")
# Ops whose called computation is their own work, unlike the body of a loop or a reducer.
_WRAPPERS = (b"fusion", b"call", b"async-start")
CONTROL_FLOW_OPCODES = {"while", "call", "conditional"}
_MOST_LEVELS = 16
_LIBRARY_PATH = re.compile(r"[/\\](site|dist)-packages[/\\]")


class HloProgram:
    def __init__(self, module: Any) -> None:
        self._module = module

    @cached_property
    def devices(self) -> tuple[int, ...]:
        """The global ids of the devices that it was compiled for, if it says."""
        partitions = self._module.device_assignment.computation_devices
        return tuple(sorted({device for part in partitions for device in part.replica_device_ids}))

    @cached_property
    def _computations(self) -> dict[int, Any]:
        return {computation.id: computation for computation in self._module.computations}

    @cached_property
    def _by_name(self) -> dict[bytes, Any]:
        return {i.name: i for c in self._computations.values() for i in c.instructions}

    @cached_property
    def _by_id(self) -> dict[int, Any]:
        return {instruction.id: instruction for instruction in self._by_name.values()}

    @cached_property
    def _by_kernel(self) -> dict[bytes, Any]:
        return {re.sub(rb"[.-]", b"_", name): found for name, found in self._by_name.items()}

    @cached_property
    def _entry_names(self) -> set[bytes]:
        entry = self._computations.get(self._module.entry_computation_id)
        return {instruction.name for instruction in entry.instructions} if entry else set()

    def instruction(self, name: str) -> Any:
        return self._by_name.get(name.encode())

    def instruction_of_kernel(self, kernel: str) -> Any:
        """XLA names a fusion's kernel after the instruction, with `_` for `.`."""
        return self._by_kernel.get(kernel.removesuffix(".kd").encode())

    def runs_once(self, instruction: Any) -> bool:
        return instruction.name in self._entry_names

    def sequences(self) -> Iterator[list[Any]]:
        """The instructions of each computation that runs op by op, in the order of the schedule.

        A program without a schedule has none.
        """
        order = {
            e.computation_id: e.sequence.instruction_ids for e in self._module.schedule.entries
        }
        pending, seen = [self._module.entry_computation_id], set()
        while pending:
            key = pending.pop()
            if key in seen or key not in self._computations or key not in order:
                continue
            seen.add(key)
            # Some versions put the computation's id in the upper half of an instruction's.
            own = {i.id % 2**32: i for i in self._computations[key].instructions}
            sequence = [own[i % 2**32] for i in order[key] if i % 2**32 in own]
            yield sequence
            for instruction in sequence:
                if text(instruction.opcode) in CONTROL_FLOW_OPCODES:
                    pending += instruction.called_computation_ids

    def fusions(self) -> list[Any]:
        return [i for i in self._by_name.values() if i.opcode == b"fusion"]

    def operands(self, instruction: Any) -> list[Any]:
        return [self._by_id[key] for key in instruction.operand_ids if key in self._by_id]

    def producer(self, instruction: Any) -> Any:
        """The instruction behind the first operand, seen through tuples and updates."""
        for _ in range(_MOST_LEVELS):
            instruction = next(iter(self.operands(instruction)), None)
            if instruction is None or instruction.opcode not in (
                b"get-tuple-element",
                b"async-update",
                b"bitcast",
            ):
                break
        return instruction

    def members(self, instruction: Any) -> Iterator[Any]:
        """The instructions that a fusion, a call or an async wrapper consists of."""
        pending, seen = [instruction], set()
        while pending:
            wrapper = pending.pop()
            for key in wrapper.called_computation_ids if wrapper.opcode in _WRAPPERS else ():
                if key in self._computations and key not in seen:
                    seen.add(key)
                    for member in self._computations[key].instructions:
                        yield member
                        if member.opcode in _WRAPPERS:
                            pending.append(member)

    def source(self, instruction: Any) -> str:
        """`file:line` of the innermost frame outside installed packages, else of the innermost."""
        metadata = instruction.metadata
        if metadata.source_file:
            return f"{text(metadata.source_file)}:{metadata.source_line}"
        index, frame_id, innermost = self._module.stack_frame_index, metadata.stack_frame_id, ""
        for _ in range(4 * _MOST_LEVELS):
            frame = _numbered(index.stack_frames, frame_id)
            location = frame and _numbered(index.file_locations, frame.file_location_id)
            file = location and _numbered(index.file_names, location.file_name_id)
            if not file:
                break
            place = f"{text(file)}:{location.line}"
            if not _LIBRARY_PATH.search(place):
                return place
            innermost, frame_id = innermost or place, frame.parent_frame_id
        return innermost


def _numbered(items: Any, number: int) -> Any:
    return items[number - 1] if 0 < number <= len(items) else None


class HloPrograms:
    """Program ids are private to a capture, so each capture has its own of these."""

    def __init__(self, capture: Capture) -> None:
        self._damage = capture.damage
        self._places: dict[int, tuple[Plane, int]] = {}
        self._decoded: dict[int, HloProgram | None] = {}
        self.names: dict[int, str] = {}
        for plane in capture.planes:
            if plane.name.startswith("/host:metadata"):
                self._index(plane)

    def _index(self, plane: Plane) -> None:
        labels, stated = plane.kind_values([NAME, "program_id"], np.arange(plane.kind_count))
        for kind, (label, stated_id) in enumerate(zip(labels, stated, strict=True)):
            name, program_id = ProgramKey.parse(as_text(label))
            for candidate in (as_int(stated_id), program_id, plane.kind_key(kind)):
                if candidate is not None:
                    # The bare key is a last resort, which must not displace a stated id.
                    if (
                        stated_id is not None
                        or program_id is not None
                        or candidate not in self.names
                    ):
                        self.names[candidate] = name
                        self._places[candidate] = (plane, kind)
                    break

    def id_of(self, name: str) -> int | None:
        """The id of the only program with this name."""
        found = [program_id for program_id, known in self.names.items() if known == name]
        return found[0] if len(found) == 1 else None

    def get(self, program_id: int | None) -> HloProgram | None:
        if program_id is None or program_id not in self._places:
            return None
        if program_id not in self._decoded:
            self._decoded[program_id] = self._decode(program_id)
        return self._decoded[program_id]

    def _decode(self, program_id: int) -> HloProgram | None:
        plane, kind = self._places[program_id]
        try:
            for (encoded,) in plane.kind_values(_PROTO_STATS, np.array([kind])):
                if isinstance(encoded, bytes):
                    return HloProgram(decode("HloProto", encoded).hlo_module)
        except BrokenBytes:
            label = ProgramKey(self.names[program_id], program_id).label
            self._damage.append(f"the HLO of {label} is broken, so its ops may lack names")
        finally:
            plane.release()
        return None
