"""The instruction behind each op: from its program, or else from its line of HLO text."""

from __future__ import annotations

import threading
from weakref import WeakKeyDictionary

from xtrace.backends.tpu_text import OpKey, op_lines
from xtrace.merge.model import Merged
from xtrace.merge.programs import programs_of, read_again
from xtrace.naming import ProgramNames
from xtrace.programs.from_text import TextInstruction
from xtrace.programs.identity import ProgramKey
from xtrace.programs.instruction import Instruction


class Instructions:
    """It reads the files again, and raises `XtraceError` if they have changed."""

    def __init__(self, merged: Merged) -> None:
        self.programs = programs_of(merged)
        self._captures = merged.captures
        self._lines: dict[OpKey, str] | None = None
        self._names = merged.names
        self._lock = threading.Lock()

    def find(self, key: ProgramKey, name: str) -> Instruction | None:
        program = self.programs.get(key)
        if found := program and program.instruction(name):
            return found
        line = self._all_lines().get((key.id, name))
        return TextInstruction(line, name) if line else None

    def names(self, key: ProgramKey) -> ProgramNames:
        """The places in the model of the instructions of one of `programs`."""
        return ProgramNames.shared(self.programs[key], self._names)

    def _all_lines(self) -> dict[OpKey, str]:
        with self._lock:
            if self._lines is None:
                self._lines = self._read_lines()
            return self._lines

    def _read_lines(self) -> dict[OpKey, str]:
        """Of a pod's files, only those are opened that ran an op which the earlier ones did not."""
        found: dict[OpKey, str] = {}
        sought: set[OpKey] = set()
        on_tpu = [c for c in self._captures if any(core.device.kind == "tpu" for core in c.cores)]
        for position, capture in enumerate(on_tpu):
            if position and capture.has_ops_of(on_tpu[position - 1]):
                continue
            if wanted := capture.ops.ids_and_names() - sought:
                if (kept := capture.op_lines) is None:
                    found |= op_lines(read_again(capture), wanted)
                else:
                    found |= {key: kept[key] for key in wanted & kept.keys()}
                sought |= wanted
        return found


_BY_RUN: WeakKeyDictionary[Merged, Instructions] = WeakKeyDictionary()


def instructions_of(merged: Merged) -> Instructions:
    if merged not in _BY_RUN:
        _BY_RUN[merged] = Instructions(merged)
    return _BY_RUN[merged]
