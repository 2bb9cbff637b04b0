"""What the host's threads did: steps, the user's annotations, compiles and blocking transfers."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from xtrace import intervals
from xtrace.arrays import MISSING, Array, Flags, Ints, flags, ints, join
from xtrace.backends.host_links import ANY_FUNCTION, CALL, LINK_STATS, HostLinks, function_key
from xtrace.intervals import Spans
from xtrace.manifest import FENCE_PROGRAM
from xtrace.readers.model import Events, Line, Plane

# Roles of host events. Where spans of several roles cover one moment, the lowest names it.
COMPILE, TRANSFER, RUNTIME, ANNOTATION, STEP, LOWERING = range(6)
_ROLE_PATTERNS = {
    COMPILE: r"(\w+::)*\w*(Client|Executor)::Compile|backend_compile|PJRT_Client_Compile|XlaCompile",
    LOWERING: r"lower_sharding_computation|lower_parallel_callable|trace_to_jaxpr",
    TRANSFER: r".*TransferFrom(Device|Server)$|np\.asarray\(jax\.Array\)|.*::ToLiteralSync",
    RUNTIME: (
        r"(?!Iterator)\w+::|\[\d+\] \w+::|PjitFunction|PmapFunction|JaxCompiledFunction|PJRT_|Wait for "
        r"|StepMarker|Sync(Live)?Tensors|TensorCollectionBarrier|DeviceBarrier|ParseArguments"
        r"|Memory(Dea|A)llocation|(Batched)?DevicePut|shard_args?$|batched_device_put|Eager\w+"
        r"|TFE_\w+|FunctionRun|SessionRun|ValidateInput\w+|<UNKNOWN>|(cu|hip)[A-Z]\w+$"
        r"|ArrayImpl\.|Memcpy[HD]2[HD]|$"
    ),
}
_ROLES = [(role, re.compile(pattern)) for role, pattern in _ROLE_PATTERNS.items()]
_DISPATCH = ("PjitFunction", "PmapFunction", "SyncTensorsGraph", "StepMarker")
# Python frames, and bookkeeping that outnumbers everything else.
_IGNORED = ("$", "ThreadpoolListener::", "end: ")
_NUMBERS = ("step_num", "num_replicas", "num_partitions", *LINK_STATS)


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
    links: HostLinks = field(default_factory=lambda: HostLinks([]))
    last_events: list[LastEvent] = field(default_factory=list)
    launched_devices: int = 0  # the most that any launch event declares

    def spans(self, role: int) -> Spans:
        return Spans(self.start[self.role == role], self.end[self.role == role])


class _Thread(NamedTuple):
    name: str
    events: Events  # whose kinds are rows of the host's labels


def is_host(plane: Plane) -> bool:
    return plane.name.startswith("/host:CPU")


def read_host(planes: list[Plane], op_kinds: dict[str, Flags]) -> Host:
    """`op_kinds` marks, by plane name, the kinds that the CPU backend took."""
    host = Host()
    threads: list[_Thread] = []
    for plane in planes:
        labels = plane.labels(np.arange(plane.kind_count))
        keep = flags(not (label.startswith(_IGNORED) or FENCE_PROGRAM in label) for label in labels)
        if plane.name in op_kinds:
            keep &= ~op_kinds[plane.name]
        threads += [_read_thread(plane, line, keep, len(host.labels)) for line in plane.lines]
        host.labels += labels
        plane.release()
    threads = [thread for thread in threads if len(thread.events)]
    host.threads = [thread.name for thread in threads]
    host.links = HostLinks([thread.events for thread in threads], _mark_calls(threads, host.labels))
    for name, events in threads:
        last = int(np.argmax(events.start + events.duration))
        end = int(events.start[last] + events.duration[last])
        host.last_events.append(LastEvent(name, host.labels[events.kind[last]], end))
        if "num_partitions" in events.stats:
            sizes = [events.stat(stat).clip(1, 1 << 20) for stat in _NUMBERS[1:3]]
            host.launched_devices = max(host.launched_devices, int((sizes[0] * sizes[1]).max()))
    _collect_spans(host, threads)
    return host


def _read_thread(plane: Plane, line: Line, keep: Flags, first_label: int) -> _Thread:
    events = plane.events(line, _NUMBERS, keep=keep)
    events.kind = events.kind + np.int32(first_label)
    return _Thread(line.name, events.take(intervals.time_order(events.start, events.duration)))


def _mark_calls(threads: list[_Thread], labels: list[str]) -> dict[str, int]:
    """Give the outermost calls of programs the stat CALL, and return its value for each function."""
    functions: dict[str, int] = {}
    function = np.full(len(labels), MISSING)
    for row, label in enumerate(labels):
        if label.startswith("PjitFunction("):
            function[row] = functions.setdefault(
                function_key(label.partition("(")[2]), len(functions)
            )
        elif label == "ScheduleSyncTensorsGraph":
            function[row] = functions.setdefault(ANY_FUNCTION, len(functions))
    for _, events in threads if functions else ():
        calls = np.flatnonzero((function != MISSING)[events.kind])
        if len(calls):
            end = (events.start + events.duration)[calls]
            calls = calls[end > np.append(MISSING, np.maximum.accumulate(end))[:-1]]
            events.stats[CALL] = np.full(len(events), MISSING)
            events.stats[CALL][calls] = function[events.kind[calls]]
    return functions


def _role(label: str) -> int:
    return next((role for role, pattern in _ROLES if pattern.match(label[:200])), ANNOTATION)


def _drivers(threads: list[_Thread], labels: list[str]) -> list[bool]:
    """The threads whose waiting keeps the devices waiting. Loader threads are not among them."""
    dispatches = flags(label.startswith(_DISPATCH) for label in labels)
    for found in (
        ["step_num" in t.events.stats or bool(dispatches[t.events.kind].any()) for t in threads],
        [thread.name.lower().startswith("python") for thread in threads],
    ):
        if any(found):
            return found
    return [thread.name.lower().startswith("main") or len(threads) == 1 for thread in threads]


def _collect_spans(host: Host, threads: list[_Thread]) -> None:
    role_of_label = ints(map(_role, host.labels))
    parts: list[list[Array]] = []
    for index, drives in enumerate(_drivers(threads, host.labels)):
        events = threads[index].events
        role, end = role_of_label[events.kind], events.start + events.duration
        kept = role == COMPILE
        if drives:
            role[events.stat("step_num") != MISSING] = STEP
            # What happens inside the runtime is the runtime's, whatever it is called.
            is_runtime = (role != ANNOTATION) & (role != STEP)
            reach = np.maximum.accumulate(np.where(is_runtime, end, MISSING))
            is_inside = np.append(MISSING, reach[:-1]) >= end
            kept = (events.duration > 0) & ~(is_inside & ((role == ANNOTATION) | (role == RUNTIME)))
        columns = (events.kind, np.full(len(events), index), role, events.start, end)
        parts.append([column[kept] for column in (*columns, events.stat("step_num"))])
    merged = [join([part[column] for part in parts]) for column in range(6)]
    order = np.lexsort((-merged[4], merged[3]))
    host.label, host.thread, host.role, host.start, host.end, host.step_number = (
        column[order].astype(np.int64) for column in merged
    )
