"""Where the step goes, as parts that add up to it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xtrace.analysis.collectives import exposed_by_op
from xtrace.analysis.efficiency import op_floor
from xtrace.analysis.hierarchy import hierarchy
from xtrace.analysis.idle import idle_in_all, idle_per_step
from xtrace.analysis.op_parts import op_parts_us
from xtrace.analysis.ops import time_by
from xtrace.analysis.places import cores_name
from xtrace.analysis.split import Split, working_cores
from xtrace.analysis.stages import wait_share
from xtrace.analysis.waits import awaited_cores, waits
from xtrace.base.arrays import PS_PER_US, Floats
from xtrace.base.layers import any_layer
from xtrace.base.wording import duration, path_label, percent, shorten
from xtrace.hlo.scopes.model import RECOMPUTE, UNSCOPED
from xtrace.reports.steps import cause_words
from xtrace.store.merge.view import View

_ROUNDING = 1e-9
_NEARLY_ALL = 0.995
_LONGEST_PATH = 32
_LEAST_SHARE = 0.005
_LEAST_VISIBLE_SHARE = 0.0005
_LEAST_NAMED_SHARE = 0.1
_DOMINANT_SHARE = 2 / 3  # of its like, so that one layer is named and not all


class Item(NamedTuple):
    code: str
    activity: str  # "compute", "communication" or "idle"
    time_us: float  # on the basis of the report
    share: float  # of the step
    text: str


def budget(view: View, split: Split, is_folded: bool) -> list[Item]:
    """Without the parts that take no time. If `is_folded`, numbered layers are named together."""
    computing = _compute(view, split.compute_us, is_folded)
    parts = [(code, "compute", time_us, text) for code, time_us, text in computing]
    waiting_us = min(float(waits(view).exposed.sum()) / PS_PER_US, split.communication_us)
    moving_us = split.communication_us - waiting_us
    parts.append(("communication", "communication", moving_us, _transfers(view)))
    parts.append(("waiting", "communication", waiting_us, _waiting(view) if waiting_us else ""))
    parts.append(("idle", "idle", split.idle_us, _idle(view)))
    return [
        Item(code, activity, time_us, time_us / split.length_us, text)
        for code, activity, time_us, text in parts
        if time_us > _ROUNDING * split.length_us
    ]


def condensed(items: list[Item]) -> list[Item]:
    """For reading: parts that round to 0% share a row, which is left out if no digit would show it."""
    large = [item for item in items if item.share >= _LEAST_SHARE]
    small = [item for item in items if item.share < _LEAST_SHARE]
    time_us, share = sum(item.time_us for item in small), sum(item.share for item in small)
    if share < _LEAST_VISIBLE_SHARE:
        return large
    if len(small) == 1:
        return items
    return [*large, Item("rest", "", time_us, share, "Smaller parts")]


def _compute(view: View, compute_us: float, is_folded: bool) -> Iterator[tuple[str, float, str]]:
    ops, floor = view.merged.ops, op_floor(view) / PS_PER_US
    selected = op_parts_us(view) * ops.is_compute
    waiting = selected * ops.category.equals("copy-done")
    first_time = (selected - waiting) * ~ops.phase.equals(RECOMPUTE)
    has_floor = ~np.isnan(floor) & (first_time > 0)
    above, unknown = np.where(has_floor, first_time - floor, 0), first_time * ~has_floor
    # A kernel's floor is mostly its transfers, so only the wait beyond that counts as one.
    stalled = np.minimum(first_time * wait_share(view), above + unknown)
    above, unknown = above - stalled * has_floor, unknown - stalled * ~has_floor
    rest = "Of unknown cost" if has_floor.any() else "Compute"
    floor_text = "The floor: what the FLOPs and bytes need at the device's peak"
    again_text = "Recomputation, for checkpointing"
    if np.nansum(floor[ops.phase.equals(RECOMPUTE)]):
        floor_text = "The floor without recomputation: FLOPs and bytes at their peak"
        again_text += f"; with it the floor is {duration(float(np.nansum(floor)))}"
    yield "floor", float(floor[has_floor].sum()), floor_text
    yield (
        "above-floor",
        float(above.sum()),
        f"Above the floor{_largest_module(view, above, is_folded)}",
    )
    yield "compute", float(unknown.sum()), f"{rest}{_largest_module(view, unknown, is_folded)}"
    yield "kernel-wait", float(stalled.sum()), "Kernels waiting for their own transfers"
    yield "copy-wait", float(waiting.sum()), "Waiting for copies to finish (copy-done)"
    again = selected - waiting - first_time
    yield "recompute", float(again.sum()), again_text
    if view.selection.filters_ops:
        yield "filtered-out", compute_us - float(selected.sum()), "Compute outside the filter"


def _largest_module(view: View, op_us: Floats, is_folded: bool) -> str:
    tree = hierarchy(view)
    own = tree.own(op_us)
    if UNSCOPED in tree.rows:
        own[tree.rows[UNSCOPED]] = 0
    if not own.any():
        return ""
    alike: dict[str, list[int]] = defaultdict(list)
    for row in np.flatnonzero(own).tolist():
        alike[any_layer(tree.paths[row])].append(row)
    pattern, rows = max(alike.items(), key=lambda each: own[each[1]].sum())
    heaviest = rows[int(own[rows].argmax())]
    if not is_folded or own[heaviest] > _DOMINANT_SHARE * own[rows].sum():
        pattern, rows = tree.paths[heaviest], [heaviest]
    if (share := own[rows].sum() / op_us.sum()) < _LEAST_NAMED_SHARE:
        return ""
    itself = " itself" if (tree.parent == heaviest).any() else ""
    return (
        f", {_part(share)} in {shorten(path_label(pattern), _LONGEST_PATH - len(itself))}{itself}"
    )


def _waiting(view: View) -> str:
    cores, share = awaited_cores(view)
    if not cores:
        return "Waiting in collectives, for another core each time"
    name = cores_name(view.merged, cores)
    return (
        f"Waiting in collectives{'' if share > _NEARLY_ALL else f', {percent(share)}'} for {name}"
    )


def _transfers(view: View) -> str:
    ops, lead = view.merged.ops, "Exposed communication"
    if view.selection.filters_ops or not ops.is_collective.any():
        return lead
    kind_of = ops.collective.map(lambda collective: collective.kind if collective else "")
    kinds = time_by(view, kind_of, exposed_by_op(view) - waits(view).exposed, ops.is_collective)
    if not kinds.total():
        return lead
    kind, time = kinds.most_common(1)[0]
    return f"{lead}, {_part(time / kinds.total())} {kind}"


def _idle(view: View) -> str:
    by_cause = (idle_per_step if view.basis.is_per_step else idle_in_all)(view, working_cores(view))
    if not (total := sum(by_cause.values())):
        return "Idle"
    cause = max(by_cause, key=by_cause.__getitem__)
    share = by_cause[cause] / total
    return f"Idle{'' if share > _NEARLY_ALL else f', {percent(share)}'} {cause_words(cause)}"


def _part(share: float) -> str:
    return "all of it" if share > _NEARLY_ALL else f"{percent(share)} of it"
