"""The whole recording: what lies before the steps, in them, and outside them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from xtrace.analysis.waiting.building import host_offset
from xtrace.analysis.waiting.windows import windows
from xtrace.base.arrays import PS_PER_US, Floats, ints, weigh
from xtrace.base.intervals import Spans
from xtrace.base.memo import remembered
from xtrace.store.merge.model import Merged


class Recording(NamedTuple):
    """From the job's first event to its last, in picoseconds of the run's clock."""

    begin: int
    end: int
    before: int  # the first step
    in_steps: int
    compiling: int  # anywhere in it, on the host that compiles longest

    @property
    def length(self) -> int:
        return self.end - self.begin

    @property
    def rest(self) -> int:
        return self.length - self.before - self.in_steps

    def record(self) -> dict[str, Any]:
        parts = {
            "length": self.length,
            "before_steps": self.before,
            "steps": self.in_steps,
            "rest": self.rest,
            "compile": self.compiling,
        }
        return {f"{name}_us": time / PS_PER_US for name, time in parts.items()}


@remembered
def recording(merged: Merged) -> Recording | None:
    """None if no op ran."""
    times = [
        t + core.offset for core in merged.cores for t in (core.summary.first, core.summary.last)
    ]
    if not times:
        return None
    for row, capture in enumerate(merged.captures):
        if capture.host.extent and all(core.skew is not None for core in capture.cores):
            times += [time + host_offset(merged, row) for time in capture.host.extent]
    found, begin, end = windows(merged), min(times), max(times)
    steps = Spans(found.start, found.stop).union()
    compiling = max(sum(c.duration for c in capture.host.compiles) for capture in merged.captures)
    first = int(steps.start[0]) if len(steps.start) else begin
    in_steps = int(steps.overlap(ints([begin]), ints([end]))[0])
    return Recording(begin, end, first - begin, in_steps, min(compiling, end - begin))


def idle_spans(merged: Merged, capture: int) -> Spans:
    """When in the recording no core of this capture is in a launch."""
    whole = recording(merged)
    if whole is None:
        return Spans.none()
    busy = Spans.none()
    for core in (core for core in merged.cores if core.capture == capture):
        own = core.summary.launches if len(core.summary.launches) else core.summary.steps
        if len(own):
            busy = Spans(*map(np.append, busy, Spans(own.start, own.end).shifted(core.offset)))
        else:
            busy = Spans(
                *map(
                    np.append,
                    busy,
                    (core.summary.first + core.offset, core.summary.last + core.offset),
                )
            )
    return _between(busy.union(), whole)


def outside_the_means(merged: Merged) -> Spans:
    """The time that is in no mean step of any series."""
    found, whole = windows(merged), recording(merged)
    steps = Spans(found.start[found.is_averaged], found.stop[found.is_averaged]).union()
    return _between(steps, whole) if whole else Spans.none()


def idle_time_by_doing(merged: Merged, capture: int, within: Spans) -> Floats:
    activity = merged.captures[capture].host.activity.shifted(host_offset(merged, capture))
    idle = idle_spans(merged, capture).within(within)
    cuts = np.concatenate([idle.start[:1], activity.cuts, idle.end[-1:]])
    if not len(idle.start):
        return np.zeros(len(activity.doings))
    cuts = cuts.clip(idle.start[0], idle.end[-1])
    return weigh(activity.doing, idle.overlap(cuts[:-1], cuts[1:]), len(activity.doings))


def _between(spans: Spans, whole: Recording) -> Spans:
    start, end = np.append(whole.begin, spans.end), np.append(spans.start, whole.end)
    return Spans(start[end > start], end[end > start])
