"""Finds the host's waits for a loader that works beside it, and sets the pace.

Such a wait looks like work, but ends when the next batch is ready, however early it began.
"""

from __future__ import annotations

import re

import numpy as np

from xtrace.base.arrays import flags, join
from xtrace.base.intervals import Spans
from xtrace.base.memo import remembered
from xtrace.store.reduce.activity import ANNOTATION, PYTHON
from xtrace.store.reduce.host_waits import is_steadier
from xtrace.store.reduce.model import Doing, HostSummary

_QUEUE = re.compile(r"\bget \(queues?\.py|Prefetch\w*\.__next__")
_LEAST_SHARE = 0.05  # of the time since the last batch; a shorter wait found the queue filled
_MOST_PLACES = 16


@remembered
def paced(host: HostSummary) -> Spans:
    """From the end of one such wait to the end of the next."""
    activity, for_device = host.activity, host.waits.union()
    places = list(map(_place, activity.doings))
    times = np.bincount(activity.doing[1:-1], np.diff(activity.cuts), len(places))
    longest = dict.fromkeys(places[row] for row in np.argsort(-times).tolist() if places[row])
    found = []
    for place in list(longest)[:_MOST_PLACES]:
        is_own = flags(own == place for own in places)
        start, end = activity.spans(is_own)
        if 2 * for_device.overlap(start, end).sum() > (end - start).sum():
            continue
        period, wait = np.diff(end), (end - start)[1:]
        is_queue = flags(_QUEUE.search(f"{d.annotation} {d.library}") for d in activity.doings)
        if 2 * times[is_own & is_queue].sum() > times[is_own].sum() or is_steadier(period, wait):
            is_long = np.minimum(wait, (end - start)[:-1]) >= _LEAST_SHARE * period
            found.append((end[:-1][is_long], end[1:][is_long]))
    return Spans(join([own[0] for own in found]), join([own[1] for own in found]))


def _place(doing: Doing) -> str:
    if doing.cause.kind == PYTHON:
        return doing.function or doing.library
    return doing.annotation if doing.cause.kind == ANNOTATION else ""
