"""The reduced form of a capture. Times are picoseconds from the capture's own start."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from xtrace.arrays import Codes, Flags, Ints, ints
from xtrace.backends.host import LastEvent
from xtrace.backends.model import Device, Launches, Op
from xtrace.intervals import Spans
from xtrace.manifest import Manifest
from xtrace.notes import Note
from xtrace.programs.identity import ProgramKey
from xtrace.sources.blob import Blob

NO_STEP = -1
COUNT, SELF, TOTAL = range(3)  # the columns of op times


@dataclass
class Steps:
    """A core's steps in time order. Elsewhere a step is a row of these columns, or NO_STEP."""

    method: str = ""  # how they were found, in words
    is_marked: bool = False  # their numbers are the capture's own
    number: Ints = field(default_factory=ints)
    first_event: Ints = field(default_factory=ints)
    end_event: Ints = field(default_factory=ints)
    start: Ints = field(default_factory=ints)
    end: Ints = field(default_factory=ints)  # of its last op
    busy: Ints = field(default_factory=ints)
    compute: Ints = field(default_factory=ints)  # self time outside collectives
    communication: Ints = field(default_factory=ints)  # exposed
    lost: Ints = field(default_factory=ints)
    complete: Flags = field(default_factory=lambda: np.empty(0, bool))

    def __len__(self) -> int:
        return len(self.number)

    def of_events(self, events: Ints) -> Ints:
        return Spans(self.first_event, self.end_event - 1).holding(events)

    def of_times(self, times: Ints) -> Ints:
        """A step lasts until the next one starts."""
        return Spans(self.start, np.append(self.start[1:], self.end[-1:])).holding(times)


class Arrivals(NamedTuple):
    """Every execution of a collective op on one core, in time order."""

    op: Codes
    step: Codes
    time: Ints
    exposed: Ints
    in_flight: Ints  # for the start of an async pair, the time until its done begins


class Cause(NamedTuple):
    name: str
    kind: str


class Idle(NamedTuple):
    """Idle time by step and cause."""

    causes: list[Cause]
    step: Ints
    cause: Ints
    time: Ints
    stalls: int  # gaps that a blocking transfer touches
    stall_time: int


@dataclass
class CoreSummary:
    device: Device
    ops: list[Op]
    op_times: Ints  # one row per op: COUNT, SELF, TOTAL
    step_self_time: Ints  # per op, within complete steps
    launches: Launches
    launch_step: Ints
    steps: Steps
    arrivals: Arrivals
    idle: Idle
    busy: int
    exposed: int  # the part of that with nothing but collectives
    window: int  # without what was lost
    lost: int  # within the window
    marked_lost: int  # anywhere
    has_dropped: bool
    first: int
    last: int

    @property
    def has_ops(self) -> bool:
        return len(self.op_times) > 0

    @property
    def event_count(self) -> int:
        return int(self.op_times[:, COUNT].sum())

    @property
    def op_time(self) -> int:
        return int(self.op_times[:, SELF].sum())


class Compile(NamedTuple):
    start: int
    duration: int
    program: str  # the name of the first new program to run afterwards
    in_steps: bool
    in_first_step: bool
    is_repeat: bool  # a program of that name had run before


class Stall(NamedTuple):
    """The blocking transfers from the device under one annotation."""

    annotation: str
    transfers: int
    time: int


@dataclass
class HostSummary:
    compiles: list[Compile]
    stalls: list[Stall]
    last_events: list[LastEvent]
    launched_devices: int
    first: int | None


@dataclass
class CaptureSummary:
    blob: Blob
    digest: tuple[int, int, int]
    format: str
    hostname: str
    start_ns: int | None
    stop_ns: int | None
    cores: list[CoreSummary]
    host: HostSummary
    assigned_devices: dict[ProgramKey, tuple[int, ...]]
    job_devices: int  # the most that its programs were compiled for, or 0
    deliberate_limits: list[str]  # profile options that ask for less than everything
    framework: str  # where the capture states it
    warnings: list[str]
    damage: list[str]
    notes: list[Note]
    event_cap: int | None
    gpu_event_cap: int | None  # if the GPU profiler reached it
    manifest: Manifest | None = None
