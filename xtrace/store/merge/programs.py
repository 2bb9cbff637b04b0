"""A run's compiled programs, and the instruction behind each of its ops."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from xtrace.base.memo import remembered
from xtrace.hlo.from_text import TextInstruction
from xtrace.hlo.identity import ProgramKey
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.naming import ProgramNames
from xtrace.hlo.program import Program
from xtrace.hlo.store import shared_program
from xtrace.store.merge.model import Merged


class RunHlo(Mapping[ProgramKey, Program]):
    """The programs that ran and have HLO, or all if none ran. Each is decoded on first use."""

    def __init__(self, merged: Merged) -> None:
        self._ops, self._names = merged.ops, merged.names
        self._encoded: dict[ProgramKey, bytes] = {}
        for capture in merged.captures:
            for key, encoded in capture.hlo.items():
                self._encoded.setdefault(merged.labels.labelled(key), encoded)

    @remembered
    def __getitem__(self, key: ProgramKey) -> Program:
        return shared_program(self._encoded[key])

    def __contains__(self, key: object) -> bool:
        return key in self._encoded

    def __iter__(self) -> Iterator[ProgramKey]:
        return iter(self._encoded)

    def __len__(self) -> int:
        return len(self._encoded)

    def instruction(self, key: ProgramKey, name: str) -> Instruction | None:
        """From its program, or else from the op's line of HLO text."""
        if key in self and (found := self[key].instruction(name)):
            return found
        line = self._lines().get((key, name))
        return TextInstruction(line, name) if line else None

    def names(self, key: ProgramKey) -> ProgramNames:
        """The places in the model of a program's instructions."""
        return ProgramNames.shared(self[key], self._names)

    @remembered
    def _lines(self) -> dict[tuple[ProgramKey, str], str]:
        rows = np.flatnonzero(self._ops.text.where(bool))[::-1]
        keys, names = self._ops.program.take(rows).tolist(), self._ops.op.take(rows).tolist()
        lines = self._ops.text.take(rows).tolist()
        return dict(zip(zip(keys, names, strict=True), lines, strict=True))


@remembered
def programs_of(merged: Merged) -> RunHlo:
    return RunHlo(merged)
