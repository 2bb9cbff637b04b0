"""Programs that were compiled from one function, and how their arguments differ."""

from __future__ import annotations

import re
from collections.abc import Iterable

from xtrace.hlo.identity import ProgramKey

# PyTorch/XLA and TensorFlow end a program's name with a count of its instructions.
_NUMBER = re.compile(r"\.\d+$")


def family(name: str) -> str:
    return _NUMBER.sub("", name)


def by_family(keys: Iterable[ProgramKey]) -> dict[str, list[ProgramKey]]:
    found: dict[str, list[ProgramKey]] = {}
    for key in keys:
        found.setdefault(family(key.name), []).append(key)
    return found
