from __future__ import annotations

from xtrace import scopes
from xtrace.naming.named import AUTO, Named
from xtrace.programs.instruction import Instruction
from xtrace.programs.program import Program


class ProgramNames:
    def __init__(self, program: Program, names: str = AUTO) -> None:
        self._program, self._names = program, names

    def of(self, instruction: Instruction) -> Named:
        scope = scopes.parse(*instruction.label)
        return Named(scope.module, scope.phase, instruction.source, shared=scope.shared)
