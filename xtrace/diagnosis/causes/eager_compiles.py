"""The compiles of single eager ops. Each is called from many places, so new shapes are no fault."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from xtrace.analysis.compiles import explained
from xtrace.analysis.waiting.building import host_offset
from xtrace.analysis.waiting.windows import windows
from xtrace.base.arrays import ints
from xtrace.diagnosis.causes.callers import is_eager_op
from xtrace.store.merge.model import Merged
from xtrace.store.merge.programs import programs_of

BURST = "burst"
_LEAST_BURST = 3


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
        and (
            not (program := each.key and programs_of(merged).get(each.key)) or is_eager_op(program)
        )
    ]
    sizes = Counter(row for row, _ in small)
    crowded = {start for row, start in small if row and sizes[row] >= _LEAST_BURST}
    return {start for _, start in small}, crowded
