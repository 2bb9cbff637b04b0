"""Reduces the host's events to what it did and when it waited."""

from __future__ import annotations

from collections import Counter

import numpy as np

from xtrace.base.arrays import MISSING, flags, join, sorted_distinct
from xtrace.base.intervals import Spans
from xtrace.store.backends.host import Host
from xtrace.store.backends.host_roles import STEP
from xtrace.store.reduce.activity import UNEXPLAINED, HostActivity
from xtrace.store.reduce.compiles import reduce_compiles
from xtrace.store.reduce.host_waits import find_waits, with_inline
from xtrace.store.reduce.model import Activity, CoreSummary, Doing, HostSummary, Stall

# The frames around the profiler's own start and stop.
_PROFILING = ("profiler.py", "contextlib.py")


def reduce_host(seen: HostActivity, cores: list[CoreSummary]) -> HostSummary:
    host, aligned = seen.host, [core for core in cores if core.skew is not None]
    ends = sorted_distinct(join([core.launches.end + (core.skew or 0) for core in aligned]))
    issued = sorted_distinct(join([core.issued for core in aligned]))
    activity, steps = seen.around(ends), _step_extent(host, cores)
    spanning = frozenset(name for core in cores for name in core.launching_annotations)
    waits = find_waits(activity, issued[issued != MISSING], ends, spanning)
    if on_cpu := [core.launches for core in cores if core.device.kind == "cpu"]:
        launches = Spans(join([own.start for own in on_cpu]), join([own.end for own in on_cpu]))
        waits = with_inline(waits, launches, seen.dispatching)
    return HostSummary(
        compiles=reduce_compiles(host, cores, steps),
        stalls=_stalls(seen.reading, activity, steps),
        last_events=host.last_events,
        launched_devices=host.launched_devices,
        first=int(host.start[0]) if len(host.start) else None,
        activity=activity.merged(),
        traced_calls=seen.traced_calls,
        uploads=host.uploads,
        waits=waits,
        extent=_extent(host, activity),
        is_observed=host.observed is not None,
    )


def _extent(host: Host, activity: Activity) -> tuple[int, int] | None:
    """It ends with the last span, since a script's last function goes on to stop the profiler."""
    if not len(host.start):
        return None
    begun = activity.spans(flags(map(_is_of_job, activity.doings))).start[:1]
    return int(np.append(begun, host.start[0]).min()), int(host.end.max())


def _is_of_job(doing: Doing) -> bool:
    is_profiling = any(file in doing.library for file in _PROFILING)
    return doing.cause != UNEXPLAINED and bool(doing.function) and not is_profiling


def _step_extent(host: Host, cores: list[CoreSummary]) -> tuple[int, int, int] | None:
    """When the first step starts and ends, and when the last one ends, on host or device."""
    steps = [Spans(core.steps.start, core.steps.end) for core in cores] + [host.spans(STEP)]
    steps = [spans for spans in steps if len(spans.start)]
    if not steps:
        return None
    begin, first_end = min((int(spans.start[0]), int(spans.end[0])) for spans in steps)
    return begin, first_end, max(int(spans.end.max()) for spans in steps)


def _stalls(reads: Spans, activity: Activity, steps: tuple[int, int, int] | None) -> list[Stall]:
    """Transfers before the first step, while the job sets up, are no stall."""
    if steps:
        reads = Spans(*(times[reads.end > steps[0]] for times in reads))
    counts: Counter[str] = Counter()
    times: Counter[str] = Counter()
    durations = (reads.end - reads.start).tolist()
    for row, time in zip(activity.at(reads.start).tolist(), durations, strict=True):
        counts[activity.doings[row].annotation] += 1
        times[activity.doings[row].annotation] += time
    return [Stall(annotation, counts[annotation], time) for annotation, time in times.most_common()]
