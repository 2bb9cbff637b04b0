"""Charges a core's gaps to what the host was doing under them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import Ints, distinct, ints, sorted_distinct, sum_by
from xtrace.base.intervals import Spans
from xtrace.store.reduce.activity import COMPILE, UNEXPLAINED, UPLOAD
from xtrace.store.reduce.model import Activity, Cause, Idle, Steps

BETWEEN_OPS = Cause("between ops", "device")
HOST_WAIT = Cause("infeed or host transfer", "infeed")


class HostWaits(NamedTuple):
    """The executions of ops that only wait for the host."""

    event: Ints
    start: Ints
    time: Ints  # with nothing beside them


class Surroundings(NamedTuple):
    """What a core's gaps are charged to, by its own clock."""

    activity: Activity
    reads: Spans
    uploads: Spans  # that a launch which is issued may wait for
    in_programs: Spans
    lost: Spans


def charge(gaps: Spans, around: Surroundings, waits: HostWaits, steps: Steps) -> Idle:
    activity, reads, uploads, in_programs, lost = around
    rows = {cause: row for row, cause in enumerate((BETWEEN_OPS, UNEXPLAINED, HOST_WAIT, UPLOAD))}
    cause_of_doing = ints(rows.setdefault(doing.cause, len(rows)) for doing in activity.doings)
    cuts = np.concatenate([activity.cuts, *uploads])
    points = sorted_distinct(np.concatenate([*gaps, *lost, cuts[gaps.holding(cuts) >= 0]]))
    begin, end = points[:-1], points[1:]
    is_idle = (gaps.overlap(begin, end) > 0) & (lost.overlap(begin, end) == 0)
    begin, end = begin[is_idle], end[is_idle]
    cause = cause_of_doing[activity.at(begin)]
    cause[(uploads.overlap(begin, end) > 0) & (cause != rows.get(COMPILE))] = rows[UPLOAD]
    # Within a launch the work is already with the device, whatever the host does meanwhile.
    is_within = in_programs.overlap(*gaps) == gaps.end - gaps.start
    cause[is_within[gaps.holding(begin)]] = rows[BETWEEN_OPS]
    # A blocking transfer lets the device run dry, so the whole gap that it touches is its cost.
    touched = reads.overlap(gaps.start - 1, gaps.end) > 0
    stalls = (gaps.end - gaps.start)[touched & ~is_within]
    time, begin = np.append(end - begin, waits.time), np.append(begin, waits.start)
    cause = np.append(cause, np.full(len(waits.time), rows[HOST_WAIT]))
    last_step = np.searchsorted(steps.start, begin, "right") - 1
    in_step = Spans(steps.start, steps.stop - 1).holding(begin) >= 0
    row, first = distinct(last_step, in_step, cause)
    return Idle(
        list(rows),
        last_step[first],
        in_step[first],
        cause[first],
        sum_by(row, time, len(first)),
        len(stalls),
        int(stalls.sum()),
    )
