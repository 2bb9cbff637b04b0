"""The loops that each of a program's ops runs in."""

from __future__ import annotations

from typing import NamedTuple

from xtrace.base.memo import remembered
from xtrace.hlo.cost.loops import trip_count
from xtrace.hlo.instruction import CONTROL_FLOW_OPCODES, Instruction
from xtrace.hlo.program import Computation, Program


class Within(NamedTuple):
    loops: tuple[str, ...] = ()  # the names of their `while` ops, the outermost first
    is_optional: bool = False  # a branch lies between it and the innermost
    may_vary: bool = False  # one of the loops has no stated number of turns

    def inside(self, name: str, opcode: str, is_counted: bool = False) -> Within:
        """Of what the op runs that has this place itself."""
        if opcode == "while":
            return Within((*self.loops, name), False, self.may_vary or not is_counted)
        return self._replace(is_optional=True) if opcode == "conditional" and self.loops else self


NO_LOOP = Within()


def within(program: Program, instruction: Instruction) -> Within:
    if program.runs_once(instruction):
        return NO_LOOP
    return _of_computations(program).get(instruction.computation, NO_LOOP)


@remembered
def _of_computations(program: Program) -> dict[Computation | None, Within]:
    found: dict[Computation | None, Within] = {}
    for computation in program.running():  # a caller comes before what it calls
        if computation.callees(CONTROL_FLOW_OPCODES):
            for op in computation.instructions:
                if op.opcode in CONTROL_FLOW_OPCODES:
                    is_counted = op.opcode == "while" and trip_count(op) is not None
                    place = found.get(computation, NO_LOOP).inside(op.name, op.opcode, is_counted)
                    found.update(dict.fromkeys(op.called, place))
    return found
