"""Which rows a heat map of modules by core gets, so that its reddest row is where time is lost."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from xtrace.analysis.hierarchy import TOP, Hierarchy
from xtrace.analysis.stragglers import median_core
from xtrace.base.arrays import Flags, Floats
from xtrace.base.interned import Interned
from xtrace.base.layers import any_layer
from xtrace.base.wording import natural_key

_LEAST_SHARE_TO_DIVIDE = 0.02
_LEAST_LOSS = 0.005  # of all compute
_LEAST_OWN_LOSS = 0.1  # of the module's own time
_MOST_SHARE_OF_A_ROW = 0.4
_ALIKE = 0.8
_MOST_APART = 2
_LOSS_WEIGHT = 10  # against time, where rows compete for room


class HeatRow(NamedTuple):
    name: str  # a path, with `*` for the number of siblings that are summed
    is_own: bool  # without its submodules
    members: list[str]  # the modules in it, the one that loses most first
    time: Floats  # by core


def heat_rows(
    tree: Hierarchy, own: Floats, computed: Flags, most: int
) -> tuple[list[HeatRow], int]:
    """Rows that hold all time once between them, the heaviest first, and how many had no room.

    `own` has a row for each module and a column for each core, of which some `computed`.
    """
    total = tree.with_submodules(own)
    excess = _excess(total, computed)
    weight, loss = _largest(total), _largest(excess)
    fits = np.count_nonzero(_largest(own)) <= most
    groups = Hierarchy(Interned.of(tree.paths if fits else _folded(tree, weight, excess)))
    members = defaultdict(list)
    for row in np.argsort(-loss, kind="stable").tolist():
        if weight[row]:
            members[int(groups.of_op[row])].append(tree.paths[row])
    group_own = np.zeros((len(groups), own.shape[1]))
    np.add.at(group_own, groups.of_op, own)
    group_total = groups.with_submodules(group_own)
    parts = _partition(groups, group_own, group_total, computed, most)
    rows = [
        HeatRow(
            groups.paths[row], is_own, members[row], (group_own if is_own else group_total)[row]
        )
        for row, is_own in parts
    ]
    times = np.array([row.time for row in rows]).reshape(len(rows), own.shape[1])
    sizes = _largest(times)
    claims = sizes + _LOSS_WEIGHT * _largest(_excess(times, computed))
    kept = np.argsort(-claims, kind="stable")[:most].tolist()
    kept.sort(key=lambda at: (-float(f"{sizes[at]:.2g}"), natural_key(rows[at].name)))
    return [rows[at] for at in kept], len(rows) - len(kept)


def _largest(time: Floats) -> Floats:
    largest: Floats = np.nan_to_num(time).max(axis=1, initial=0)
    return largest


def _excess(time: Floats, computed: Flags) -> Floats:
    among = time[:, computed]
    return np.nan_to_num(among - median_core(among.T)[:, None])


def _folded(tree: Hierarchy, weight: Floats, excess: Floats) -> list[str]:
    """Each path with `*` for numbered siblings, but for one that loses time unlike the others."""
    alike = defaultdict(list)
    names = [path.rpartition("/")[2] for path in tree.paths]
    for row in np.flatnonzero(weight).tolist():
        alike[int(tree.parent[row]), any_layer(names[row])].append(row)
    least = _LEAST_LOSS * weight[tree.depth == 0].sum()
    for (_, pattern), rows in alike.items():
        if len(rows) > 1:
            beyond = _largest(excess[rows] - np.median(excess[rows], axis=0))
            stands_out = beyond > np.maximum(_LEAST_OWN_LOSS * weight[rows], least)
            apart = {rows[at] for at in np.argsort(-beyond)[:_MOST_APART] if stands_out[at]}
            if len(together := set(rows) - apart) > 1:
                for row in together:
                    names[row] = pattern
    paths: list[str] = []
    for name, parent in zip(names, tree.parent.tolist(), strict=True):
        paths.append(name if parent == TOP else f"{paths[parent]}/{name}")
    return paths


def _partition(
    tree: Hierarchy, own: Floats, total: Floats, computed: Flags, most: int
) -> list[tuple[int, bool]]:
    """Modules, and whether each stands for its own ops alone. While there is room, those that lose
    most time are replaced by their submodules, and then the heaviest."""
    weight, has_own = _largest(total), _largest(own) > 0
    children = tree.children(np.flatnonzero(weight), weight)
    parts = dict.fromkeys((row, False) for row in children.get(TOP, ()))
    everything = weight[tree.depth == 0].sum()
    loss = _largest(_excess(total, computed))
    for claim, least in ((loss, _LEAST_LOSS), (weight, _LEAST_SHARE_TO_DIVIDE)):
        while parents := [row for row, is_own in parts if row in children and not is_own]:
            # Equals are divided together or not at all, so that their rows stay comparable.
            strongest = claim[parents].max()
            batch = [row for row in parents if claim[row] >= _ALIKE * strongest]
            size = len(parts) + sum(len(children[row]) - (not has_own[row]) for row in batch)
            is_full = size > most and weight[batch].max() <= _MOST_SHARE_OF_A_ROW * everything
            if strongest < least * everything or is_full:
                break
            for row in batch:
                del parts[row, False]
                parts |= dict.fromkeys((child, False) for child in children[row])
                if has_own[row]:
                    parts[row, True] = None
    return list(parts)
