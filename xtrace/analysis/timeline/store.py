"""A run as groups of lanes, one per host process and core."""

from __future__ import annotations

import math
import threading
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xtrace.analysis.host import capture_length
from xtrace.analysis.timeline import lanes
from xtrace.analysis.timeline.derived_lanes import path_lanes, turn_lanes
from xtrace.analysis.timeline.lanes import Lane
from xtrace.base.arrays import Array, Ints, join
from xtrace.base.memo import remembered
from xtrace.base.wording import numbered
from xtrace.store.backends.host import Host
from xtrace.store.backends.model import Timeline
from xtrace.store.merge import rescan
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View

_MOST_KEPT_EVENTS = 40_000_000  # beyond this, the groups that were built first are dropped


class Group(NamedTuple):
    id: str
    capture: int
    offset: int
    core: Core | None  # None for a host
    title: str
    about: str


class Built(NamedTuple):
    group: Group
    lanes: list[Lane]
    timeline: Timeline | None = None
    host: Host | None = None
    threads_left_out: int = 0
    idle: Lane | None = None

    @property
    def by_position(self) -> dict[int, Lane]:
        gaps = {} if self.idle is None else {lanes.IDLE_LANE: self.idle}
        return dict(enumerate(self.lanes)) | gaps


def event_count(view: View) -> int:
    return sum(core.summary.event_count for core in view.merged.cores)


def fits_in_memory(view: View) -> bool:
    return event_count(view) <= _MOST_KEPT_EVENTS


@remembered
def groups(view: View) -> dict[str, Group]:
    """Each process that has a selected core, followed by those cores."""
    found, merged = [], view.merged
    processes = Counter(capture.hostname for capture in merged.captures)
    seen: Counter[str] = Counter()
    for position, (capture, offset) in enumerate(zip(merged.captures, merged.offsets, strict=True)):
        cores = [core for core in view.cores if core.capture == position]
        title, host, about = "Host", capture.hostname[:60], [capture.hostname[:60]]
        seen[capture.hostname] += 1
        if processes[capture.hostname] > 1:
            rank = capture.manifest.rank if capture.manifest else None
            title = f"Process {seen[capture.hostname]}" if rank is None else f"Rank {rank}"
            host += f", {title.lower()}"
            about += [numbered("core", (core.id for core in cores))] if cores else []
            about.append(capture.blob.name)
        if capture.host.first is not None and (cores or view.selection.cores is None):
            found.append(
                Group(f"host-{position}", position, offset, None, title, "  ·  ".join(about))
            )
        for core in cores:
            device = core.summary.device
            where = f"{device.model[:40] or device.kind.upper()} on {host}"
            found.append(Group(f"core-{core.id}", position, offset, core, f"Core {core.id}", where))
    return {group.id: group for group in found}


def extent(view: View) -> tuple[int, int] | None:
    """From the first op to the last, on the selected cores and steps. In the run's clock."""
    times = []
    for core in view.cores:
        steps, chosen = core.summary.steps, view.step_mask(core)
        if not view.selection.filters_steps:
            times.append(np.array([core.summary.first, core.summary.last]) + core.offset)
        else:
            times += [steps.start[chosen] + core.offset, steps.end[chosen] + core.offset]
    if not view.merged.cores:
        for capture, offset in zip(view.merged.captures, view.merged.offsets, strict=True):
            if capture.host.first is not None:
                ends = [event.end for event in capture.host.last_events]
                times.append(np.array([capture.host.first, *ends]) + offset)
    known = join(times)
    return (int(known.min()), int(max(known.max(), known.min() + 1))) if len(known) else None


def bounds(whole: View) -> tuple[int, int]:
    """All the time in which anything can have been recorded, the hosts' work included."""
    times = list(extent(whole) or (0, 1))
    for capture, offset in zip(whole.merged.captures, whole.merged.offsets, strict=True):
        times += [event.end + offset for event in capture.host.last_events]
        if capture.host.first is not None:
            times.append(capture.host.first + offset)
        if not capture.host.last_events and not math.isnan(length := capture_length(capture)):
            times.append(int(length) + offset)
    return min(times), max(times)


class LaneStore:
    """Builds the lanes of a run when they are first wanted. They are never changed afterwards."""

    def __init__(self, whole: View) -> None:
        self.whole = whole
        self._built: dict[str, Built] = {}
        self._lock = threading.Lock()

    def get(self, wanted: Sequence[Group]) -> list[Built]:
        known = self._built
        if any(group.id not in known for group in wanted):
            with self._lock:
                known = self._with(wanted)
        return [known[group.id] for group in wanted]

    def _with(self, wanted: Sequence[Group]) -> dict[str, Built]:
        known, merged = dict(self._built), self.whole.merged
        missing = {group.id: group for group in wanted if group.id not in known}

        def build(core: Core, timeline: Timeline) -> Built:
            own = lanes.core_lanes(self.whole, core, timeline)
            own += [
                *turn_lanes(self.whole, core, timeline),
                *path_lanes(merged, core.capture, core),
            ]
            return Built(missing[f"core-{core.id}"], own, timeline, idle=lanes.idle_lane(timeline))

        cores = [group.core for group in missing.values() if group.core]
        known |= {built.group.id: built for built in rescan.map_timelines(merged, cores, build)}
        for group in missing.values():
            if group.core is None:
                host = rescan.host_of(merged, group.capture)
                own, left_out = lanes.host_lanes(host)
                own += path_lanes(merged, group.capture, None)
                known[group.id] = Built(group, own, None, host, left_out)
        sizes = {key: len(built.timeline.op) for key, built in known.items() if built.timeline}
        for key in [key for key in sizes if key not in {group.id for group in wanted}]:
            if sum(sizes.values()) > _MOST_KEPT_EVENTS:
                del known[key], sizes[key]
        self._built = known
        return known


def durations(built: Built, lane: Lane, rows: Array) -> Ints:
    """What these spans count for, which is not always how long they are drawn.

    For a span of a module, that is the length of its whole pass.
    """
    source, core = lane.source[rows], built.group.core
    if lane.passes is not None and lane.of_pass is not None:
        return lane.passes.length[lane.of_pass[rows]]
    if lane.kind == lanes.OP and built.timeline:
        return built.timeline.duration[source]
    if built.host and lane.kind == lanes.HOST:
        return built.host.end[source] - built.host.start[source]
    if core and lane.kind in (lanes.STEP, lanes.PROGRAM):
        whole = core.summary.steps if lane.kind == lanes.STEP else core.summary.launches
        return whole.end[source] - whole.start[source]
    return lane.length(rows)
