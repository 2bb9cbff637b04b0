"""What the host's threads did: steps, the user's annotations, compiles and blocking transfers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from xtrace.base import intervals
from xtrace.base.arrays import MISSING, Flags, Ints, flags, ints
from xtrace.base.intervals import Nesting, Spans
from xtrace.inputs.manifest import FENCE_PROGRAM
from xtrace.inputs.readers.model import Events, Line, Plane
from xtrace.inputs.readers.observed import Observed
from xtrace.store.backends import host_links
from xtrace.store.backends.allocators import ALLOCATOR_EVENTS
from xtrace.store.backends.compile_phases import Phases, find_phases
from xtrace.store.backends.host_links import ANY_FUNCTION, CALL, ORIGIN, HostLinks, function_key
from xtrace.store.backends.host_roles import (
    ANNOTATION,
    COMPILE,
    DISPATCH_PREFIXES,
    FRAME_PREFIX,
    RUNTIME,
    STEP,
    UPLOAD,
    role_of,
)

# Python frames are read apart. The others are bookkeeping that outnumbers everything else.
_IGNORED = (FRAME_PREFIX, "ThreadpoolListener::", "end: ")
_NUMBERS = ("step_num", "num_replicas", "num_partitions", *host_links.LINK_STATS)
_ROLE, _THREAD = "<role>", "<thread>"


class LastEvent(NamedTuple):
    thread: str
    label: str
    end: int


@dataclass
class Host:
    """Spans in time order: compiles on any thread, the rest on the threads that drive the job."""

    labels: list[str] = field(default_factory=list)
    threads: list[str] = field(default_factory=list)
    label: Ints = field(default_factory=ints)
    thread: Ints = field(default_factory=ints)
    role: Ints = field(default_factory=ints)
    start: Ints = field(default_factory=ints)
    end: Ints = field(default_factory=ints)
    step_number: Ints = field(default_factory=ints)
    parent: Ints = field(default_factory=ints)  # of a step or an annotation, the one around it
    frames: Events = field(default_factory=lambda: Events.join([]))  # whose kinds are labels
    users_files: frozenset[str] = frozenset()  # the names of those that the programs came from
    observed: Observed | None = None  # what `record()` saw of Python
    driver_lines: list[int] = field(default_factory=list)  # the ids of the driving threads
    uploads: Spans = field(default_factory=Spans.none)  # to a device, on the other threads
    phases: list[Phases] = field(default_factory=list)
    links: HostLinks = field(default_factory=lambda: HostLinks([]))
    last_events: list[LastEvent] = field(default_factory=list)
    launched_devices: int = 0  # the most that any launch event declares

    def spans(self, role: int) -> Spans:
        return Spans(self.start[self.role == role], self.end[self.role == role])


class _Thread(NamedTuple):
    plane: Plane
    line: Line
    first_label: int  # where its plane's labels begin among the host's
    events: Events  # whose kinds are rows of the host's labels


def is_host(plane: Plane) -> bool:
    return plane.name.startswith("/host:CPU")


def read_host(
    planes: list[Plane], op_kinds: dict[str, Flags]
) -> tuple[Host, list[tuple[Plane, Line]]]:
    """The host, and its lines of allocators' events. `op_kinds` are those of CPU ops, by plane."""
    host = Host()
    threads: list[_Thread] = []
    for plane in planes:
        labels = plane.labels(np.arange(plane.kind_count))
        keep = flags(not (label.startswith(_IGNORED) or FENCE_PROGRAM in label) for label in labels)
        if plane.name in op_kinds:
            keep &= ~op_kinds[plane.name]
        for line in plane.lines:
            if len(events := _read(plane, line, len(host.labels), keep, _NUMBERS)):
                threads.append(_Thread(plane, line, len(host.labels), events))
        host.labels += labels
    host.threads = [thread.line.name for thread in threads]
    host.last_events = [_last_event(thread, host.labels) for thread in threads]
    host.launched_devices = max((_launched_devices(thread) for thread in threads), default=0)

    dispatches = flags(label.startswith(DISPATCH_PREFIXES) for label in host.labels)
    drives = _drivers(threads, dispatches)
    role_of_label = ints(map(role_of, host.labels))
    _collect_spans(host, threads, drives, role_of_label)
    others = [t.events for t, is_driver in zip(threads, drives, strict=True) if not is_driver]
    host.uploads = _covered(others, role_of_label == UPLOAD)
    compiling = [threads[row].events for row in set(host.thread[host.role == COMPILE].tolist())]
    host.phases = find_phases(host.spans(COMPILE).union(), compiling, host.labels)
    drivers = [thread for thread, is_driver in zip(threads, drives, strict=True) if is_driver]
    host.frames = _frames(drivers, host.labels)
    # The loop's own thread comes first, since a saver or a loader may launch programs too.
    steps, calls = (
        np.bincount(host.thread[host.role == role], minlength=len(threads))
        for role in (STEP, RUNTIME)
    )
    order = np.lexsort((-calls, -steps)).tolist()
    host.driver_lines = [threads[row].line.id for row in order if drives[row]]
    functions = _mark_calls(threads, host.labels)
    linking = [host_links.linking(thread.events) for thread in threads]
    _nest_user_spans(host, linking)
    host.links = HostLinks(linking, functions)
    for plane in planes:
        plane.release()
    allocates = flags(label in ALLOCATOR_EVENTS for label in host.labels)
    allocating = [t for t in threads if allocates.any() and allocates[t.events.kind].any()]
    return host, [(thread.plane, thread.line) for thread in allocating]


