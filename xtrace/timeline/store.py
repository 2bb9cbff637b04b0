"""A run as groups of lanes, one per host process and core, and windows onto them."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xtrace.analyses.hierarchy import hierarchy
from xtrace.analyses.host import capture_length
from xtrace.arrays import Flags, flags, join, ranges_of
from xtrace.backends.host import Host
from xtrace.backends.model import Timeline
from xtrace.merge import rescan
from xtrace.merge.model import Core
from xtrace.merge.view import View, remembered
from xtrace.scopes import PHASES
from xtrace.timeline import lanes, pixels
from xtrace.timeline.lanes import Lane

_MOST_KEPT_EVENTS = 40_000_000  # beyond this, the groups that were built first are dropped


class Group(NamedTuple):
    id: str
    capture: int
    offset: int
    core: Core | None  # None for a host
    about: str

    @property
    def title(self) -> str:
        return f"Core {self.core.id}" if self.core else "Host"


class Built(NamedTuple):
    group: Group
    lanes: list[Lane]
    timeline: Timeline | None = None
    host: Host | None = None
    threads_left_out: int = 0


class Name(NamedTuple):
    label: str
    module: str = ""
    is_collective: bool = False


def event_count(view: View) -> int:
    return sum(core.summary.event_count for core in view.merged.cores)


def fits_in_memory(view: View) -> bool:
    return event_count(view) <= _MOST_KEPT_EVENTS


@remembered
def groups(view: View) -> dict[str, Group]:
    """Each process that has a selected core, followed by those cores."""
    found = []
    for capture, offset in enumerate(view.merged.offsets):
        cores = [core for core in view.cores if core.capture == capture]
        host = view.merged.captures[capture].hostname[:60]
        has_spans = view.merged.captures[capture].host.first is not None
        if has_spans and (cores or view.selection.cores is None):
            found.append(Group(f"host-{capture}", capture, offset, None, host))
        for core in cores:
            device = core.summary.device
            about = f"{device.model[:40] or device.kind.upper()} on {host}"
            found.append(Group(f"core-{core.id}", capture, offset, core, about))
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
            return Built(missing[f"core-{core.id}"], own, timeline)

        cores = [group.core for group in missing.values() if group.core]
        known |= {built.group.id: built for built in rescan.map_timelines(merged, cores, build)}
        for group in missing.values():
            if group.core is None:
                host = rescan.host_of(merged, group.capture)
                own, left_out = lanes.host_lanes(host)
                known[group.id] = Built(group, own, None, host, left_out)
        sizes = {key: len(built.timeline.op) for key, built in known.items() if built.timeline}
        for key in [key for key in sizes if key not in {group.id for group in wanted}]:
            if sum(sizes.values()) > _MOST_KEPT_EVENTS:
                del known[key], sizes[key]
        self._built = known
        return known


def name(view: View, built: Built, lane: Lane, key: int) -> Name:
    core = built.group.core
    if core is None:
        return Name(built.host.labels[key] if built.host else "")
    if lane.kind == lanes.OP:
        ops, row = view.merged.ops, int(core.op_rows[key])
        label = ops.op[row].rpartition("/")[2]  # TensorFlow's are paths
        return Name(label, ops.module[row], bool(ops.is_collective[row]))
    if lane.kind == lanes.SCOPE:
        path = hierarchy(view).paths[key // len(PHASES)]
        return Name(path.rpartition("/")[2], path)
    if lane.kind == lanes.STEP:
        note = "" if core.summary.steps.complete[key] else " (incomplete)"
        series = f", {core.summary.steps.series[key].name}" if len(view.merged.series) > 1 else ""
        return Name(f"Step {core.step_numbers[key]}{series}{note}")
    if lane.kind == lanes.PROGRAM:
        return Name(core.summary.launches.programs[key].label)
    return Name("The profiler dropped events here")


class Focus:
    """Which spans pass the view's filters and hold the searched text. The others fade."""

    def __init__(self, view: View, text: str = "") -> None:
        self.view, self.text = view, text.strip().casefold()
        merged, tree = view.merged, hierarchy(view)
        self.named_ops = np.zeros(len(merged.ops), bool)
        self.named_modules = np.zeros(len(tree), bool)
        self.ops = view.op_mask
        if self.text:
            self.named_ops = merged.ops.op.where(self._holds) | merged.ops.category.where(
                self._holds
            )
            self.named_modules = self.holding(tree.paths)
            self.ops = self.ops & (self.named_ops | self.named_modules[tree.of_op])
        in_phase = merged.ops.phase_number[:, None] == np.arange(len(PHASES))
        self.scopes: Flags = tree.total((in_phase & self.ops[:, None]).astype(int)).ravel() > 0

    def holding(self, names: Sequence[str]) -> Flags:
        return flags(map(self._holds, names))

    def _holds(self, name: str) -> bool:
        return self.text in name.casefold()

    def light(self, built: Built, lane: Lane) -> pixels.Light | None:
        """None if nothing in the lane fades."""
        core, selection = built.group.core, self.view.selection
        if core is None:
            if not (self.text and built.host):
                return None
            return self.by_key(lane, self.holding(built.host.labels))
        if lane.kind == lanes.STEP:
            return self.by_key(lane, self.view.step_mask(core))
        if lane.kind not in (lanes.OP, lanes.SCOPE):
            return None
        if not (self.text or selection.filters_ops or selection.filters_steps):
            return None
        keys = self.ops[core.op_rows] if lane.kind == lanes.OP else self.scopes
        return self.by_key(lane, keys, core)

    def by_key(self, lane: Lane, keys: Flags, core: Core | None = None) -> pixels.Light:
        selected = None
        if core is not None and self.view.selection.filters_steps:
            events = core.summary.steps.events(self.view.step_mask(core))
            selected = [np.searchsorted(lane.source, rows.astype(np.int32)) for rows in events]

        def light(low: int, high: int) -> Flags:
            lit = np.ones(high - low, bool) if keys.all() else keys.take(lane.key[low:high])
            if selected is not None:
                in_steps = np.zeros(high - low, bool)
                in_steps[ranges_of(*(rows.clip(low, high) - low for rows in selected))] = True
                lit &= in_steps
            return lit

        return light


def window(
    focus: Focus, built: Built, begin: int, end: int, columns: int, levels: int | None = None
) -> dict[int, pixels.Boxes]:
    """The boxes of a group's lanes, by position, with module tracks down to `levels` deep.

    Times are in the run's clock.
    """
    offset, found = built.group.offset, {}
    for position, lane in enumerate(built.lanes):
        if lane.kind != lanes.SCOPE or levels is None or lane.level < levels:
            light = focus.light(built, lane)
            boxes = pixels.boxes(lane, begin - offset, end - offset, columns, light)
            found[position] = boxes._replace(start=boxes.start + offset)
    return found
