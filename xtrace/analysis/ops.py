"""Time per op, per source line and per program."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any, TypeVar

import numpy as np

from xtrace.analysis import efficiency
from xtrace.analysis.members import forms
from xtrace.analysis.peaks import peak_columns
from xtrace.base.arrays import Array, Flags, Floats, Ints, distinct, group_rows, join, ratio
from xtrace.base.interned import Interned
from xtrace.base.memo import remembered
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.hlo.identity import ProgramKey
from xtrace.store.merge.view import View
from xtrace.store.reduce.op_table import OpTable

Value = TypeVar("Value", bound=Hashable)

_ROUNDING = 1e-6


def labels(listed: OpTable) -> dict[str, list[str]]:
    """The columns of text that tables of ops have in common."""
    texts = ("op", "category", "name", "module", "phase", "source")
    columns = {text: getattr(listed, text).tolist() for text in texts}
    return {"program": listed.program.map(lambda key: key.label).tolist(), **columns}


def heaviest_first(time: Array, is_listed: Array) -> Ints:
    rows = np.flatnonzero(is_listed)
    return rows[np.argsort(-time[rows], kind="stable")]


@remembered
def ops(view: View) -> Rows:
    return ops_at(view, heaviest_first(view.times.self_time, view.is_listed))


def ops_at(view: View, rows: Ints) -> Rows:
    """The table `ops` for these of the run's ops."""
    times, listed = view.times, view.merged.ops.take(rows)
    # One execution may be several kernels, of which a capture's end may cut some off.
    executions = np.ceil(times.executions[rows] / listed.kernels - _ROUNDING)
    executions[view.never_ran[rows]] = np.nan
    columns = {
        **labels(listed),
        **forms(view.merged, listed),
        "inferred": listed.inferred,
        "shared": listed.shared,
        "count": executions,
        "self": times.self_time[rows],
        "total": times.total[rows],
        "mean": times.self_time[rows] / executions,
        "per_step": times.per_step[rows],
        "share": ratio(times.self_time[rows], times.all_self_time),
        "per_step_share": ratio(times.per_step[rows], times.all_per_step),
        "flops": listed.flops,
        "bytes": listed.bytes,
        "cost_source": efficiency.cost_sources(view)[rows],
        **efficiency.rates(view, efficiency.work(view).summed(lambda per_op: per_op[rows])),
    }
    return Rows.of_columns(TABLES["ops"], columns)


@remembered
def lines(view: View) -> Rows:
    times, known = view.times, view.merged.ops
    rows = np.flatnonzero(view.is_listed & known.source.where(bool))
    line, first = distinct(known.source.codes[rows], known.function.codes[rows])
    self_time, per_step, weight = (
        np.bincount(line, time[rows], len(first))
        for time in (times.self_time, times.per_step, view.weights(times.self_time))
    )
    columns = {
        "source": known.source.take(rows[first]).tolist(),
        "function": [name or None for name in known.function.take(rows[first]).tolist()],
        "self": self_time,
        "per_step": per_step,
        "share": ratio(self_time, times.all_self_time),
        "per_step_share": ratio(per_step, times.all_per_step),
        "ops": np.bincount(line, minlength=len(first)),
    }
    return Rows.of_columns(TABLES["lines"], columns).take(np.argsort(-weight, kind="stable"))


def time_by(
    view: View, column: Interned[Value], time: Floats, among: Flags | None = None
) -> Counter[Value]:
    """The time of the selected ops, or of some of them, by the value of one of their columns."""
    chosen = view.times.executions > 0
    rows = np.flatnonzero(chosen if among is None else chosen & among)
    own = column.take(rows)
    sums = np.bincount(own.codes, time[rows], len(own.values))
    return Counter(dict(zip(own.values, sums.tolist(), strict=True)))


def programs(view: View) -> Rows:
    lengths: dict[ProgramKey, list[Ints]] = defaultdict(list)
    whole: dict[ProgramKey, list[Ints]] = defaultdict(list)
    for core in view.cores:
        summary, launches = core.summary, core.summary.launches
        length, is_whole = launches.end - launches.start, np.ones(len(launches), bool)
        for row in summary.cut_launches:  # whose own event can reach far past the recorded ops
            recorded = min(launches.end[row], summary.last) - max(
                launches.start[row], summary.first
            )
            length[row], is_whole[row] = max(recorded, 0), False
        chosen = np.flatnonzero(view.in_steps(core, summary.launch_step))
        for rows in (chosen[own] for own in group_rows(launches.program[chosen])):
            program = launches.programs[launches.program[rows[0]]]
            lengths[program].append(length[rows])
            whole[program].append(length[rows[is_whole[rows]]])
    op_time = time_by(view, view.merged.ops.program, view.times.self_time)
    never_ran = Counter(view.merged.ops.program.take(np.flatnonzero(view.never_ran)).tolist())
    listed: list[dict[str, Any]] = []
    for program in op_time if view.selection.filters_ops else {**op_time, **lengths}:
        times, uncut = join(lengths.get(program, [])), join(whole.get(program, []))
        p50, p99 = np.percentile(uncut, [50, 99]) if len(uncut) else (np.nan, np.nan)
        listed.append(
            {
                "program": program.label,
                "count": len(times),
                "total": times.sum(dtype=float) if len(times) else op_time[program],
                "p50": p50,
                "p99": p99,
                "op": op_time[program],
                **peak_columns(view, program),
            }
        )
    listed.sort(key=lambda row: -row["total"])
    unknown = dict.fromkeys(("count", "total", "p50", "p99", "op"), np.nan)
    for program, _ in never_ran.most_common():
        listed.append({"program": program.label, **unknown, **peak_columns(view, program)})
    return Rows.of_records(TABLES["programs"], listed)
