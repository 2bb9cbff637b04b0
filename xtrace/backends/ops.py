"""Describes each distinct op once, from its stats and from the program's HLO."""

from __future__ import annotations

import threading
from itertools import compress, count
from operator import attrgetter

from xtrace import scopes
from xtrace.backends import collectives
from xtrace.backends.model import Op
from xtrace.naming import ProgramNames
from xtrace.naming.named import AUTO
from xtrace.naming.recompute import ForwardWork, is_kernel, phase_of_clone
from xtrace.programs.identity import NO_PROGRAM, ProgramKey
from xtrace.programs.instruction import CONTROL_FLOW_OPCODES, Instruction
from xtrace.programs.program import Program
from xtrace.programs.store import Programs
from xtrace.readers.model import Capture
from xtrace.scopes.model import BACKWARD, RECOMPUTE, UNSCOPED

COPY_OPCODES = {"copy", "copy-start", "copy-done"}
# In place of a source of names: each program's ops count as one, which is much quicker.
WHOLE_PROGRAMS = "whole programs"
_FORMATTING = {"copy", "reshape", "transpose"}


class OpCatalog:
    """The ops and programs of one capture. Its cores share it, under `lock`."""

    def __init__(self, capture: Capture, names: str = AUTO) -> None:
        self.names = names
        self.used_stack = False  # for the module of an op that ran
        self.hlo = Programs(capture)
        self.lock = threading.RLock()
        self.known: dict[tuple[object, ...], Op] = {}
        self.assigned_devices: dict[ProgramKey, tuple[int, ...]] = {}  # of the programs that ran
        # The tokens that ops which wait for the host take, where only their text tells.
        self.host_tokens: set[tuple[ProgramKey, str]] = set()
        self._keys: dict[tuple[int | None, str], ProgramKey] = {}

    def program(self, program_id: int | None, name: str) -> ProgramKey:
        """The key of a program that ran."""
        key = self._keys.get((program_id, name))
        if key is None:
            with self.lock:
                key = self._keys[program_id, name] = self._key(program_id, name)
        return key

    def _key(self, program_id: int | None, name: str) -> ProgramKey:
        if program_id is None:
            return ProgramKey(name) if name else NO_PROGRAM
        key = ProgramKey(name or self.hlo.names.get(program_id, "program"), program_id)
        if (hlo := self.hlo.get(program_id)) and hlo.devices:
            self.assigned_devices[key] = hlo.devices
        return key

    def whole(self, program_id: int | None, name: str) -> Op:
        """The op that stands for all of a program."""
        key = (program_id, name)
        if key not in self.known:
            program = self.program(self.hlo.id_of(name) if program_id is None else program_id, name)
            self.known[key] = Op(program, program.name, category="program")
        return self.known[key]

    def from_hlo(self, program_id: int | None, program_name: str, op: str, name: str = "") -> Op:
        """An op that events name by instruction. `name` serves where the HLO has none."""
        if self.names == WHOLE_PROGRAMS:
            return self.whole(program_id, program_name)
        key = (program_id, program_name, op, name)
        with self.lock:
            if key not in self.known:
                if program_id is None:
                    program_id = self.hlo.id_of(program_name)
                bare = Op(self.program(program_id, program_name), op)
                hlo = self.hlo.get(program_id)
                instruction = hlo and hlo.instruction(op)
                if hlo and instruction:
                    if name and not instruction.label.op_name:
                        bare = bare._replace(name=name)
                    self.known[key] = self.with_hlo(bare, hlo, instruction)
                else:
                    self.known[key] = named(bare, name)._replace(category="unknown")
                self.hlo.report_faults(program_id)
            return self.known[key]

    def with_hlo(self, op: Op, program: Program, instruction: Instruction) -> Op:
        """Add what the instruction knows and the op's stats did not say."""
        opcode, names = instruction.opcode, ProgramNames.shared(program, self.names)
        place = names.of(instruction, op.name)
        if names.uses_stack and not self.used_stack and not place.inferred:
            scope = scopes.parse(op.name) if op.name else scopes.parse(*instruction.label)
            self.used_stack = place.module not in (scope.module, UNSCOPED)
        kind = instruction.fusion_kind
        if opcode != "fusion" or kind == "kCustom" or collectives.is_fused_end(instruction.name):
            op = _with_communication(op, instruction)
        return op._replace(
            name=op.name or instruction.label.op_name,
            category=op.category or _category(opcode, kind),
            module=place.module,
            phase=place.phase,
            # Stats give the innermost line, which only a whole stack improves on.
            source=place.source if place.function else op.source or place.source,
            function=place.function,
            inferred=place.inferred,
            shared=place.shared,
            is_copy=opcode in COPY_OPCODES,
            is_control_flow=opcode in CONTROL_FLOW_OPCODES,
            runs_once=program.runs_once(instruction),
        )


def named(op: Op, name: str, op_type: str = "") -> Op:
    if not name and not op_type:
        return op
    module, phase, shared = scopes.parse(name, op_type)
    phase = phase_of_clone(op.op, phase)
    return op._replace(name=name, module=module, phase=phase, shared=shared)


def _with_communication(op: Op, instruction: Instruction) -> Op:
    start = collectives.start_of(instruction)
    collective = collectives.recognise(instruction)
    if collective and op.collective and not collective.groups:
        collective = collective._replace(groups=op.collective.groups)
    collective = collective or op.collective
    waits_for_host = op.waits_for_host or collectives.waits_for_host(instruction)
    return op._replace(
        start_op=start.name if start else op.start_op,
        collective=collective,
        waits_for_host=waits_for_host and not collective,
    )


def is_done(op: Op) -> bool:
    return op.collective is not None and op.collective.is_done


def _category(opcode: str, fusion_kind: str) -> str:
    if opcode == "fusion":
        return f"{fusion_kind.removeprefix('k').lower()} fusion".strip()
    return "data formatting" if opcode in _FORMATTING else opcode


def _find_backward_kernels(ops: list[Op]) -> None:
    """The ops that ran tell what the forward pass holds, also where the program is missing."""
    forward: dict[ProgramKey, ForwardWork] = {}
    for row in compress(count(), map(RECOMPUTE.__eq__, map(attrgetter("phase"), ops))):
        op = ops[row]
        if is_kernel(op.category, op.name):
            if op.program not in forward:
                forward[op.program] = ForwardWork(o.name for o in ops if o.program == op.program)
            if forward[op.program].lacks(op.name):
                ops[row] = op._replace(phase=BACKWARD)


def link_pairs(ops: list[Op]) -> list[Op]:
    """Let the ops of a core complete each other, above all the two halves of an async pair."""
    _find_backward_kernels(ops)
    dones = list(compress(count(), map(attrgetter("start_op"), ops)))
    rows = {(op.program, op.op): row for row, op in enumerate(ops)} if dones else {}
    for row in dones:
        done = ops[row]
        start_row = rows.get((done.program, done.start_op))
        if start_row is None:
            continue
        start = ops[start_row]
        if start.collective:  # only the start says in full what is sent, and to whom
            collective = start.collective._replace(is_done=True)
            done = ops[row] = done._replace(collective=collective, waits_for_host=False)
        for target, taker, giver in ((row, done, start), (start_row, start, done)):
            knows_better = giver.name or taker.module == UNSCOPED
            if not taker.name and knows_better and giver.module != UNSCOPED:
                ops[target] = taker._replace(module=giver.module, phase=giver.phase, inferred=True)
    return ops
