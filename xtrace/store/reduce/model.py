"""The reduced form of a capture. Times are picoseconds from the capture's own start."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import MISSING, Codes, Flags, Floats, Ints, ints
from xtrace.base.interned import Interned
from xtrace.base.intervals import Spans, Tally
from xtrace.base.notes import Note
from xtrace.base.packed import Packable
from xtrace.hlo.buffers.replay import Peak
from xtrace.hlo.identity import ProgramKey
from xtrace.inputs.manifest import Manifest
from xtrace.inputs.readers.observed import CompileReason
from xtrace.inputs.sources.blob import Blob
from xtrace.store.backends.allocators import Pool
from xtrace.store.backends.compile_phases import Phases
from xtrace.store.backends.host import LastEvent
from xtrace.store.backends.model import Device, Launches
from xtrace.store.reduce.loops import LoopTimes
from xtrace.store.reduce.op_table import OpsBeyond, OpTable
from xtrace.store.reduce.stages import KernelSums

NO_STEP = -1


class FoundBy(Enum):
    MARKERS = "markers"
    DEVICE_LINE = "device"
    ANNOTATION = "annotation"
    REPETITION = "repetition"
    ONLY_LAUNCH = "launch"


class Series(NamedTuple):
    """One kind of step."""

    name: str
    found_by: FoundBy
    repeats: int = 1  # how often a step runs its main program, where gradients accumulate


@dataclass
class Steps(Packable):
    """A core's steps in time order. Elsewhere a step is a row of these columns, or NO_STEP."""

    series: Interned[Series] = field(default_factory=lambda: Interned.of(()))
    marker: Ints = field(default_factory=ints)  # the capture's own number for it, or MISSING
    first_event: Ints = field(default_factory=ints)
    end_event: Ints = field(default_factory=ints)
    start: Ints = field(default_factory=ints)
    end: Ints = field(default_factory=ints)  # of its last op
    period: Ints = field(default_factory=ints)  # until the next work starts; MISSING for the last
    busy: Ints = field(default_factory=ints)
    compute_ops: Ints = field(default_factory=ints)  # the summed self time of those
    communication: Ints = field(default_factory=ints)  # the part of `busy` in collectives alone
    lost: Ints = field(default_factory=ints)
    complete: Flags = field(default_factory=lambda: np.empty(0, bool))

    def __len__(self) -> int:
        return len(self.series)

    @property
    def has_period(self) -> Flags:
        has: Flags = self.period != MISSING
        return has

    @property
    def periods(self) -> Floats:
        """NaN where there is none, as in `idle`."""
        period = self.period
        return np.where(period != MISSING, period, np.nan)

    @property
    def idle(self) -> Floats:
        return np.maximum(self.periods - self.busy - self.lost, 0)

    @property
    def stop(self) -> Ints:
        """Where its period ends, or else its last op."""
        return np.where(self.has_period, self.start + self.period, self.end)

    def averaged(self, chosen: Flags) -> Flags:
        """Those of the chosen steps that means are taken over.

        The last step has no period, so it counts only if no other does. Otherwise the parts of a
        step would not add up to it.
        """
        complete = chosen & self.complete
        timed = complete & self.has_period
        return timed if timed.any() else complete

    def events(self, chosen: Flags) -> Spans:
        """The rows of their events, as few ranges."""
        return Spans(self.first_event[chosen], self.end_event[chosen]).union()

    def of_events(self, events: Ints) -> Ints:
        return Spans(self.first_event, self.end_event - 1).holding(events)


@dataclass
class Arrivals(Packable):
    """Every execution of a collective op on one core, in time order."""

    op: Codes
    step: Codes
    start: Ints
    time: Ints
    alone: Ints  # the part of it with no compute beside it
    exposed: Ints  # the part of that which no earlier collective covers
    in_flight: Ints  # for the start of an async pair, the time until its done begins


class Cause(NamedTuple):
    name: str
    kind: str  # as in the table `idle`


class Doing(NamedTuple):
    """A cause, with what else is known of the host at that time. The unknown is empty."""

    cause: Cause
    annotation: str = ""  # the innermost
    function: str = ""  # the user's innermost, as `load (data.py:10)`
    source: str = ""  # its `file:line`
    library: str = ""  # what that function called in a library


@dataclass
class Activity(Packable):
    """The time of the threads that drive the job, cut into pieces that each have one doing."""

    doings: list[Doing]
    cuts: Ints  # piece i lies before cut i, so the first and the last piece have no end
    doing: Ints

    def at(self, times: Ints) -> Ints:
        return self.doing[np.searchsorted(self.cuts, times, "right")]

    def spans(self, is_wanted: Flags) -> Spans:
        """The pieces that have one of these doings."""
        cuts, chosen = self.cuts, is_wanted[self.doing[1:-1]]
        return Spans(cuts[:-1][chosen], cuts[1:][chosen]).union()

    def shifted(self, by: int) -> Activity:
        return Activity(self.doings, self.cuts + by, self.doing)

    def merged(self) -> Activity:
        """Without the cuts between equal doings, but for the first and the last."""
        is_kept = self.doing[1:] != self.doing[:-1]
        is_kept[:1] = is_kept[-1:] = True
        return Activity(self.doings, self.cuts[is_kept], self.doing[np.append(True, is_kept)])


