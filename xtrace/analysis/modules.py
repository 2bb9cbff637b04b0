"""Time per module: in all, and per core."""

from __future__ import annotations

import numpy as np

from xtrace.analysis import efficiency
from xtrace.analysis.hierarchy import hierarchy
from xtrace.base.arrays import Array, Floats, Ints, join, ratio, weigh
from xtrace.base.memo import remembered
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.hlo.scopes import PHASES
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import CoreTimes, View


@remembered
def _listed_rows(view: View) -> Ints:
    """The rows of the hierarchy that have selected ops, in tree order by time on the basis."""
    tree = hierarchy(view)
    present = np.flatnonzero(tree.total(view.is_listed.astype(np.int64)))
    return tree.tree_order(present, tree.total(view.weights(view.op_time)))


@remembered
def module_rows(view: View) -> Ints:
    """The rows of the hierarchy whose selected ops ran, in the order of the table `modules`."""
    rows = _listed_rows(view)
    return rows[hierarchy(view).total(view.times.executions)[rows] > 0]


def by_phase(view: View, per_op: Floats) -> dict[str, Floats]:
    """For each phase, the time of each module with its submodules."""
    tree, phase = hierarchy(view), view.merged.ops.phase
    return {name: tree.total(per_op * phase.equals(name)) for name in PHASES}


@remembered
def modules(view: View) -> Rows:
    tree, times, ops = hierarchy(view), view.times, view.merged.ops
    total, per_step = tree.total(times.self_time), tree.total(times.per_step)
    columns = {
        "module": np.array(tree.paths, object),
        "depth": tree.depth,
        "self": tree.own(times.self_time),
        "total": total,
        **by_phase(view, times.self_time),
        "share": ratio(total, times.all_self_time),
        "compute": tree.total(times.self_time * ops.is_compute),
        "communication": tree.total(times.self_time * ops.is_collective),
        "host_wait": tree.total(times.self_time * ops.waits_for_host),
        "per_step": per_step,
        "self_per_step": tree.own(times.per_step),
        "per_step_share": ratio(per_step, times.all_per_step),
        **{f"{name}_per_step": time for name, time in by_phase(view, times.per_step).items()},
        "communication_per_step": tree.total(times.per_step * ops.is_collective),
        **efficiency.rates(view, efficiency.module_work(view)),
    }
    return Rows.of_columns(TABLES["modules"], columns).take(_listed_rows(view))


def own_time_on(view: View, core: Core, per_op: Array) -> Floats:
    """From the times of a core's own ops to that of each module's selected ops."""
    tree = hierarchy(view)
    if np.isnan(per_op).any():
        return np.full(len(tree), np.nan)
    return tree.own(weigh(core.op_rows, per_op, len(view.merged.ops)) * view.op_share)


def core_modules(view: View) -> Rows:
    tree, rows, ops = hierarchy(view), module_rows(view), view.merged.ops

    def of_core(core: Core, times: CoreTimes) -> dict[str, Array]:
        self_time, is_compute = times.op_times.self_time, ops.is_compute[core.op_rows]
        per_op = {
            "total": self_time,
            "per_step": times.per_step,
            "communication": self_time * ops.is_collective[core.op_rows],
            "compute": self_time * is_compute,
            "compute_per_step": times.per_step * is_compute,
        }
        own = {name: own_time_on(view, core, time) for name, time in per_op.items()}
        return {
            "core": np.full(len(tree), core.id),
            "module": np.array(tree.paths, object),
            "depth": tree.depth,
            **{name: tree.with_submodules(time) for name, time in own.items()},
            "self_compute": own["compute"],
            "self_compute_per_step": own["compute_per_step"],
        }

    parts = list(map(of_core, view.cores, view.core_times))
    names = parts[0] if parts else ()
    columns = {name: join([part[name][rows] for part in parts]) for name in names}
    return Rows.of_columns(TABLES["core_modules"], columns)
