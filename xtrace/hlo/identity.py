"""What tells one compiled program from another."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

_LABEL = re.compile(r"(.*)\((-?\d{1,20})\)", re.DOTALL)
_MOST_COUNTED = 2**32


@dataclass(frozen=True, slots=True, eq=False)
class ProgramKey:
    """Equal for programs of equal content. Only without a fingerprint does the id stand in for it."""

    name: str
    id: int | None = None  # that its events state; signed
    fingerprint: str = ""
    hlo_id: int | None = None  # under which the capture holds its HLO, if it does
    run_label: str = ""  # where the run calls it otherwise than its own process did

    @classmethod
    def parse(cls, label: str) -> ProgramKey:
        """From a capture's spelling, `jit_f(12)`."""
        found = _LABEL.fullmatch(label)
        return cls(found[1], (int(found[2]) + 2**63) % 2**64 - 2**63) if found else cls(label)

    @property
    def label(self) -> str:
        if self.run_label or self.id is None:
            return self.run_label or self.name
        return f"{self.name}({self.id % 2**64})"

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, ProgramKey)
            and self.name == other.name
            and (self.fingerprint or self.id) == (other.fingerprint or other.id)
        )

    def __hash__(self) -> int:
        return hash(self.fingerprint or self.id or self.name)


NO_PROGRAM = ProgramKey("(none)")


def is_content_hash(program_id: int) -> bool:
    """A TPU's ids are. Those of a CPU or GPU count the compiles of one process."""
    return abs(program_id) >= _MOST_COUNTED


class RunLabels:
    """One label for each program of a run: the first process's, numbered where two would collide."""

    def __init__(self, keys: Iterable[ProgramKey] = ()) -> None:
        self._labels: dict[ProgramKey, str] = {}
        uses: Counter[str] = Counter()
        for key in keys:
            if key not in self._labels:
                uses[key.label] += 1
                number = uses[key.label]
                self._labels[key] = key.label if number == 1 else f"{key.label}#{number}"

    def labelled(self, key: ProgramKey) -> ProgramKey:
        label = self._labels.get(key, key.label)
        return key if label == key.label else replace(key, run_label=label)
