"""Finds when the host waited for the device.

A read of a value is an event, but `block_until_ready` and a full queue mostly are not. Those show
in how the host goes on: just after a launch ends, again and again.
"""

from __future__ import annotations

import numpy as np

from xtrace.base.arrays import Ints, distinct, flags, group_rows, sorted_distinct
from xtrace.base.intervals import Spans
from xtrace.store.reduce.activity import ANNOTATION, COLLECTION, COMPILE, PYTHON, READ
from xtrace.store.reduce.model import Activity, Doing

_SURE_TAIL_SHARE = 0.05  # of a piece, after the launch's end
_LIKELY_TAIL_SHARE = 1 / 3  # for a piece that is no named work
_LEAST_FOR_SPREAD = 5
_CLEAR_SPREAD_RATIO = 0.5


def find_waits(
    activity: Activity, issued: Ints, launch_ends: Ints, spanning: frozenset[str]
) -> Spans:
    """`launch_ends` are in order. `spanning` are the annotations around whole steps."""
    cuts = sorted_distinct(np.concatenate([activity.cuts, issued]))
    if len(cuts) < 2 or not len(launch_ends):
        return Spans.none()
    start, end, doing = cuts[:-1], cuts[1:], activity.at(cuts[:-1])
    before = np.searchsorted(launch_ends, end, "right") - 1
    done = np.where(before >= 0, launch_ends[before], start)
    is_busy = flags(each.cause in (COMPILE, COLLECTION) for each in activity.doings)[doing]
    is_read = flags(map(is_blocking, activity.doings))[doing]
    is_wait = is_read & (done > start)
    rows = np.flatnonzero((done > start) & ~is_busy & ~is_read)
    for group in group_rows(distinct(doing[rows], activity.at(end[rows]))[0]):
        own = rows[group]
        is_named = _is_named_work(activity.doings[doing[own[0]]], spanning)
        is_wait[own] = _waits(end[own] - done[own], end[own] - start[own], is_named)
    found = Spans(start[is_wait], done[is_wait])
    # A read that found its value ready would still wait for it, if the host were quicker.
    reads = activity.spans(flags(map(is_blocking, activity.doings)))
    ready = reads.start[found.overlap(*reads) == 0]
    order = np.argsort(np.append(found.start, ready), kind="stable")
    return Spans(np.append(found.start, ready)[order], np.append(found.end, ready)[order])


def with_inline(waits: Spans, launches: Spans, calls: Spans) -> Spans:
    """A CPU runs some launches within their calls, and a callback's events then hide that wait."""
    holder = calls.holding(launches.start)
    start, end = (np.append(times, [0])[holder] for times in calls)
    is_inline = (holder >= 0) & (launches.end <= end)
    is_inline &= 2 * (launches.end - launches.start) > end - start
    inline = Spans(launches.start[is_inline], launches.end[is_inline]).union()
    is_kept = (inline.holding(waits.start) < 0) & (inline.overlap(*waits) == 0)
    start, end = (np.append(own[is_kept], more) for own, more in zip(waits, inline, strict=True))
    order = np.argsort(start, kind="stable")
    return Spans(start[order], end[order])


def is_blocking(doing: Doing) -> bool:
    return doing.cause == READ or "block_until_ready" in doing.library


def _is_named_work(doing: Doing, spanning: frozenset[str]) -> bool:
    if doing.cause.kind == ANNOTATION:
        return doing.annotation not in spanning
    return doing.cause.kind == PYTHON


def _waits(tail: Ints, length: Ints, is_named: bool) -> bool:
    """A wait's tail is steady whatever the device takes. Of work, the whole length is."""
    share = float(np.median(tail / length))
    if share <= _SURE_TAIL_SHARE:
        return True
    if is_steadier(tail, length) or is_steadier(length, tail):
        return is_steadier(tail, length)
    return not is_named and share <= _LIKELY_TAIL_SHARE


def is_steadier(times: Ints, others: Ints) -> bool:
    is_enough = len(times) >= _LEAST_FOR_SPREAD
    return is_enough and _spread(times) < _CLEAR_SPREAD_RATIO * _spread(others)


def _spread(times: Ints) -> float:
    low, high = np.percentile(times, (25, 75))
    return float(high - low)