def _read(
    plane: Plane, line: Line, first_label: int, keep: Flags, numbers: tuple[str, ...] = ()
) -> Events:
    events = plane.events(line, numbers, keep=keep)
    events.kind = events.kind + np.int32(first_label)
    return events.take(intervals.time_order(events.start, events.duration))


def _last_event(thread: _Thread, labels: list[str]) -> LastEvent:
    end = thread.events.start + thread.events.duration
    last = int(np.argmax(end))
    return LastEvent(thread.line.name, labels[thread.events.kind[last]], int(end[last]))


def _launched_devices(thread: _Thread) -> int:
    if "num_partitions" not in thread.events.stats:
        return 0
    replicas, partitions = (
        thread.events.stat(stat).clip(1, 1 << 20) for stat in ("num_replicas", "num_partitions")
    )
    return int((replicas * partitions).max())


def _mark_calls(threads: list[_Thread], labels: list[str]) -> dict[str, int]:
    """Give the outermost calls of programs the stat CALL, and return its value for each function."""
    functions: dict[str, int] = {}
    function = np.full(len(labels), MISSING)
    for row, label in enumerate(labels):
        if label.startswith("PjitFunction("):
            # A function that was compiled ahead of time is called `jit(step)`.
            key = function_key(label.partition("(")[2].removeprefix("jit("))
            function[row] = functions.setdefault(key, len(functions))
        elif label == "ScheduleSyncTensorsGraph":
            function[row] = functions.setdefault(ANY_FUNCTION, len(functions))
    for events in (thread.events for thread in threads if functions):
        calls = np.flatnonzero((function != MISSING)[events.kind])
        if len(calls):
            calls = calls[intervals.outermost((events.start + events.duration)[calls])]
            events.stats[CALL] = np.full(len(events), MISSING)
            events.stats[CALL][calls] = function[events.kind[calls]]
    return functions


def _drivers(threads: list[_Thread], dispatches: Flags) -> list[bool]:
    """The threads whose waiting keeps the devices waiting. Loader threads are not among them."""
    names = [thread.line.name.lower() for thread in threads]
    for found in (
        ["step_num" in t.events.stats or bool(dispatches[t.events.kind].any()) for t in threads],
        [name.startswith("python") for name in names],
    ):
        if any(found):
            return found
    return [name.startswith("main") or len(threads) == 1 for name in names]


def _covered(threads: list[Events], is_wanted: Flags) -> Spans:
    events = Events.join([own.take(is_wanted[own.kind]) for own in threads if is_wanted.any()])
    return Spans(events.start, events.start + events.duration).union()


def _collect_spans(
    host: Host, threads: list[_Thread], drives: list[bool], role_of_label: Ints
) -> None:
    parts = []
    for index, (thread, is_driver) in enumerate(zip(threads, drives, strict=True)):
        events = thread.events
        role, end = role_of_label[events.kind], events.start + events.duration
        kept = role == COMPILE
        if is_driver:
            role[events.stat("step_num") != MISSING] = STEP
            # What happens inside the runtime is the runtime's, whatever it is called.
            is_runtime = (role != ANNOTATION) & (role != STEP)
            reach = np.maximum.accumulate(np.where(is_runtime, end, MISSING))
            is_inside = np.append([MISSING], reach[:-1]) >= end
            kept = (events.duration > 0) & ~(is_inside & ((role == ANNOTATION) | (role == RUNTIME)))
        part = events.take(np.flatnonzero(kept))
        number, row = part.stat("step_num"), np.full(len(part), index)
        part.stats = {"step_num": number, _ROLE: role[kept], _THREAD: row}
        parts.append(part)
    spans = Events.join(parts)
    spans = spans.take(np.lexsort((-spans.duration, spans.start)))
    host.label, host.start = spans.kind.astype(np.int64), spans.start
    host.end, host.step_number = spans.start + spans.duration, spans.stat("step_num")
    host.role, host.thread = spans.stat(_ROLE), spans.stat(_THREAD)


def _nest_user_spans(host: Host, linking: list[Events]) -> None:
    """Give each step and annotation its parent, and each linking event its ORIGIN."""
    host.parent = np.full(len(host.start), -1)
    is_users = (host.role == STEP) | (host.role == ANNOTATION)
    for thread in set(host.thread[is_users].tolist()):
        rows = np.flatnonzero(is_users & (host.thread == thread))
        nesting = Nesting(host.start[rows], host.end[rows])
        host.parent[rows] = np.append(rows, [-1])[nesting.parent]
        linking[thread].stats[ORIGIN] = np.append(rows, [MISSING])[
            nesting.at(linking[thread].start)
        ]


def _frames(drivers: list[_Thread], labels: list[str]) -> Events:
    is_frame = flags(label.startswith(FRAME_PREFIX) for label in labels)
    parts = [
        _read(plane, line, first, is_frame[first : first + plane.kind_count])
        for plane, line, first, _ in (drivers if is_frame.any() else ())
    ]
    frames = Events.join(parts)
    return frames.take(intervals.time_order(frames.start, frames.duration))
