"""Communication: exposed and overlapped, and waiting apart from the transfer.

The core that arrives last spends the least time in a collective, so the others waited for as long
as they spent beyond that. This needs no common clock.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from xtrace.analyses import traffic
from xtrace.analyses.efficiency import PS_PER_S
from xtrace.analyses.groups import NO_GROUP, group_numbers
from xtrace.analyses.ops import heaviest_first, labels
from xtrace.arrays import Flags, Floats, Ints, distinct, join, look_up, ratio
from xtrace.merge.model import Core
from xtrace.merge.view import View
from xtrace.reduce.op_table import OpTable
from xtrace.rows import Rows
from xtrace.tables import TABLES


def collectives(view: View) -> Rows:
    ops = view.merged.ops
    pair = _pair_rows(ops)
    waits = _waits(view, pair)
    position = np.cumsum(ops.is_collective)  # among the collectives, from 1
    sums: dict[str, Floats] = defaultdict(lambda: np.zeros(len(ops)))
    on_device: dict[int, Floats] = {}  # executions, which the two cores of a megacore chip share
    for core in view.cores:
        arrivals = core.summary.arrivals
        op, wait = core.op_rows[arrivals.op], waits[core]
        measures = {
            "arrivals": np.ones(len(op)),
            "count": pair[op] == op,
            "time": arrivals.time,
            "exposed": arrivals.exposed,
            "overlapped": arrivals.time - arrivals.alone + arrivals.in_flight,
            "in_flight": arrivals.in_flight,
            "wait": np.nan_to_num(wait),
            "known_waits": ~np.isnan(wait),
        }
        chosen = view.op_mask[op] & view.in_steps(core, arrivals.step)
        for name, values in measures.items():
            sums[name] += np.bincount(pair[op][chosen], values[chosen], len(ops))
        begun = op[chosen & (pair[op] == op)]
        own = np.bincount(position[begun], minlength=int(position[-1]) + 1)
        on_device[core.device_id] = np.maximum(on_device.get(core.device_id, 0), own)
    rows = heaviest_first(sums["exposed"], sums["arrivals"])
    listed = ops.take(rows)
    facts = [fact for fact in listed.collective.tolist() if fact]
    wait = np.where(sums["known_waits"] > 0, sums["wait"], np.nan)[rows]
    sent = np.array(list(map(traffic.bus_bytes, facts)), np.float64)
    seconds = (sums["time"] + sums["in_flight"] - sums["wait"])[rows] / PS_PER_S
    executions = sum(own[position[rows]] for own in on_device.values())
    columns = {
        **labels(listed),
        **{name: sums[name][rows] for name in ("count", "exposed", "overlapped")},
        "kind": [fact.kind for fact in facts],
        "wait": wait,
        "transfer": sums["time"][rows] - wait,
        "bytes": [fact.bytes for fact in facts],
        "group_size": [fact.groups.size if fact.groups else None for fact in facts],
        "bytes_per_s": ratio(sent, ratio(seconds, sums["count"][rows])),
        "groups": [traffic.pattern(fact.groups) for fact in facts],
        "link": list(map(traffic.link, facts)),
        "traffic_bytes": np.where(_repeats_a_send(listed), 0, sent * executions),
    }
    return Rows.of_columns(TABLES["collectives"], columns)


def _repeats_a_send(listed: OpTable) -> Flags:
    """Which are recvs whose traffic is that of a send of the same program and size."""
    sizes = listed.collective.map(lambda fact: fact and fact.bytes)
    transfer = distinct(listed.program.codes, sizes.codes)[0]
    is_send = listed.category.where(lambda category: "send" in category)
    is_recv = listed.category.where(lambda category: "recv" in category)
    return is_recv & np.isin(transfer, transfer[is_send])


def exposed_by_op(view: View) -> Floats:
    """Each op's exposed time, on the basis."""
    sums, basis = np.zeros(len(view.merged.ops)), view.basis
    for core in basis.averaged or view.cores:
        arrivals, divisor = core.summary.arrivals, 1
        chosen = view.in_steps(core, arrivals.step)
        if basis.is_per_step:
            chosen = np.append(basis.averaged[core], False)[arrivals.step]
            divisor = basis.averaged[core].sum() * len(basis.averaged)
        op = core.op_rows[arrivals.op[chosen]]
        sums += np.bincount(op, arrivals.exposed[chosen], len(sums)) / divisor
    return sums


