"""Busy and idle time per core."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from xtrace.merge.model import Core
from xtrace.merge.view import View, remembered
from xtrace.rows import Rows
from xtrace.tables import TABLES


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
def cores(view: View) -> Rows:
    records, ops = [], view.merged.ops
    for core, times in zip(view.cores, view.core_times, strict=True):
        summary, self_time = core.summary, times.op_times.self_time
        busy, exposed, idle, lost = window(view, core)
        records.append(
            {
                "core": core.id,
                "host": core.host,
                "kind": summary.device.kind,
                "busy": busy,
                "idle": idle,
                "window": busy + idle,
                "lost": lost,
                "compute": self_time[ops.is_compute[core.op_rows]].sum(),
                "communication": self_time[ops.is_collective[core.op_rows]].sum(),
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
        )
    return Rows.of_records(TABLES["cores"], records)
