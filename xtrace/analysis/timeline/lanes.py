"""The rows of a timeline: spans that do not overlap, arranged for lookups by time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from xtrace.analysis.timeline.packing import pack
from xtrace.analysis.timeline.stretches import Stretches, stretches_of
from xtrace.analysis.tracks import Passes, core_tracks
from xtrace.base import intervals
from xtrace.base.arrays import Array, Codes, Ints, group_rows, ints, sorted_distinct
from xtrace.base.interned import Interned
from xtrace.base.intervals import Spans
from xtrace.store.backends.host import Host
from xtrace.store.backends.model import Timeline
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View
from xtrace.store.reduce.core import SHORTEST_GAP_PS

STEP, PROGRAM, SCOPE, OP, LOST, HOST = "step", "program", "scope", "op", "lost", "host"
IDLE, TURN, PATH = "idle", "turn", "path"
IDLE_LANE = -1  # the position of the gaps, which have no row of their own
_MOST_LEVELS = 8
_MOST_HOST_THREADS = 12
_ROUNDING_PS = 2000  # neighbours can overlap by this much in a capture without being nested


class Lane(NamedTuple):
    """Spans in time order, in picoseconds of their capture's clock.

    By kind, `key` is a step's row, a program, `module * len(PHASES) + phase`, one of the core's
    own ops, or a host label. `source` is the span's row where it came from; for a scope, that of
    its first op. A span is cut short where the next one begins.
    """

    kind: str
    label: str
    level: int
    start: Ints
    covered: Ints  # the summed length of the spans before each, and of all
    key: Codes
    source: Codes
    of_pass: Codes | None = None  # this and the next two are for scopes
    passes: Passes | None = None
    stretches: Callable[[], Stretches] | None = None  # not worked out for drawing
    labels: Sequence[str] | None = None  # by key, for turns and the critical path

    def length(self, rows: Array) -> Ints:
        lengths: Ints = self.covered[rows + 1] - self.covered[rows]
        return lengths


def core_lanes(whole: View, core: Core, timeline: Timeline) -> list[Lane]:
    """From the top: steps, launches, name scopes by depth, and ops by nesting."""
    steps, launches = core.summary.steps, core.summary.launches
    lanes = [
        _lane(STEP, "Steps", 0, steps.start, steps.end, np.arange(len(steps))),
        _lane(LOST, "Dropped", 0, *timeline.lost, np.zeros(len(timeline.lost.start))),
        _lane(PROGRAM, "Programs", 0, launches.start, launches.end, launches.program),
    ]
    for depth, track in enumerate(core_tracks(whole, core, timeline)):
        lane = _lane(
            SCOPE, "Modules", depth, track.start, track.end, track.scope, track.first_event
        )
        lane = lane._replace(of_pass=track.of_pass, passes=track.passes)
        find = partial(_stretches, lane, whole, core, timeline)
        lanes.append(lane._replace(stretches=cache(find)))
    end = timeline.start + timeline.span
    for level, rows in enumerate(stack(timeline.start, end)):
        lanes.append(
            _lane(OP, "Ops", level, timeline.start[rows], end[rows], timeline.op[rows], rows)
        )
    return [lane for lane in lanes if len(lane.start)]


def _stretches(lane: Lane, whole: View, core: Core, timeline: Timeline) -> Stretches:
    assert lane.of_pass is not None and lane.passes is not None
    opening = whole.merged.ops.name.codes[core.op_rows][timeline.op[lane.source]]
    return stretches_of(lane.start, lane.covered, lane.of_pass, lane.passes, opening)


def idle_lane(timeline: Timeline) -> Lane:
    """The gaps between a core's ops, without the stretches whose events were dropped."""
    whole = ints([0, len(timeline.start)])
    start, end = gaps = intervals.sweep(timeline.start, timeline.span, whole, SHORTEST_GAP_PS).gaps
    if len(timeline.lost.start):
        cuts = sorted_distinct(np.concatenate([*gaps, *timeline.lost]))
        start, end = cuts[:-1], cuts[1:]
        is_idle = (gaps.overlap(start, end) > 0) & (timeline.lost.overlap(start, end) == 0)
        start, end = start[is_idle], end[is_idle]
    return _lane(IDLE, "Idle", 0, start, end, np.zeros(len(start)))


def host_lanes(host: Host) -> tuple[list[Lane], int]:
    """The lanes of the threads with the most spans, and how many threads are left out."""
    threads = sorted(group_rows(host.thread), key=len, reverse=True)
    lanes = []
    for own in threads[:_MOST_HOST_THREADS]:
        name = host.threads[host.thread[own[0]]]
        for level, stacked in enumerate(stack(host.start[own], host.end[own])):
            rows = own[stacked]
            lanes.append(
                _lane(HOST, name, level, host.start[rows], host.end[rows], host.label[rows], rows)
            )
    return lanes, len(threads[_MOST_HOST_THREADS:])


def stack(start: Ints, end: Ints) -> Iterator[Ints]:
    """Give each span the first level that is free when it starts. The last takes all the rest."""
    return pack(start, end - np.minimum((end - start) // 16, _ROUNDING_PS), most=_MOST_LEVELS)


def labelled_lane(kind: str, label: str, level: int, spans: Spans, names: Interned[str]) -> Lane:
    return _lane(kind, label, level, *spans, names.codes)._replace(labels=names.values)


def _lane(
    kind: str,
    label: str,
    level: int,
    start: Ints,
    end: Ints,
    key: Array,
    source: Ints | None = None,
) -> Lane:
    length = end - start
    np.minimum(length[:-1], np.diff(start), out=length[:-1])
    covered = np.zeros(len(start) + 1, np.int64)
    np.cumsum(length.clip(0), out=covered[1:])
    rows = np.arange(len(start)) if source is None else source
    return Lane(kind, label, level, start, covered, key.astype(np.int32), rows.astype(np.int32))
