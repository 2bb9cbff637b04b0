"""Busy and idle time per core."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from xtrace.base.memo import remembered
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View

_OP_TIMES = ("compute_us", "communication_us")


class Window(NamedTuple):
    """A core's time within the selected steps."""

    busy: int
    exposed: int  # the part of that with nothing but collectives
    idle: int
    lost: float


def window(view: View, core: Core) -> Window:
    summary = core.summary
    if not view.selection.filters_steps:
        lost = math.nan if summary.has_dropped and not summary.lost else summary.lost
        return Window(summary.busy, summary.exposed, summary.window - summary.busy, lost)
    steps, chosen = summary.steps, view.step_mask(core)
    idle = np.maximum(steps.stop - steps.start - steps.busy - steps.lost, 0)
    measures = (steps.busy, steps.communication, idle, steps.lost)
    return Window(*(int(measure[chosen].sum()) for measure in measures))


@remembered
def windows(view: View) -> Rows:
    """The table `cores` without the ops' summed times, which alone may need the files again."""
    columns = (c for c in TABLES["cores"].columns if c.name not in _OP_TIMES)
    table = TABLES["cores"]._replace(columns=tuple(columns))
    return Rows.of_records(table, (_record(view, core) for core in view.cores))


@remembered
def cores(view: View) -> Rows:
    records, ops = [], view.merged.ops
    for core, times in zip(view.cores, view.core_times, strict=True):
        self_time = times.op_times.self_time
        op_times = {
            "compute": self_time[ops.is_compute[core.op_rows]].sum(),
            "communication": self_time[ops.is_collective[core.op_rows]].sum(),
        }
        records.append(_record(view, core) | op_times)
    return Rows.of_records(TABLES["cores"], records)


def _record(view: View, core: Core) -> dict[str, Any]:
    summary = core.summary
    busy, exposed, idle, lost = window(view, core)
    return {
        "core": core.id,
        "host": core.host,
        "kind": summary.device.kind,
        "busy": busy,
        "idle": idle,
        "window": busy + idle,
        "lost": lost,
        "exposed": exposed,
        "launches": view.in_steps(core, summary.launch_step).sum(),
        "steps": (summary.steps.complete & view.step_mask(core)).sum(),
        "computed": core.computed,
        "device": summary.device.model,
        "plane": summary.device.label,
        "capture": view.merged.captures[core.capture].blob.name,
        "busy_compute": busy - exposed,
        "busy_share": busy / (busy + idle) if busy + idle else math.nan,
    }
