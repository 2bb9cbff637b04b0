"""Describes each distinct op once, from its stats and from the program's HLO."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Mapping
from itertools import compress, count
from operator import attrgetter

from xtrace.hlo import collectives, matching, scopes
from xtrace.hlo.enclosing_loops import within
from xtrace.hlo.identity import NO_PROGRAM, ProgramKey, RunLabels, is_content_hash
from xtrace.hlo.instruction import CONTROL_FLOW_OPCODES, Instruction
from xtrace.hlo.matching import Fit, Match, having
from xtrace.hlo.naming import ProgramNames
from xtrace.hlo.naming.recompute import ForwardWork, is_kernel, phase_of_clone
from xtrace.hlo.program import Program
from xtrace.hlo.scopes.model import BACKWARD, RECOMPUTE, UNSCOPED
from xtrace.hlo.store import Programs
from xtrace.inputs.readers.model import Capture
from xtrace.store.backends.model import Op

COPY_OPCODES = {"copy", "copy-start", "copy-done"}
# In place of a source of names: each program's ops count as one, which is much quicker.
WHOLE_PROGRAMS = "whole programs"
_FORMATTING = {"copy", "reshape", "transpose"}


class OpCatalog:
    """The ops and programs of one capture. Its cores share it, under `lock`."""

    def __init__(self, capture: Capture, names: str, labels: RunLabels) -> None:
        self._labels = labels
        self.names = names
        self.used_stack = False  # for the module of an op that ran
        self.hlo = Programs(capture)
        self.lock = threading.RLock()
        self.known: dict[tuple[object, ...], Op] = {}
        self.assigned_devices: dict[ProgramKey, tuple[int, ...]] = {}  # of the programs that ran
        # The tokens that ops which wait for the host take, where only their text tells.
        self.host_tokens: set[tuple[ProgramKey, str]] = set()
        self.ambiguous: set[str] = set()  # the names of programs that several variants fit
        self._hlo_ids: dict[ProgramKey, int] = {}
        self._keys: dict[tuple[int | None, str], ProgramKey] = {}

    def match(self, ran: Mapping[tuple[int | None, str], Fit]) -> None:
        """Find the HLO of programs, by the id and the name that their events state."""
        by_name: dict[str, dict[int | None, Fit]] = defaultdict(dict)
        with self.lock:
            for (program_id, name), fit in ran.items():
                if (program_id, name) not in self._keys:
                    by_name[name][program_id] = fit
            for name, fits in by_name.items():
                for program_id, found in self._matches(name, fits).items():
                    key = self._key(program_id, name, found)
                    self._keys[program_id, name] = self._labels.labelled(key)

    def _matches(self, name: str, fits: dict[int | None, Fit]) -> dict[int | None, Match | None]:
        found: dict[int | None, Match | None] = {}
        for program_id in fits:
            held_as = None if program_id is None else self.hlo.names.get(program_id)
            if program_id is not None and held_as and (not name or is_content_hash(program_id)):
                found[program_id] = Match(program_id)
        if rest := {i: fit for i, fit in fits.items() if i not in found}:
            taken = set(found)
            held = {i: hlo for i, hlo in self.hlo.called(name).items() if i not in taken}
            found |= dict.fromkeys(rest) | matching.match(rest, held)
            for program_id in (i for i in rest if found[i] is None):
                if dumped := matching.in_dump(program_id, rest[program_id], self.hlo.in_dump(name)):
                    found[program_id] = Match(self.hlo.adopt(dumped))
        return found

    def _key(self, program_id: int | None, name: str, found: Match | None) -> ProgramKey:
        if found is None:
            if program_id is None:
                return ProgramKey(name) if name else NO_PROGRAM
            return ProgramKey(name or "program", program_id)
        if found.is_exact:
            is_listed = program_id is None and not self.hlo.is_adopted(found.hlo_id)
            stated_id = found.hlo_id if is_listed else program_id
            stated = ProgramKey(name or self.hlo.names[found.hlo_id], stated_id)
            key = self.hlo.key(found.hlo_id, stated)
        else:
            key = ProgramKey(name, program_id)
            self.ambiguous.add(name)
        self._hlo_ids[key] = found.hlo_id
        if (hlo := self.hlo.get(found.hlo_id)) and hlo.devices:
            self.assigned_devices[key] = hlo.devices
        return key

    def program(self, program_id: int | None, name: str) -> ProgramKey:
        """The key of a program that ran. Unless `match` has seen its ops, its name has to do."""
        if (program_id, name) not in self._keys:
            self.match({(program_id, name): having(())})
        return self._keys[program_id, name]

    def hlo_of(self, key: ProgramKey) -> Program | None:
        """The HLO that names a program's ops. Only that of `key.hlo_id` has its sizes too."""
        return self.hlo.get(self._hlo_ids.get(key))

    def report_faults(self, key: ProgramKey) -> None:
        self.hlo.report_faults(self._hlo_ids.get(key))

    def whole(self, program_id: int | None, name: str) -> Op:
        """The op that stands for all of a program."""
        key = (program_id, name)
        if key not in self.known:
            program = self.program(program_id, name)
            self.known[key] = Op(program, program.name, category="program")
        return self.known[key]

    def from_hlo(self, program_id: int | None, program_name: str, op: str, name: str = "") -> Op:
        """An op that events name by instruction. `name` serves where the HLO has none."""
        if self.names == WHOLE_PROGRAMS:
            return self.whole(program_id, program_name)
        key = (program_id, program_name, op, name)
        with self.lock:
            if key not in self.known:
                bare = Op(self.program(program_id, program_name), op)
                hlo = self.hlo_of(bare.program)
                instruction = hlo and hlo.instruction(op)
                if hlo and instruction:
                    if name and not instruction.label.op_name:
                        bare = bare._replace(name=name)
                    self.known[key] = self.with_hlo(bare, hlo, instruction)
                else:
                    self.known[key] = named(bare, name)._replace(category="unknown")
                self.report_faults(bare.program)
            return self.known[key]

    @property
    def programs(self) -> list[ProgramKey]:
        """All that events have named so far, in an order that does not depend on the threads."""
        return sorted(self._keys.values(), key=lambda key: key.label)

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
            text="",
            stack="" if instruction.frame_id else op.stack,
            module=place.module,
            phase=place.phase,
            # Stats give the innermost line, which only a whole stack improves on.
            source=place.source if place.function else op.source or place.source,
            function=place.function,
            inferred=place.inferred,
            shared=place.shared,
            parts=place.parts,
            is_copy=opcode in COPY_OPCODES,
            is_control_flow=opcode in CONTROL_FLOW_OPCODES,
            runs_once=program.runs_once(instruction),
            within=within(program, instruction),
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
                ops[target] = taker._replace(
                    module=giver.module, phase=giver.phase, parts=giver.parts, inferred=True
                )
    return ops
