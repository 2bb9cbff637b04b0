"""How the cores compare with each other, and which of them are there at all."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from xtrace.analyses.breakdown import per_core
from xtrace.analyses.census import census
from xtrace.analyses.cores import cores
from xtrace.analyses.frames import ratio
from xtrace.analyses.hierarchy import Hierarchy, hierarchy
from xtrace.analyses.steps import step_time, steps
from xtrace.analyses.stragglers import straggler
from xtrace.arrays import PS_PER_US, Floats, flags, sum_by
from xtrace.merge.view import View, remembered
from xtrace.wording import natural_key

# A module is judged against at least this share of a core's compute, so that jitter in a tiny
# one does not outshine a real straggler.
_LEAST_SCALE = 0.02
_MOST_SHARE_OF_A_ROW = 0.4
_ALIKE = 0.8


class Matrix(NamedTuple):
    """Microseconds, one column per core. NaN where a core has no value."""

    rows: list[str]
    cores: list[int]
    time: Floats
    median: Floats  # per row, over the cores that compute
    excess: Floats  # over the median, as a share of it
    left_out: int  # rows
    own: frozenset[int] = frozenset()  # the rows that are a module without its submodules


class Slot(NamedTuple):
    core: int | None  # None where the id of a missing core cannot be told
    state: str  # "ran", "straggler", "dropped", "copies" or "missing"
    busy: float = np.nan  # as a share of the core's window


class Split(NamedTuple):
    """Of one core's time, in microseconds."""

    per_step: bool
    compute: float
    communication: float
    idle: float


def module_matrix(view: View, most: int) -> Matrix:
    """All compute, then the modules that it divides into.

    Collectives are left out: the others wait for a straggler in them, which would hide it.
    """
    tree = hierarchy(view)
    own = np.zeros((len(tree), len(view.cores)))
    for column, (core, time) in enumerate(zip(view.cores, per_core(view), strict=True)):
        compute = time * ~view.merged.is_collective[core.op_rows]
        own[:, column] = sum_by(tree.of_op[core.op_rows], compute, len(tree)) + 0 * time.sum()
    total = tree.with_submodules(own)
    most_own, most_total = (np.nan_to_num(t).max(axis=1, initial=0) for t in (own, total))
    parts = _partition(tree, most_own, most_total, most) if most else []
    shown = parts[:most]
    time = np.vstack([own.sum(axis=0), *((own if is_own else total)[row] for row, is_own in shown)])
    names = ["", *(tree.paths[row] for row, _ in shown)]
    matrix = _against_median(view, names, time, len(parts) - len(shown))
    return matrix._replace(own=frozenset(at for at, part in enumerate(shown, 1) if part[1]))


def _partition(tree: Hierarchy, own: Floats, total: Floats, most: int) -> list[tuple[int, bool]]:
    """Modules that hold all time once between them, the heaviest first, and whether each stands
    for its own ops alone. The heaviest are replaced by their submodules while there is room."""
    children: dict[int, list[int]] = defaultdict(list)
    for row in np.flatnonzero(total > 0).tolist():
        children[int(tree.parent[row])].append(row)
    everything = total[children[-1]].sum()
    parts = {(row, False): float(total[row]) for row in children[-1]}
    while parents := [row for row, is_own in parts if children[row] and not is_own]:
        # Equal layers are divided together or not at all, so that their rows stay comparable.
        heaviest = total[parents].max()
        batch = [row for row in parents if total[row] >= _ALIKE * heaviest]
        size = len(parts) + sum(len(children[row]) - (own[row] == 0) for row in batch)
        share = heaviest / everything
        if share < _LEAST_SCALE or (size > most and share <= _MOST_SHARE_OF_A_ROW):
            break
        for row in batch:
            del parts[row, False]
            parts |= {(child, False): float(total[child]) for child in children[row]}
            if own[row]:
                parts[row, True] = float(own[row])
    return sorted(
        parts, key=lambda part: (-float(f"{parts[part]:.2g}"), natural_key(tree.paths[part[0]]))
    )


def slowest_core(view: View) -> tuple[int, float] | None:
    """The core with the most compute and its excess. None without two cores to compare."""
    matrix = module_matrix(view, 0)
    if (~np.isnan(matrix.excess[0])).sum() < 2:
        return None
    column = int(np.nanargmax(matrix.excess[0]))
    return matrix.cores[column], float(matrix.excess[0, column])


def step_matrix(view: View, most: int) -> Matrix:
    """Compute per complete step, whatever the filters on ops. Of many steps, every n-th."""
    numbers = steps(view).step.to_numpy()
    time = np.full((len(numbers), len(view.cores)), np.nan)
    for column, core in enumerate(view.cores):
        chosen = view.step_mask(core) & core.summary.steps.complete
        rows = np.searchsorted(numbers, core.step_numbers[chosen])
        time[rows, column] = core.summary.steps.compute[chosen] / PS_PER_US
    stride = max(-(-len(numbers) // most), 1)
    names = list(map(str, numbers[::stride].tolist()))
    return _against_median(view, names, time[::stride], len(numbers) - len(names))


def _against_median(view: View, rows: list[str], time: Floats, left_out: int) -> Matrix:
    computed = flags(core.computed for core in view.cores)
    median = pd.DataFrame(time[:, computed]).median(axis=1).to_numpy(float)
    scale = np.fmax(median, _LEAST_SCALE * np.nan_to_num(median).max(initial=0))
    excess = ratio(time - median[:, None], scale[:, None])
    excess[:, ~computed] = np.nan
    return Matrix(rows, [core.id for core in view.cores], time, median, excess, left_out)


@remembered
def core_splits(view: View) -> pd.DataFrame:
    """The `cores` table, with each window as `compute`, exposed `communication` and `idle`."""
    table = cores(view)
    return table.assign(
        compute=table.busy_us - table.exposed_us,
        communication=table.exposed_us,
        idle=table.idle_us,
        busy_share=ratio(table.busy_us.to_numpy(), table.window_us.to_numpy()),
    )


def split(view: View) -> Split | None:
    """Where a step goes; without a timed step, where the window of a mean core goes."""
    time = step_time(view)
    if time and not np.isnan(time.mean):
        return Split(True, time.compute, time.communication, time.idle)
    table = core_splits(view)
    table = table[table.computed]
    if not table.window_us.sum():
        return None
    return Split(False, *map(float, table[["compute", "communication", "idle"]].mean()))


def slots(whole: View) -> dict[str | None, list[Slot]]:
    """Every core that the job had, by host. Missing ones are under None unless it is known."""
    tally, slow = census(whole), straggler(whole)
    found: dict[str | None, list[Slot]] = defaultdict(list)
    for core, busy in zip(whole.cores, core_splits(whole).busy_share.tolist(), strict=True):
        state = "straggler" if slow and core in slow.cores else "ran"
        if core.summary.has_dropped or core.summary.lost:
            state = "dropped"
        found[core.host].append(Slot(core.id, state if core.computed else "copies", busy))
    hosts = {core.id: core.host for core in whole.merged.empty_cores}
    copying = {core.id for core in whole.cores if not core.computed}
    for core_id in tally.missing_ids:
        if core_id not in copying:
            found[hosts.get(core_id)].append(Slot(core_id, "missing"))
    unnamed = (tally.expected or 0) - (tally.found or 0) - len(tally.missing_ids)
    if unnamed > 0:
        found[None] += [Slot(None, "missing")] * min(unnamed, 100_000)
    order = sorted(found, key=lambda host: host is None)
    return {host: sorted(found[host], key=lambda s: (s.core is None, s.core)) for host in order}
