"""Which cores take part in a collective together, and so wait for each other."""

from __future__ import annotations

import numpy as np

from xtrace.arrays import Ints, group_rows, ints
from xtrace.backends.model import Collective
from xtrace.merge.model import Core
from xtrace.merge.view import View, remembered

NO_GROUP = -1


@remembered
def group_numbers(view: View) -> Ints:
    """For each core of the run and each distinct collective, its group there, or NO_GROUP."""
    merged = view.merged
    devices = sorted({core.device_id for core in merged.cores if core.computed})
    found = np.full((len(merged.cores), len(merged.ops.collective.values)), NO_GROUP)
    known: dict[object, Ints] = {}
    for column, collective in enumerate(merged.ops.collective.values):
        if collective is not None and collective.kind not in ("send", "recv"):
            if collective.groups not in known:
                known[collective.groups] = _groups_of(merged.cores, collective, devices)
            found[:, column] = known[collective.groups]
    return found


def _groups_of(cores: list[Core], collective: Collective, devices: list[int]) -> Ints:
    """Groups list device ids, or positions among the job's devices."""
    groups = collective.groups
    if groups is None or groups.size in (None, groups.device_count):
        return np.zeros(len(cores), np.int64)
    by_id = {member: row for row, group in enumerate(groups.members or ()) for member in group}
    if by_id and len(devices) == groups.device_count:
        by_id = dict(zip(devices, (by_id[member] for member in sorted(by_id)), strict=False))
    elif not set(devices) <= set(by_id):
        by_id = {}
    return ints(by_id.get(core.device_id, NO_GROUP) for core in cores)


def peers(view: View) -> list[list[Core]]:
    """The selected cores that compute, in sets whose members wait for each other.

    Cores that share a collective are peers, and so are the peers of those.
    """
    merged, groups = view.merged, group_numbers(view)
    ops = merged.ops
    # Where the members of a group are unknown, all cores that run the op may be among them.
    is_unknown = (groups == NO_GROUP).all(axis=0)
    is_alone = [bool(c and c.groups and c.groups.size == 1) for c in ops.collective.values]
    ran = np.zeros(groups.shape, bool)
    for row, core in enumerate(merged.cores):
        own = core.op_rows[ops.is_collective[core.op_rows]]
        ran[row, ops.collective.codes[own]] = True
    shared = np.where(ran & ~np.array(is_alone, bool), np.where(is_unknown, 0, groups), NO_GROUP)
    component = np.arange(len(merged.cores))
    for column in {column.tobytes(): column for column in shared.T}.values():
        for rows in group_rows(column):
            if column[rows[0]] != NO_GROUP:
                component[np.isin(component, component[rows])] = component[rows[0]]
    selected = {core for core in view.cores if core.computed}
    sets = ([merged.cores[row] for row in rows.tolist()] for rows in group_rows(component))
    return [[core for core in cores if core in selected] for cores in sets]
