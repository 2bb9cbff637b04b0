"""Adds to a graph what happens within launches: compute, and the collectives that tie cores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xtrace.analysis.waiting.graph import COMMUNICATION, COMPUTE, CoreLane, Draft
from xtrace.base.arrays import MISSING, Flags, Ints, distinct, ints, join
from xtrace.base.intervals import Spans
from xtrace.base.memo import remembered
from xtrace.store.merge.executions import pair_rows, positions, shared_names
from xtrace.store.merge.groups import NO_GROUP, group_numbers
from xtrace.store.merge.model import Core, Merged

# A done takes a moment even if its transfer has long ended.
_LEAST_BLOCKED_PS, _LEAST_BLOCKED_SHARE = 1_000_000, 0.02


class _Arrivals(NamedTuple):
    """Of one core, in the order in which they end."""

    op: Ints  # of a pair, the start
    ready: Ints  # when the core had done its part
    blocked: Ints  # from when it had nothing else to do
    end: Ints
    launch: Ints
    is_ready: Flags  # it is no done
    is_end: Flags  # it is no start
    identity: Ints  # a row of numbers for each, equal on all cores for one execution


class _Placed(NamedTuple):
    ready: Ints  # moments
    blocked: Ints
    end: Ints
    launch_end: Ints


def join_programs(
    draft: Draft, merged: Merged, cores: Sequence[Core], lanes: list[CoreLane], begin: int, end: int
) -> None:
    if not merged.ops.is_collective.any():
        for row, lane in enumerate(lanes):
            draft.join(lane.starts, lane.ends, lane.launches, COMPUTE, row)
        return
    found = [_arrivals(merged, *each, begin, end) for each in zip(cores, lanes, strict=True)]
    placed = [_place(draft, row, lanes[row], own) for row, own in enumerate(found)]
    every = _Arrivals._make(map(join, zip(*found, strict=True)))
    lane_of = np.repeat(np.arange(len(cores)), [len(own.op) for own in found])
    _tie(draft, every, _Placed._make(map(join, zip(*placed, strict=True))), lane_of)


@remembered
def _roles(merged: Merged) -> tuple[Ints, Flags, Flags]:
    """For each op, what it is known by on all cores, whether it is no done, and no start."""
    ops = merged.ops
    pair, rows = pair_rows(ops), np.arange(len(ops))
    is_start = np.isin(rows, pair[pair != rows])
    channels = ints(
        -1 - (own.channel or 0) if own and own.kind in ("send", "recv") else 0
        for own in ops.collective.values
    )[ops.collective.codes[pair]]
    return np.where(channels < 0, channels, shared_names(merged)[pair]), pair == rows, ~is_start


@remembered
def _rows(merged: Merged) -> dict[Core, int]:
    return {core: row for row, core in enumerate(merged.cores)}


def _arrivals(merged: Merged, core: Core, lane: CoreLane, begin: int, end: int) -> _Arrivals:
    own, (names, is_ready, is_end) = core.summary.arrivals, _roles(merged)
    start = own.start + core.offset
    launch = lane.launches.holding(start)
    is_within = np.append((lane.launches.end > begin) & (lane.launches.start < end), False)
    rows = np.flatnonzero(is_within[launch])
    op, start, launch = core.op_rows[own.op[rows]], start[rows], launch[rows]
    stop = np.minimum(start + own.time[rows], lane.launches.end[launch])
    number, pair = np.append(core.step_numbers, [-1])[own.step[rows]], pair_rows(merged.ops)[op]
    group = group_numbers(merged)[_rows(merged)[core], merged.ops.collective.codes[pair]]
    # A transfer's partner is found by its channel. Other cores without a group are on their own.
    group = np.where((group == NO_GROUP) & (names[op] >= 0), -2 - _rows(merged)[core], group)
    identity = np.column_stack([names[op], number, group, *positions(op, number)])
    stop = np.where(is_end[op], stop, start)
    order = np.argsort(stop, kind="stable")
    blocked = np.maximum(stop - own.exposed[rows], start)[order]
    blocked = np.maximum(blocked, np.append([MISSING], stop[order][:-1])[: len(order)])
    rest = (column[order] for column in (stop, launch, is_ready[op], is_end[op], identity))
    return _Arrivals._make([pair[order], start[order], blocked, *rest])


def _place(draft: Draft, row: int, lane: CoreLane, own: _Arrivals) -> _Placed:
    """Lines up the core's moments, and joins them by compute, except where it was blocked."""
    size, waiting = len(own.op), Spans(own.blocked, own.end)
    holder = waiting.holding(own.ready)
    # Nothing runs while the core is blocked, so whatever begins then was ready before.
    is_inside = (holder >= 0) & (own.ready < own.end[holder])
    own.ready[is_inside] = own.blocked[holder[is_inside]]
    times = np.concatenate([own.ready, own.blocked, own.end])
    moments, launches = draft.moments(times), np.arange(len(lane.starts))
    every = np.concatenate([lane.starts, moments, lane.ends])
    time = np.concatenate([lane.launches.start, times, lane.launches.end])
    launch = np.concatenate([launches, np.tile(own.launch, 3), launches])
    turn = 3 * np.arange(size)
    before_wait = np.where(is_inside, np.minimum(3 * holder, turn), turn)
    tie = np.concatenate([launches * 0 - 1, before_wait, turn + 1, turn + 2, launches + 3 * size])
    order = np.lexsort((tie, time, launch))
    is_compute = (np.diff(launch[order]) == 0) & ((tie[order][:-1] % 3 != 1) | (size == 0))
    source, target = order[:-1][is_compute], order[1:][is_compute]
    draft.join(every[source], every[target], Spans(time[source], time[target]), COMPUTE, row)
    return _Placed._make([*moments.reshape(3, size), lane.ends[own.launch]])


def _tie(draft: Draft, every: _Arrivals, placed: _Placed, lane: Ints) -> None:
    """An execution's transfer begins when its last core is ready."""
    execution, first = distinct(*every.identity.T)
    ready = np.flatnonzero(every.is_ready)
    begun = np.full(len(first), MISSING)
    np.maximum.at(begun, execution[ready], every.ready[ready])
    moment = np.full(len(first), -1)
    moment[begun != MISSING] = draft.moments(begun[begun != MISSING])
    draft.link(placed.ready[ready], moment[execution[ready]], lane[ready])
    begun, moment, waited = begun[execution], moment[execution], every.end - every.blocked
    # A core that leaves before the last one comes did not depend on it.
    depends = every.is_end & (begun != MISSING) & (begun <= every.end)
    least = np.maximum(_LEAST_BLOCKED_PS, _LEAST_BLOCKED_SHARE * (every.end - begun * depends))
    is_blocked = depends & (waited > np.where(every.is_ready, 0, least))
    is_beside = depends & ~is_blocked & every.is_ready & (every.ready < every.end)

    def transfer(rows: Flags, source: Ints, target: Ints, start: Ints) -> None:
        stretch = Spans(start[rows], every.end[rows])
        draft.join(source[rows], target[rows], stretch, COMMUNICATION, lane[rows], every.op[rows])

    transfer(is_blocked, moment, placed.end, begun)
    draft.link(placed.blocked[is_blocked], placed.end[is_blocked], lane[is_blocked])
    transfer(~is_blocked, placed.blocked, placed.end, every.blocked)
    # Nothing tells which op needs a transfer that ran beside compute, but its launch does.
    transfer(is_beside, moment, placed.launch_end, begun)
    is_early = depends & ~is_blocked & ~is_beside
    draft.link(moment[is_early], placed.end[is_early], lane[is_early])
