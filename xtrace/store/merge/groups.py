"""Which cores take part in a collective together, and so wait for each other."""

from __future__ import annotations

import numpy as np

from xtrace.base.arrays import Flags, Ints, flags, group_rows, ints
from xtrace.base.memo import remembered
from xtrace.hlo.collectives import Collective
from xtrace.store.merge.model import Core, Merged

NO_GROUP = -1


@remembered
def group_numbers(merged: Merged) -> Ints:
    """For each core of the run and each distinct collective, its group there, or NO_GROUP."""
    runs = _runs(merged)
    found = np.full(runs.shape, NO_GROUP)
    known: dict[object, Ints] = {}
    for column, collective in enumerate(merged.ops.collective.values):
        if collective is not None and collective.kind not in ("send", "recv"):
            rows = np.flatnonzero(runs[:, column])
            key = collective.groups, rows.tobytes()
            if key not in known:
                known[key] = _groups_of([merged.cores[row] for row in rows.tolist()], collective)
            found[rows, column] = known[key]
    return found


def _runs(merged: Merged) -> Flags:
    """For each core of the run and each distinct collective, whether the core runs it."""
    cores, ops = merged.cores, merged.ops
    runs = np.zeros((len(cores), len(ops.collective.values)), bool)
    for row, core in enumerate(cores):
        runs[row, ops.collective.codes[core.op_rows[ops.is_collective[core.op_rows]]]] = True
    return runs


def _groups_of(cores: list[Core], collective: Collective) -> Ints:
    """Groups list device ids, or positions among the devices that the program was compiled for."""
    devices, groups = sorted({core.device_id for core in cores}), collective.groups
    if groups is None or (groups.size is None and len(devices) <= groups.device_count):
        return np.zeros(len(cores), np.int64)
    size = groups.device_count
    by_id = {member: row for row, group in enumerate(groups.members or ()) for member in group}
    by_position = [by_id[member] for member in sorted(by_id)]
    if groups.size in (None, size):
        by_position, by_id = [0] * size, dict.fromkeys(devices if len(devices) < size else (), 0)
    if len(by_position) == size and len(devices) % size == 0:
        # With more devices than the program takes, each block of `size` runs its own copy.
        by_id = {d: at // size * size + by_position[at % size] for at, d in enumerate(devices)}
    elif not set(devices) <= set(by_id):
        by_id = {}
    return ints(by_id.get(core.device_id, NO_GROUP) for core in cores)


@remembered
def peers(merged: Merged) -> list[list[Core]]:
    """The cores that compute, in sets whose members wait for each other.

    Cores that share a collective are peers, and so are the peers of those.
    """
    runs = _runs(merged)
    # A transfer, or a group whose members are not listed, may link any cores that run it.
    is_unlisted = flags(map(_has_unlisted_partners, merged.ops.collective.values))
    shared = np.where(runs & is_unlisted, 0, group_numbers(merged))
    component = np.arange(len(merged.cores))
    for column in {column.tobytes(): column for column in shared.T}.values():
        for rows in group_rows(column):
            if column[rows[0]] != NO_GROUP:
                component[np.isin(component, component[rows])] = component[rows[0]]
    sets = ([merged.cores[row] for row in rows.tolist()] for rows in group_rows(component))
    return [[core for core in cores if core.computed] for cores in sets]


def _has_unlisted_partners(collective: Collective | None) -> bool:
    if collective is None or collective.kind in ("send", "recv") or collective.groups is None:
        return True
    size, device_count, members = collective.groups
    return size is None or (members is None and 1 < size < device_count)
