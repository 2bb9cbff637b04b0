"""Time per op and per program."""

from __future__ import annotations

from collections import Counter, defaultdict
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from xtrace.analyses import efficiency
from xtrace.analyses.frames import frame, frame_of_rows, ratio
from xtrace.arrays import Ints, flags, group_rows, ints, join, sum_by
from xtrace.backends.model import Op
from xtrace.merge.view import View
from xtrace.reduce.model import COUNT, SELF, TOTAL
from xtrace.tables import TABLES

_FACTS = ("program", "op", "category", "name", "module", "phase", "source", "inferred", "shared")


def ops(view: View) -> pd.DataFrame:
    times = view.times
    rows = np.flatnonzero(times.op_times[:, COUNT])
    rows = rows[np.argsort(-times.op_times[rows, SELF], kind="stable")]
    listed = [view.merged.ops[row] for row in rows.tolist()]
    columns = {
        **{fact: [getattr(op, fact) for op in listed] for fact in _FACTS},
        "program": [op.program.label for op in listed],
        "count": times.op_times[rows, COUNT],
        "self": times.op_times[rows, SELF],
        "total": times.op_times[rows, TOTAL],
        "per_step": times.per_step[rows],
        "share": ratio(times.op_times[rows, SELF], times.all_self_time),
        "flops": efficiency.costs(view)[rows, 0],
        "bytes": efficiency.costs(view)[rows, 1],
        **efficiency.rates(view, efficiency.work(view)[rows]),
    }
    return frame(TABLES["ops"], columns)


def self_time_by(view: View, fact: str, module: str | None = None) -> Counter[object]:
    """Self time of the selected ops, or of one module's own, by the value of one of their fields."""
    merged, times = view.merged, view.times.op_times
    chosen = times[:, COUNT] > 0
    if module is not None:
        chosen &= flags(known == module for known in merged.modules)[merged.op_module]
    rows = np.flatnonzero(chosen)
    values = list(map(attrgetter(fact), map(merged.ops.__getitem__, rows.tolist())))
    groups = {value: group for group, value in enumerate(dict.fromkeys(values))}
    sums = sum_by(ints(map(groups.__getitem__, values)), times[rows, SELF], len(groups))
    return Counter(dict(zip(groups, sums.tolist(), strict=True)))


def programs(view: View) -> pd.DataFrame:
    lengths: dict[object, list[Ints]] = defaultdict(list)
    for core in view.cores:
        launches = core.summary.launches
        chosen = np.flatnonzero(view.in_steps(core, core.summary.launch_step))
        for rows in group_rows(launches.program[chosen]):
            label = launches.programs[launches.program[chosen[rows[0]]]]
            lengths[label].append(launches.end[chosen[rows]] - launches.start[chosen[rows]])
    op_time = self_time_by(view, "program")
    listed: list[dict[str, Any]] = []
    for label in op_time if view.selection.filters_ops else {**op_time, **lengths}:
        times = join(lengths.get(label, []))
        p50, p99 = np.percentile(times, [50, 99]) if len(times) else (np.nan, np.nan)
        total = int(times.sum()) if len(times) else op_time[label]
        row = {"program": label.label, "count": len(times), "total": total, "op": op_time[label]}
        listed.append({**row, "p50": p50, "p99": p99})
    return frame_of_rows(TABLES["programs"], sorted(listed, key=lambda row: -row["total"]))


def sparse_ops(view: View) -> pd.DataFrame:
    sums: dict[Op, Ints] = {}
    for core in view.merged.sparse_cores:
        for op, times in zip(core.ops, core.op_times, strict=True):
            if view.selection.has_module(op.module) and view.selection.has_program(op.program):
                sums[op] = sums.get(op, 0) + times
    rows = [
        {**op._asdict(), "program": op.program.label, "count": times[COUNT], "self": times[SELF]}
        for op, times in sorted(sums.items(), key=lambda item: -int(item[1][SELF]))
    ]
    return frame_of_rows(TABLES["sparse_ops"], rows)
