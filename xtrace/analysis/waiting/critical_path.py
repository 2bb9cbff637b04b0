"""The table `critical_path`: each step's deciding chain, down to single ops."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from xtrace.analysis.places import rank_of
from xtrace.analysis.waiting import stretches
from xtrace.analysis.waiting.events import BETWEEN_OPS, Pieces, ops_in
from xtrace.analysis.waiting.stretches import COMPUTING, Stretches
from xtrace.analysis.waiting.windows import covering, selected_rows, windows
from xtrace.base.arrays import MISSING, Ints, group_rows, ints, join
from xtrace.base.interned import Interned
from xtrace.base.intervals import Spans
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.store.backends.model import Timeline
from xtrace.store.merge import rescan
from xtrace.store.merge.model import Core, Merged
from xtrace.store.merge.view import View

_MOST_EVENTS = 1_000_000  # of one core, in the steps that are listed unasked
_TYPICAL_STEPS, _SLOWEST_STEPS = 3, 10  # of each series, where there are more


def critical_path(view: View) -> Rows:
    merged, rows = view.merged, _wanted(view)
    if not len(rows):
        return Rows.of_columns(TABLES["critical_path"], {})
    path = stretches.measured(merged, covering(merged, rows))
    own, start, length, op = _by_op(merged, path)
    ops, spanning = merged.ops, stretches.spanning_annotations(merged)
    of_op = np.where(
        ops.is_collective, "communication", np.where(ops.waits_for_host, "host", "compute")
    )
    doing, is_op, core = path.doing.take(own), op >= 0, path.core[own]
    is_gap = ~is_op & doing.equals(COMPUTING)

    def text(of_doing: Interned[str], of_ops: Interned[str], of_gap: str) -> Interned[str]:
        every = of_doing.followed_by(of_ops).followed_by(Interned.of([of_gap]))
        rows = np.where(is_op, len(own) + op, np.arange(len(own)))
        return every.take(np.where(is_gap, len(every) - 1, rows))

    ranks = (rank_of(merged, each.capture) for each in merged.cores)
    columns = {
        "step": windows(merged).number[path.step[own]],
        "start": start,
        "duration": length,
        "host": Interned.of(each.host for each in merged.cores).take(core),
        "rank": ints(MISSING if rank is None else rank for rank in ranks)[core],
        "core": np.where(path.is_on_host[own], MISSING, ints(c.id for c in merged.cores)[core]),
        "activity": text(doing.map(stretches.activity_of), Interned.of(of_op.tolist()), "unknown"),
        "name": text(doing.map(lambda d: stretches.name_of(d, spanning)), ops.op, "between ops"),
        "module": text(doing.map(lambda _: ""), ops.module, ""),
    }
    return Rows.of_columns(TABLES["critical_path"], columns)


def _wanted(view: View) -> Ints:
    """All selected steps. Of a long run, unless steps are named, some typical ones and the slowest."""
    rows, found = selected_rows(view), windows(view.merged)
    events = max((core.summary.event_count for core in view.merged.cores), default=0)
    if view.selection.steps is not None or events * len(rows) <= _MOST_EVENTS * len(found.number):
        return rows
    chosen = []
    for name in dict.fromkeys(found.series[rows].tolist()):
        own = rows[(found.series[rows] == name) & (found.is_averaged | found.is_slow)[rows]]
        by_excess = own[np.argsort(-found.excess[own], kind="stable")]
        chosen += [by_excess[len(own) // 2 :][:_TYPICAL_STEPS]]
        chosen += [by_excess[found.is_slow[by_excess]][:_SLOWEST_STEPS]]
    return np.unique(join(chosen))


def _by_op(merged: Merged, path: Stretches) -> tuple[Ints, Ints, Ints, Ints]:
    """Finer pieces in order: the stretch that each is of, its start, its length, and its op or -1."""
    is_compute = path.doing.equals(COMPUTING)
    computing, rest = np.flatnonzero(is_compute), np.flatnonzero(~is_compute)
    rows = {
        merged.cores[path.core[computing[own[0]]]]: computing[own]
        for own in group_rows(path.core[computing])
    }
    whole = Spans(path.start, path.start + path.length)
    parts = [(rest, path.start[rest], path.length[rest], path.op[rest])]

    def job(core: Core) -> Callable[[Timeline], Pieces]:
        return partial(ops_in, Spans(*(times[rows[core]] - core.offset for times in whole)))

    for core, (stretch, (start, end), op) in rescan.each_timeline(merged, list(rows), job):
        of_run = np.where(op == BETWEEN_OPS, -1, core.op_rows[op])
        parts.append((rows[core][stretch], start + core.offset, end - start, of_run))
    own, start, length, op = map(join, zip(*parts, strict=True))
    order = np.lexsort((start, path.step[own]))
    own, start, length, op = own[order], start[order], length[order], op[order]
    # The graph cuts where nothing changes that the table shows.
    keys = path.step[own], path.core[own], path.doing.codes[own], path.is_on_host[own], op
    first = np.flatnonzero(np.append(True, np.any([key[1:] != key[:-1] for key in keys], axis=0)))
    first = first[first < len(own)]
    return own[first], start[first], np.add.reduceat(length, first), op[first]
