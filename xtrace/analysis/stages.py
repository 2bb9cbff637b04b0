"""The time inside kernels, by stage, and how busy each unit of the core is in them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xtrace.base.arrays import Flags, Floats
from xtrace.base.memo import remembered
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.store.backends.model import StagePath
from xtrace.store.merge import rescan
from xtrace.store.merge.view import View
from xtrace.store.reduce.stages import KernelSums, sum_stages

_WAIT = re.compile(r"(?<![a-z])wait", re.IGNORECASE)


class UnitUse(NamedTuple):
    unit: str
    mean_share: float
    highest_share: float


@remembered
def kernel_sums(view: View) -> dict[int, KernelSums]:
    """By row of the run's ops, for the selected kernels that have stages or samples."""
    cores = [core for core in view.cores if core.summary.kernels]
    found = [(core, core.summary.kernels) for core in cores]
    if cores and view.selection.filters_steps:
        chosen = {core: core.summary.steps.events(view.step_mask(core)) for core in cores}
        found = list(
            rescan.each_timeline(
                view.merged, cores, lambda core: partial(sum_stages, events=chosen[core])
            )
        )
    sums: dict[int, KernelSums] = defaultdict(KernelSums)
    for core, kernels in found:
        for op, own in kernels.items():
            if view.op_mask[row := int(core.op_rows[op])]:
                sums[row].add(own)
    return dict(sums)


def stages(view: View) -> Rows:
    heaviest = sorted(kernel_sums(view), key=lambda row: (-view.times.self_time[row], row))
    return stages_of(view, heaviest)


def stages_of(view: View, rows: Iterable[int]) -> Rows:
    """The table `stages` for these of the run's ops."""
    return Rows.of_records(TABLES["stages"], (r for row in rows for r in _records(view, row)))


def _records(view: View, row: int) -> Iterator[dict[str, Any]]:
    ops, sums = view.merged.ops, kernel_sums(view).get(row, KernelSums())

    def tree_order(path: StagePath) -> list[tuple[float, str]]:
        return [
            (-sums.stages.get(path[:depth], (0, 0))[1], path[depth - 1])
            for depth in range(1, len(path) + 1)
        ]

    for path in sorted(sums.stages, key=tree_order):
        count, time, self_time = sums.stages[path].tolist()
        share = time / (sums.time or 1)
        yield {
            "program": ops.program[row].label,
            "op": ops.op[row],
            "stage": path[-1],
            "per_launch": time / sums.executions,
            "self_per_launch": self_time / sums.executions,
            "kernel_share": share,
            "per_step": share * view.times.per_step[row],
            "runs_per_launch": count / sums.executions,
            "parent": "/".join(path[:-1]) or None,
            "depth": len(path) - 1,
            "waits": is_wait(path),
            "module": ops.module[row],
        }


def is_wait(path: StagePath) -> bool:
    """True only of the outermost waits, so that their times add up."""
    *above, own = map(_WAIT.search, path)
    return bool(own) and not any(above)


def units_of(view: View, row: int) -> list[UnitUse]:
    """The busiest first."""
    units = kernel_sums(view).get(row, KernelSums()).units
    uses = (UnitUse(name, used / time, most) for name, (used, time, most) in units.items())
    return sorted(uses, key=lambda use: (-use.mean_share, use.unit))


@remembered
def wait_share(view: View) -> Floats:
    """The part of each op's time that its stages spend waiting; 0 without stages."""
    shares = np.zeros(len(view.merged.ops))
    for row, sums in kernel_sums(view).items():
        waited = sum(times[1] for path, times in sums.stages.items() if is_wait(path))
        shares[row] = min(waited / (sums.time or 1), 1)
    return shares


def lacks_stages(view: View) -> Flags:
    """The Pallas kernels of a TPU, which could have stages, that have none."""
    ops = view.merged.ops
    lacks = ops.category.equals("custom-call")
    if not any(core.summary.device.kind == "tpu" for core in view.cores):
        return np.zeros(len(ops), bool)
    rows = np.flatnonzero(lacks)
    lacks[rows] = ops.name.take(rows).where(lambda name: "pallas_call" in name)
    lacks[[row for row, sums in kernel_sums(view).items() if sums.stages]] = False
    return lacks
