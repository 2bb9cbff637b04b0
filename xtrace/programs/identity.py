"""What tells one compiled program from another."""

from __future__ import annotations

import re
from typing import NamedTuple

_LABEL = re.compile(r"(.*)\((-?\d{1,20})\)", re.DOTALL)


class ProgramKey(NamedTuple):
    name: str
    id: int | None = None  # signed; a counter of one process on CPU and GPU, a hash on TPU

    @classmethod
    def parse(cls, label: str) -> ProgramKey:
        """From a capture's spelling, `jit_f(12)`."""
        found = _LABEL.fullmatch(label)
        return cls(found[1], (int(found[2]) + 2**63) % 2**64 - 2**63) if found else cls(label)

    @property
    def label(self) -> str:
        return self.name if self.id is None else f"{self.name}({self.id % 2**64})"


NO_PROGRAM = ProgramKey("(none)")