def waiting_share(view: View) -> Floats:
    """The part of each op's time that its cores waited for a later one; 0 where it is unknown."""
    waits = _waits(view, _pair_rows(view.merged.ops))
    waited, time = np.zeros((2, len(view.merged.ops)))
    for core in view.cores:
        arrivals = core.summary.arrivals
        chosen = view.in_steps(core, arrivals.step)
        op = core.op_rows[arrivals.op[chosen]]
        waited += np.bincount(op, np.nan_to_num(waits[core][chosen]), len(time))
        time += np.bincount(op, arrivals.time[chosen], len(time))
    return waited / np.maximum(time, 1)


def _pair_rows(ops: OpTable) -> Ints:
    """For a done, the row of its start; for any other op, its own."""
    rows = np.flatnonzero(ops.is_collective)
    names = ops.op.take(rows).followed_by(ops.start_op.take(rows))
    key = distinct(np.tile(ops.program.codes[rows], 2), names.codes)[0].astype(np.int64)
    start = look_up(key[: len(rows)], rows, key[len(rows) :])
    pair = np.arange(len(ops))
    pair[rows[start >= 0]] = start[start >= 0]
    return pair


def _waits(view: View, pair: Ints) -> dict[Core, Floats]:
    """For each core and arrival, the wait; NaN where no other core of its group is known."""
    cores, ops = view.merged.cores, view.merged.ops
    if not cores:
        return {}
    # Processes number their programs on their own, so match ops by the program's name.
    shared_op = distinct(ops.program.map(lambda key: key.name).codes, ops.op.codes)[0]
    parts: dict[str, list[Ints]] = defaultdict(list)
    for core, groups in zip(cores, group_numbers(view), strict=True):
        arrivals = core.summary.arrivals
        op = core.op_rows[arrivals.op]
        step = np.append(core.step_numbers, -1)[arrivals.step]
        position, executions = _position(shared_op[op].astype(np.int64), step)
        # The two cores of a megacore chip play different parts, so compare each with its like.
        half = core.id % 2 if core.summary.device.megacore else 0
        identity = {
            "op": shared_op[op],
            "group": groups[ops.collective.codes[pair[op]]],
            "half": np.full(len(op), half, np.int8),
            "step": step,
            "position": position,
            "executions": executions,
        }
        for name, column in identity.items():
            parts[name].append(column)
    columns = {name: join(part) for name, part in parts.items()}
    instance, first = distinct(*columns.values())
    time = join([core.summary.arrivals.time for core in cores])
    least = np.full(len(first), np.iinfo(np.int64).max)
    np.minimum.at(least, instance, time)
    is_known = (np.bincount(instance)[instance] > 1) & (columns["group"] != NO_GROUP)
    wait = np.where(is_known, time - least[instance], np.nan)
    ends = np.cumsum([len(core.summary.arrivals.op) for core in cores])
    return dict(zip(cores, np.split(wait, ends[:-1]), strict=True))


def _position(op: Ints, step: Ints) -> tuple[Ints, Ints]:
    """Which execution of its op in its step each one is, and of how many."""
    batch = distinct(op, step)[0]
    sizes = np.bincount(batch)
    position = np.empty(len(op), np.int64)
    position[np.argsort(batch, kind="stable")] = np.arange(len(op))
    return position - (np.cumsum(sizes) - sizes)[batch], sizes[batch]