class StalledExecution(NamedTuple):
    """One that took many times as long as its op's others."""

    op: int
    step: int
    excess: int


@dataclass
class Idle(Packable):
    """Idle time by step and cause."""

    causes: list[Cause]
    last_step: Ints  # the latest step that had begun
    in_step: Flags  # whether its period had not ended yet
    cause: Ints
    time: Ints
    stalls: int  # gaps that a blocking transfer touches
    stall_time: int

    @property
    def step(self) -> Ints:
        return np.where(self.in_step, self.last_step, NO_STEP)


@dataclass
class CoreSummary(Packable):
    """Its own ops are those that ran on it. Op times and arrivals count in those."""

    device: Device
    op_times: Tally
    averaged_self_time: dict[str, Ints]  # by series: of each op, in the steps that are averaged
    averaged_executions: dict[str, Codes]  # likewise
    launches: Launches
    launch_step: Codes
    issued: Ints  # when the host had handed each launch over, by the host's clock; or MISSING
    skew: int | None  # is added to its times to get the host's; None if they cannot be aligned
    uploads: Spans  # its own copies from the host, outside programs
    stalled: list[StalledExecution]
    cut_launches: tuple[int, ...]  # the rows of those that an end of the capture cuts off
    steps: Steps
    arrivals: Arrivals
    idle: Idle
    launching_annotations: frozenset[str]  # those around the device's own work
    busy: int
    exposed: int  # the part of that with nothing but collectives
    window: int  # without what was lost
    lost: int  # where the profiler marks events as dropped
    has_dropped: bool
    first: int
    last: int
    loops: dict[str | None, list[LoopTimes]]  # in each series' averaged steps, and outside those
    kernels: dict[int, KernelSums] = field(default_factory=dict)  # by op, where recorded
    op_rows: Codes = field(default_factory=lambda: np.empty(0, np.int32))  # in the capture's ops

    @cached_property
    def has_ops(self) -> bool:
        return len(self.op_times.total) > 0

    @property
    def event_count(self) -> int:
        return int(self.op_times.executions.sum())

    @property
    def op_time(self) -> int:
        return int(self.op_times.self_time.sum())


class Compile(NamedTuple):
    """From the tracing of a function to its executable."""

    start: int
    duration: int
    program: str  # its name
    trace: int
    lower: int
    backend: Phases | None  # None where a cache had the executable
    reason: CompileReason | None  # where `record()` saw it
    in_steps: bool
    in_first_step: bool
    is_repeat: bool  # a program of that name had run before


class Stall(NamedTuple):
    """The blocking transfers from the device under one annotation."""

    annotation: str
    transfers: int
    time: int


@dataclass
class HostSummary(Packable):
    compiles: list[Compile]
    stalls: list[Stall]
    last_events: list[LastEvent]
    launched_devices: int
    first: int | None
    activity: Activity
    traced_calls: dict[str, int]  # that the Python tracer recorded, by the user's function
    uploads: Spans  # on threads that do not drive the job
    waits: Spans  # each ends with the launch that the host waited for
    extent: tuple[int, int] | None  # of the job's own events
    is_observed: bool  # by `record()`, so that a garbage collection would show


@dataclass
class CaptureSummary:
    blob: Blob
    digest: tuple[int, int, int]
    format: str
    hostname: str
    start_ns: int | None
    stop_ns: int | None
    base_ops: OpTable  # which it may share with other captures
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
    programs: list[ProgramKey]  # with its own ids, which those in shared ops may not be
    manifest: Manifest | None = None
    peaks: dict[ProgramKey, Peak] = field(default_factory=dict)  # of the programs with HLO
    hlo: dict[ProgramKey, bytes] = field(default_factory=dict)  # of the same programs
    pools: dict[int, Pool] = field(default_factory=dict)  # by the device's number on its host
    versions: dict[str, str] = field(default_factory=dict)  # of software, as the planes state them
    is_continuous: bool = False  # an XSpace that came as Riegeli records
    own_ops: OpsBeyond | None = None  # where they are not just `base_ops`

    @property
    def ops(self) -> OpTable:
        """On a pod this may be built anew each time, so keep it while you use it."""
        return self.own_ops.table(self.base_ops) if self.own_ops else self.base_ops

    def has_ops_of(self, other: CaptureSummary) -> bool:
        """A quick test, which says False if in doubt."""
        return self.base_ops is other.base_ops and self.own_ops is other.own_ops
