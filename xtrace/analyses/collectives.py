"""Communication: exposed and overlapped, and waiting apart from the transfer.

The core that arrives last spends the least time in a collective, so the others waited for as long
as they spent beyond that. This needs no common clock.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from xtrace.analyses.frames import frame, ratio
from xtrace.arrays import Floats, Ints, distinct, ints, join, sum_by
from xtrace.backends.model import Op
from xtrace.merge.model import Core, Merged
from xtrace.merge.view import View
from xtrace.readers.hlo_groups import Groups
from xtrace.tables import TABLES

_NO_GROUP = -1


def collectives(view: View) -> pd.DataFrame:
    merged = view.merged
    pair = _pair_rows(merged.ops)
    waits = dict(zip((core.id for core in merged.cores), _waits(merged, pair), strict=True))
    sums = np.zeros((len(merged.ops), 7))
    for core in view.cores:
        arrivals = core.summary.arrivals
        op, wait = core.op_rows[arrivals.op], waits[core.id]
        known = ~np.isnan(wait)
        overlapped = arrivals.time - arrivals.exposed + arrivals.in_flight
        measures = [pair[op] == op, arrivals.exposed, overlapped, np.nan_to_num(wait)]
        measures += [arrivals.time, known, np.ones(len(op))]
        chosen = view.op_mask[op] & view.in_steps(core, arrivals.step)
        sums += sum_by(pair[op][chosen], np.stack(measures, 1)[chosen], len(sums))
    rows = np.flatnonzero(sums[:, 6])
    rows = rows[np.argsort(-sums[rows, 1], kind="stable")]
    count, exposed, overlapped, wait, time, measured = sums[rows, :6].T
    wait = ratio(wait, measured > 0)
    ops = [merged.ops[row] for row in rows.tolist()]
    facts = [op.collective for op in ops if op.collective]
    columns = {
        **{
            fact: [getattr(op, fact) for op in ops] for fact in ("op", "module", "program", "phase")
        },
        "program": [op.program.label for op in ops],
        "kind": [fact.kind for fact in facts],
        "count": count,
        "exposed": exposed,
        "overlapped": overlapped,
        "wait": wait,
        "transfer": time - wait,
        "bytes": [fact.bytes for fact in facts],
        "group_size": [fact.groups.size if fact.groups else None for fact in facts],
    }
    return frame(TABLES["collectives"], columns)


def _pair_rows(ops: list[Op]) -> Ints:
    """For a done, the row of its start; for any other op, its own."""
    starts = {(op.program, op.op): row for row, op in enumerate(ops) if op.collective}
    return ints(
        starts.get((op.program, op.start_op), row) if op.collective else row
        for row, op in enumerate(ops)
    )


def _waits(merged: Merged, pair: Ints) -> list[Floats]:
    """For each core and arrival, the wait; NaN where no other core of its group is known."""
    devices = sorted({core.device_id for core in merged.cores if core.computed})
    known_groups: dict[int, dict[int, int]] = {}
    # Processes number their programs on their own, so match ops by the program's name.
    names: dict[tuple[str, str], int] = {}
    shared_op = ints(names.setdefault((op.program.name, op.op), len(names)) for op in merged.ops)
    parts = []
    for core in merged.cores:
        arrivals = core.summary.arrivals
        op = core.op_rows[arrivals.op]
        used, local = np.unique(op, return_inverse=True)
        starts = (merged.ops[row] for row in pair[used].tolist())
        group = ints(_group_of(core, start, devices, known_groups) for start in starts)[local]
        step = np.append(core.step_numbers, -1)[arrivals.step]
        parts.append([shared_op[op], group, step, *_position(shared_op[op], step), arrivals.time])
    if not parts:
        return []
    *identity, time = (join([part[column] for part in parts]) for column in range(6))
    instance, first = distinct(*identity)
    least = np.full(len(first), np.iinfo(np.int64).max)
    np.minimum.at(least, instance, time)
    is_known = (np.bincount(instance)[instance] > 1) & (identity[1] != _NO_GROUP)
    wait = np.where(is_known, time - least[instance], np.nan)
    return np.split(wait, np.cumsum([len(part[0]) for part in parts])[:-1])


def _position(op: Ints, step: Ints) -> tuple[Ints, Ints]:
    """Which execution of its op in its step each one is, and of how many."""
    series = distinct(op, step)[0]
    sizes = np.bincount(series)
    position = np.empty(len(op), np.int64)
    position[np.argsort(series, kind="stable")] = np.arange(len(op))
    return position - (np.cumsum(sizes) - sizes)[series], sizes[series]


def _group_of(core: Core, op: Op, devices: list[int], known: dict[int, dict[int, int]]) -> int:
    if op.collective is None or op.collective.kind in ("send", "recv"):
        return _NO_GROUP
    groups = op.collective.groups
    group = 0
    if groups is not None and groups.size not in (None, groups.device_count):
        if id(groups) not in known:
            known[id(groups)] = _groups_by_device(groups, devices)
        group = known[id(groups)].get(core.device_id, _NO_GROUP)
    # The two cores of a megacore chip play different parts, so compare each with its like.
    half = core.id % 2 if core.summary.device.megacore else 0
    return _NO_GROUP if group == _NO_GROUP else 2 * group + half


def _groups_by_device(groups: Groups, devices: list[int]) -> dict[int, int]:
    """Groups list device ids, or positions among the job's devices."""
    by_id = {member: row for row, group in enumerate(groups.members or ()) for member in group}
    if by_id and len(devices) == groups.device_count:
        return dict(zip(devices, (by_id[member] for member in sorted(by_id)), strict=False))
    return by_id if set(devices) <= set(by_id) else {}
