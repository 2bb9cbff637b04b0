"""One difference between two programs."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from xtrace.hlo.scopes.model import OTHER, UNSCOPED
from xtrace.hlo.shapes import Numbers, Shape, joined

ADDED, REMOVED, DTYPE, SHAPE = "added", "removed", "dtype", "shape"
REPEATS, SETTING, MOVED = "repeats", "setting", "moved"
# What a change is about, if it is no op that computes.
ARGUMENT, PROGRAM, COLLECTIVE = "argument", "program", "collective"


class Array(NamedTuple):
    dtype: str
    dimensions: Numbers

    def __str__(self) -> str:
        return f"{self.dtype}[{joined(self.dimensions)}]"


@lru_cache(maxsize=1 << 12)
def arrays_of(shape: Shape) -> tuple[Array, ...]:
    return tuple(Array(array.dtype, array.dimensions) for array in shape.arrays())


class Change(NamedTuple):
    """Of `ops` ops that are alike. FLOPs and bytes are those of one call on one device."""

    change: str
    opcode: str
    kind: str  # such as `matmul`, or one of ARGUMENT, PROGRAM and COLLECTIVE
    old: str  # empty for what is added
    new: str
    module: str = UNSCOPED
    phase: str = OTHER
    ops: int = 1
    name: str = ""  # of an argument or a program
    source: str = ""
    old_array: Array | None = None  # the result or operand that shows the change best
    new_array: Array | None = None
    delta_flops: float | None = None
    delta_bytes: float | None = None
    weight: float = 0  # a rough measure of the work that it touches, only to rank changes by
    old_runs: int = 0  # for REPEATS: how often it ran before
    new_dtypes: tuple[str, ...] = ()  # of its results and operands
    detail: str = ""  # a kernel's name, or the arguments that set a program's variant apart
