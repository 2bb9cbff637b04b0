"""Ties a core's launches to the host: which call issued each, when, and by whose clock."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import MISSING, Ints, flags, rows_where
from xtrace.base.intervals import Spans
from xtrace.hlo.identity import NO_PROGRAM
from xtrace.store.backends.host import Host
from xtrace.store.backends.host_links import Linked
from xtrace.store.backends.host_roles import STEP
from xtrace.store.backends.model import Timeline
from xtrace.store.reduce.activity import HostActivity
from xtrace.store.reduce.idle import Surroundings
from xtrace.store.reduce.model import Steps

_LEAST_SKEW_PS = 50_000_000
_LEAST_UNQUEUED_GAP_PS = 10_000_000  # a launch that is in the queue starts sooner than this


class Issuing(NamedTuple):
    """The fields of `CoreSummary` with these names."""

    issued: Ints
    skew: int | None
    uploads: Spans


def link(timeline: Timeline, host: Host) -> Linked:
    linked = host.links.link(timeline.launches, timeline.device.ordinal)
    if timeline.device.kind != "cpu" or (is_linked := linked.origin != MISSING).all():
        return linked
    # Only a launch that ran on its caller's thread is linked by now, and one job has both kinds.
    by_order = host.links.link_by_order(timeline.launches)
    if not is_linked.any():
        return by_order
    is_kept = is_linked | (by_order.issued == MISSING)
    return Linked(*(np.where(is_kept, *pair) for pair in zip(linked, by_order, strict=True)))


def find_issuing(timeline: Timeline, host: HostActivity, called: Ints, steps: Steps) -> Issuing:
    """`called` is when the host began to launch each. It has done so once that call returns."""
    launches, skew = timeline.launches, _skew(timeline, host.host, called, steps)
    is_upload = flags("H2D" in op.op and op.program == NO_PROGRAM for op in timeline.ops)
    rows = rows_where(timeline.op, is_upload) if is_upload.any() else np.arange(0)
    uploads = Spans(timeline.start[rows], timeline.start[rows] + timeline.span[rows]).union()
    if skew is None or not len(host.host.last_events) + len(host.host.frames):
        return Issuing(np.full(len(launches), MISSING), skew, uploads)
    start, calls = launches.start + skew, host.dispatching
    gap = launches.start - np.append(launches.start[:1], np.maximum.accumulate(launches.end)[:-1])
    is_unqueued = gap >= _LEAST_UNQUEUED_GAP_PS
    is_unqueued[:1] = True
    holder = calls.holding(called)
    returned = np.where(holder >= 0, np.append(calls.end, [0])[holder], called)
    unlinked = np.where(is_unqueued, start, MISSING)
    return Issuing(
        np.where(called != MISSING, np.minimum(returned, start), unlinked), skew, uploads
    )


def surroundings(timeline: Timeline, host: HostActivity, issuing: Issuing) -> Surroundings:
    launches, skew = timeline.launches, issuing.skew or 0
    if issuing.skew is None:
        host = HostActivity(Host())
    activity = host.around(launches.end + skew)
    known = issuing.issued != MISSING
    queued = Spans(issuing.issued[known] - skew, launches.start[known]).union()
    return Surroundings(
        activity.shifted(-skew),
        host.reading.shifted(-skew),
        host.host.uploads.shifted(-skew).within(queued),
        Spans(launches.start, launches.end).union(),
        timeline.lost,
    )


def _skew(timeline: Timeline, host: Host, called: Ints, steps: Steps) -> int | None:
    """No launch runs before the host issues it. If one seems to, the clocks differ by that much."""
    if timeline.device.kind == "cpu":
        return 0
    known = called != MISSING
    if known.any():
        skew = int((called[known] - timeline.launches.start[known]).max())
        return skew if skew >= _LEAST_SKEW_PS else 0
    marks = host.spans(STEP).start
    runs_first = len(marks) == len(steps) > 1 and (timeline.start[steps.first_event] < marks).all()
    return None if runs_first else 0
