"""How the cores compare with each other, and which of them are there at all."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from xtrace.analysis.census import census
from xtrace.analysis.cores import cores
from xtrace.analysis.heat_rows import heat_rows
from xtrace.analysis.hierarchy import hierarchy
from xtrace.analysis.modules import own_time_on
from xtrace.analysis.steps import steps
from xtrace.analysis.stragglers import median_core, straggler
from xtrace.base.arrays import PS_PER_US, Array, Floats, flags, ratio
from xtrace.store.merge.view import View

# A module is judged against at least this share of a core's compute, so that jitter in a tiny
# one does not outshine a real straggler.
_LEAST_SCALE = 0.02
_MOST_UNNAMED_SLOTS = 100_000


class Matrix(NamedTuple):
    """Microseconds, one column per core. NaN where a core has no value."""

    rows: list[str]
    cores: list[int]
    time: Floats
    median: Floats  # per row, over the cores that compute
    excess: Floats  # over the median, as a share of it
    left_out: int  # rows
    own: frozenset[int] = frozenset()  # the rows that are a module without its submodules
    members: tuple[list[str], ...] = ()  # of each row, the module that loses most first


class Slot(NamedTuple):
    core: int | None  # None where the id of a missing core cannot be told
    state: str  # "ran", "straggler", "dropped", "copies" or "missing"
    busy: float = np.nan  # as a share of the core's window


def time_by_core(view: View, among: Array) -> Floats:
    """For each module and core, the own time on the basis of some ops, in microseconds."""
    own = np.zeros((len(hierarchy(view)), len(view.cores)))
    for column, (core, times) in enumerate(zip(view.cores, view.core_times, strict=True)):
        per_op = times.per_step if view.basis.is_per_step else times.op_times.self_time
        own[:, column] = own_time_on(view, core, per_op * among[core.op_rows]) / PS_PER_US
    return own


def module_matrix(view: View, most: int) -> Matrix:
    """All compute, then the modules that it divides into.

    Collectives are left out: the others wait for a straggler in them, which would hide it.
    """
    own = time_by_core(view, view.merged.ops.is_compute)
    computed = flags(core.computed for core in view.cores)
    rows, left_out = heat_rows(hierarchy(view), own, computed, most) if most else ([], 0)
    time = np.vstack([own.sum(axis=0), *(row.time for row in rows)])
    return _against_median(view, ["", *(row.name for row in rows)], time, left_out)._replace(
        own=frozenset(at for at, row in enumerate(rows, 1) if row.is_own),
        members=([""], *(row.members for row in rows)),
    )


def step_matrix(view: View, most: int) -> Matrix:
    """Compute per complete step, whatever the filters on ops. Of many steps, every n-th."""
    numbers = steps(view)["step"]
    time = np.full((len(numbers), len(view.cores)), np.nan)
    for column, core in enumerate(view.cores):
        chosen = view.step_mask(core) & core.summary.steps.complete
        rows = np.searchsorted(numbers, core.step_numbers[chosen])
        time[rows, column] = core.summary.steps.compute_ops[chosen] / PS_PER_US
    stride = max(-(-len(numbers) // most), 1)
    names = list(map(str, numbers[::stride].tolist()))
    return _against_median(view, names, time[::stride], len(numbers) - len(names))


def _against_median(view: View, rows: list[str], time: Floats, left_out: int) -> Matrix:
    computed = flags(core.computed for core in view.cores)
    median = median_core(time[:, computed].T)
    scale = np.fmax(median, _LEAST_SCALE * np.nan_to_num(median).max(initial=0))
    excess = ratio(time - median[:, None], scale[:, None])
    excess[:, ~computed] = np.nan
    return Matrix(rows, [core.id for core in view.cores], time, median, excess, left_out)


def slots(whole: View) -> dict[str | None, list[Slot]]:
    """Every core that the job had, by host. Missing ones are under None unless it is known."""
    tally, slow = census(whole), straggler(whole)
    found: dict[str | None, list[Slot]] = defaultdict(list)
    for core, busy in zip(whole.cores, cores(whole)["busy_share"].tolist(), strict=True):
        state = "straggler" if slow and core in slow.cores else "ran"
        if core.summary.has_dropped:
            state = "dropped"
        found[core.host].append(Slot(core.id, state if core.computed else "copies", busy))
    hosts = {core.id: core.host for core in whole.merged.empty_cores}
    copying = {core.id for core in whole.cores if not core.computed}
    for core_id in tally.missing_ids:
        if core_id not in copying:
            found[hosts.get(core_id)].append(Slot(core_id, "missing"))
    unnamed = (tally.expected or 0) - (tally.found or 0) - len(tally.missing_ids)
    if unnamed > 0:
        found[None] += [Slot(None, "missing")] * min(unnamed, _MOST_UNNAMED_SLOTS)
    order = sorted(found, key=lambda host: host is None)
    return {host: sorted(found[host], key=lambda s: (s.core is None, s.core)) for host in order}
