"""Time per op on the SparseCores. They have no steps, and take those of the core they work for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from xtrace.analysis.ops import heaviest_first, labels
from xtrace.base.intervals import Spans, Tally
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.store.backends.model import Timeline
from xtrace.store.merge import rescan
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View
from xtrace.store.reduce.core import tally_events


def sparse_ops(view: View) -> Rows:
    merged, wanted = view.merged, view.selection.cores
    cores = [core for core in merged.sparse_cores if wanted is None or core.id in wanted]
    if view.selection.filters_steps:
        owners = {core.id: core for core in view.cores}
        cores = [core for core in cores if core.id in owners]
        found = dict(rescan.each_timeline(merged, cores, lambda c: _in_steps(view, owners[c.id])))
        tallies = [found[core] for core in cores]
    else:
        tallies = [core.summary.op_times for core in cores]
    executions, self_time = np.zeros((2, len(merged.ops)))
    for core, tally in zip(cores, tallies, strict=True):
        np.add.at(executions, core.op_rows, tally.executions)
        np.add.at(self_time, core.op_rows, tally.self_time)
    rows = heaviest_first(self_time, (executions > 0) & view.op_mask)
    columns = {**labels(merged.ops.take(rows)), "count": executions[rows], "self": self_time[rows]}
    return Rows.of_columns(TABLES["sparse_ops"], columns)


def _in_steps(view: View, owner: Core) -> Callable[[Timeline], Tally]:
    steps, chosen = owner.summary.steps, view.step_mask(owner)
    return partial(_tally_between, Spans(steps.start[chosen], steps.stop[chosen]))


def _tally_between(times: Spans, timeline: Timeline) -> Tally:
    return tally_events(timeline, Spans(*(np.searchsorted(timeline.start, at) for at in times)))
