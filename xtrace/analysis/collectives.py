"""Communication: exposed and overlapped, and waiting apart from the transfer."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from xtrace.analysis import traffic
from xtrace.analysis.efficiency import PS_PER_S
from xtrace.analysis.ops import heaviest_first, labels
from xtrace.analysis.waits import waits
from xtrace.base.arrays import Flags, Floats, Ints, distinct, ratio
from xtrace.base.memo import remembered
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.hlo.mesh import axes_of
from xtrace.store.merge.executions import pair_rows
from xtrace.store.merge.programs import programs_of
from xtrace.store.merge.view import View
from xtrace.store.reduce.op_table import OpTable


def collectives(view: View) -> Rows:
    ops = view.merged.ops
    pair, waited = pair_rows(ops), waits(view)
    position = np.cumsum(ops.is_collective)  # among the collectives, from 1
    never_ran = view.never_ran & ops.collective.where(lambda fact: fact and not fact.is_done)
    sums: dict[str, Floats] = defaultdict(lambda: np.where(never_ran, np.nan, 0))
    on_device: dict[int, Ints] = {}  # executions, which the two cores of a megacore chip share
    for core in view.cores:
        arrivals = core.summary.arrivals
        op, time, in_flight = core.op_rows[arrivals.op], arrivals.time, arrivals.in_flight
        measures = {
            "arrivals": np.ones(len(op)),
            "count": pair[op] == op,
            "time": time,
            "exposed": arrivals.exposed,
            "overlapped": time - arrivals.alone + in_flight,
            "in_flight": in_flight,
        }
        chosen = view.op_mask[op] & view.in_steps(core, arrivals.step)
        for name, values in measures.items():
            sums[name] += np.bincount(pair[op][chosen], values[chosen], len(ops))
        begun = op[chosen & (pair[op] == op)]
        own = np.bincount(position[begun], minlength=int(position[-1]) + 1)
        on_device[core.device_id] = np.maximum(on_device.get(core.device_id, 0), own)
    sums["wait"] += np.bincount(pair, waited.time * view.op_mask, len(ops))
    sums["known_waits"] += np.bincount(pair, waited.is_known & view.op_mask, len(ops))
    rows = heaviest_first(sums["exposed"], (sums["arrivals"] > 0) | never_ran)
    listed = ops.take(rows)
    facts = [fact for fact in listed.collective.tolist() if fact]
    wait = np.where(sums["known_waits"] > 0, sums["wait"], np.nan)[rows]
    sent = np.array(list(map(traffic.bus_bytes, facts)), np.float64)
    seconds = (sums["time"] + sums["in_flight"] - sums["wait"])[rows] / PS_PER_S
    executions = sum(own[position[rows]] for own in on_device.values())
    traffic_bytes = np.where(_repeats_a_send(listed), 0, sent * executions)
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
        "axis": _axes(view, listed),
        "link": list(map(traffic.link, facts)),
        "traffic_bytes": np.where(never_ran[rows], np.nan, traffic_bytes),
    }
    return Rows.of_columns(TABLES["collectives"], columns)


def _axes(view: View, listed: OpTable) -> list[str | None]:
    found = map(programs_of(view.merged).instruction, listed.program.tolist(), listed.op.tolist())
    return [
        (", ".join(axes_of(instruction, fact.groups)) or None) if instruction and fact else None
        for instruction, fact in zip(found, listed.collective.tolist(), strict=True)
    ]


def _repeats_a_send(listed: OpTable) -> Flags:
    """Which are recvs whose traffic is that of a send of the same program and size."""
    sizes = listed.collective.map(lambda fact: fact and fact.bytes)
    transfer = distinct(listed.program.codes, sizes.codes)[0]
    is_send = listed.category.where(lambda category: "send" in category)
    is_recv = listed.category.where(lambda category: "recv" in category)
    return is_recv & np.isin(transfer, transfer[is_send])


@remembered
def exposed_by_op(view: View) -> Floats:
    """Each op's exposed time, on the basis."""
    sums, basis = np.zeros(len(view.merged.ops)), view.basis
    for core in basis.averaged or view.cores:
        arrivals, divisor = core.summary.arrivals, view.divisor
        if basis.is_per_step:
            chosen = np.append(basis.averaged[core], False)[arrivals.step]
            divisor = basis.averaged[core].sum() * len(basis.averaged)
        else:
            chosen = view.in_steps(core, arrivals.step)
        op = core.op_rows[arrivals.op[chosen]]
        sums += np.bincount(op, arrivals.exposed[chosen], len(sums)) / divisor
    return sums


def waiting_share(view: View) -> Floats:
    """The part of each op's time that its cores waited for a later one; 0 where it is unknown."""
    time = np.zeros(len(view.merged.ops))
    for core in view.cores:
        arrivals = core.summary.arrivals
        chosen = view.in_steps(core, arrivals.step)
        time += np.bincount(core.op_rows[arrivals.op[chosen]], arrivals.time[chosen], len(time))
    return waits(view).time / np.maximum(time, 1)
