"""The compiles of single eager ops. Each is called from many places, so new shapes are no fault."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from xtrace.analysis.compiles import explained
from xtrace.analysis.waiting.building import host_offset
from xtrace.analysis.waiting.windows import windows
from xtrace.base.arrays import ints
from xtrace.diagnosis.causes.callers import caller_of
from xtrace.hlo.program import Program
from xtrace.store.merge.model import Merged
from xtrace.store.merge.programs import programs_of

BURST = "burst"
_LEAST_BURST = 3
_MOST_EAGER_OPS = 12  # instructions of a program that one call of jax.numpy makes


def eager_debuts(merged: Merged, capture: int, is_pytorch: bool) -> tuple[set[int], set[int]]:
    """The starts of those that do not recur, and of those among them that crowd one step."""
    every, steps = [] if is_pytorch else explained(merged, capture), defaultdict(set)
    starts = ints(each.compile.start for each in every) + host_offset(merged, capture)
    rows = np.searchsorted(windows(merged).start, starts, "right").tolist()
    for each, row in zip(every, rows, strict=True):
        steps[each.compile.program].add(row)
    small = [
        (row, each.compile.start)
        for each, row in zip(every, rows, strict=True)
        if len(steps[each.compile.program]) < _LEAST_BURST
        and _is_eager(programs_of(merged).get(each.key) if each.key else None)
    ]
    sizes = Counter(row for row, _ in small)
    crowded = {start for row, start in small if row and sizes[row] >= _LEAST_BURST}
    return {start for _, start in small}, crowded


def _is_eager(program: Program | None) -> bool:
    """It is small, and no function in its stacks has its name."""
    if program is None:
        return True
    is_small = sum(len(each.instructions) for each in program.running()) <= _MOST_EAGER_OPS
    return is_small and not caller_of(program).source
