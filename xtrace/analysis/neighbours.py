"""An instruction among the others of its program: where each is in the model, and its time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from xtrace.analysis.lookup import users_by_text
from xtrace.analysis.members import shape_text
from xtrace.base.arrays import PS_PER_US
from xtrace.hlo import collectives
from xtrace.hlo.buffers.flow import Value, flow_of
from xtrace.hlo.identity import ProgramKey
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.kinds import kind_of
from xtrace.hlo.scopes.model import OTHER, UNSCOPED
from xtrace.store.merge.programs import programs_of
from xtrace.store.merge.view import View


class Brief(NamedTuple):
    """One instruction. What is unknown is None."""

    op: str
    opcode: str | None
    kind: str | None
    shape: str | None
    name: str = ""  # as the framework gave it
    module: str = UNSCOPED
    phase: str = OTHER
    source: str = ""
    function: str = ""
    inferred: bool = False
    time_us: float | None = None  # self time on the basis, if it ran and is selected


class Neighbourhood:
    def __init__(self, view: View, key: ProgramKey) -> None:
        self._view, self._key = view, key
        self._programs = programs_of(view.merged)
        self.program = self._programs.get(key)
        known = view.merged.ops
        rows = np.flatnonzero(known.program.equals(key))
        rows = rows[np.argsort(-view.times.self_time[rows], kind="stable")]
        # An op has several rows, the heaviest first, if its events differ in their names.
        self.rows: dict[str, list[int]] = defaultdict(list)
        for op, row in zip(known.op.take(rows).tolist(), rows.tolist(), strict=True):
            self.rows[op].append(row)

    def brief(self, name: str, instruction: Instruction | None) -> Brief:
        """An op has the module that all tables give it."""
        if instruction and not instruction.opcode:  # known only as an operand in another's text
            instruction = self._programs.instruction(self._key, name) or instruction
        opcode = (instruction and instruction.opcode) or None
        bare = Brief(name, opcode, None, shape_text(instruction))
        if name in self.rows:
            return self._of_op(bare, instruction)
        if instruction is None or instruction.computation is None:
            return bare
        place = self._programs.names(self._key).of(instruction)
        collective = collectives.recognise(instruction)
        return bare._replace(
            kind=collective.kind if collective else kind_of(instruction) or None,
            name=instruction.label.op_name,
            module=place.module,
            phase=place.phase,
            source=place.source,
            function=place.function,
            inferred=place.inferred,
        )

    def operands(self, instruction: Instruction) -> list[Brief]:
        return [self.brief(operand.name, operand) for operand in instruction.operands]

    def users(self, instruction: Instruction) -> list[Brief]:
        users = instruction.users
        if instruction.computation is None:
            users = users_by_text(self._view, self._key, instruction.name)
        return [self.brief(user.name, user) for user in users]

    def producers(self, instruction: Instruction) -> dict[str, list[str]]:
        """For each operand that only passes a value on, what computes that value."""
        if self.program is None:
            return {}
        flow, takes_one = flow_of(self.program), instruction.opcode == "get-tuple-element"
        part = (instruction.tuple_index,) if takes_one else ()
        found = {op: flow.producers(Value(op, part)) for op in instruction.operands}
        return _beyond(found)

    def consumers(self, instruction: Instruction) -> dict[str, list[str]]:
        """For each user that only passes the value on, what takes it next."""
        if self.program is None:
            return {}
        flow = flow_of(self.program)
        return _beyond({user: flow.consumers(instruction, user) for user in instruction.users})

    def caller(self, instruction: Instruction) -> Brief | None:
        """The fusion, loop or call that it is inside of."""
        own, program = instruction.computation, self.program
        if own is None or program is None or own is program.entry:
            return None
        likely = (other for running in program.running() for other in running.instructions)
        callers = (other for other in chain(likely, program.instructions()) if own in other.called)
        return next((self.brief(caller.name, caller) for caller in callers), None)

    def _of_op(self, bare: Brief, instruction: Instruction | None) -> Brief:
        view, rows = self._view, self.rows[bare.op]
        known, row = view.merged.ops, rows[0]
        kind = instruction and kind_of(instruction, known.category[row], known.name[row])
        collective = known.collective[row]
        has_run = view.times.executions[rows].any()
        return bare._replace(
            kind=collective.kind if collective else kind or None,
            name=known.name[row],
            module=known.module[row],
            phase=known.phase[row],
            source=known.source[row],
            function=known.function[row],
            inferred=bool(known.inferred[row]),
            time_us=float(view.op_time[rows].sum()) / PS_PER_US if has_run else None,
        )


def _beyond(found: dict[Instruction, Iterator[Instruction]]) -> dict[str, list[str]]:
    others = {
        near.name: [op.name for op in dict.fromkeys(far) if op is not near]
        for near, far in found.items()
    }
    return {name: ops for name, ops in others.items() if ops}
