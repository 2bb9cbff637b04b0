"""What every backend returns: for each core, its ops in time order."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import Codes, Floats, Ints, ints
from xtrace.base.intervals import Spans, Tally
from xtrace.base.notes import Note
from xtrace.base.packed import Packable
from xtrace.hlo.collectives import Collective
from xtrace.hlo.cost import Peaks
from xtrace.hlo.enclosing_loops import Within
from xtrace.hlo.identity import ProgramKey
from xtrace.hlo.naming.named import Parts
from xtrace.hlo.scopes.model import OTHER, UNSCOPED

SPARSE_CORE = "sparsecore"
# Categories that xtrace gives, and that checks look for.
AUTOTUNING = "autotuning"
COMMAND_BUFFER = "command buffer"


class Op(NamedTuple):
    program: ProgramKey
    op: str
    name: str = ""
    category: str = ""
    module: str = UNSCOPED
    phase: str = OTHER
    source: str = ""
    function: str = ""  # that holds the source line
    text: str = ""  # its line of HLO, where the capture states it and lacks the program
    stack: str = ""  # as the capture states it, for an op whose HLO has none
    inferred: bool = False  # the module is not from the op's own name
    shared: bool = False  # its members come from several modules
    parts: Parts = ()  # where its time is divided among several modules
    is_copy: bool = False
    is_control_flow: bool = False
    waits_for_host: bool = False  # an infeed, an outfeed or a transfer: its time is idle time
    runs_once: bool = False  # per launch, as far as the HLO says
    within: Within | None = None  # None without HLO
    start_op: str = ""  # for the done of an async pair
    collective: Collective | None = None
    flops: float | None = None  # this and the next two are per execution
    bytes: float | None = None
    hbm_bytes: float | None = None
    has_computed_cost: bool = False  # and not one that the capture states
    dtype: str = ""  # that a computed cost is in
    speedup: float = 1  # of its peak over that type's, or over bfloat16's for a TPU's own cost
    masked_flops: float = 0  # the part of `flops` that a ragged dot spends on zeros
    kernels: float = 1  # events per execution

    @property
    def key(self) -> tuple[ProgramKey, str, str]:
        """Program ids are per-process counters on CPU and GPU, so the name is part of it."""
        return self.program, self.op, self.name


class Kernel(NamedTuple):
    """What GPU events with equal stats have in common."""

    name: str
    program_id: int
    node: int  # in its CUDA graph, whose id is the upper half
    hlo_op: str
    program: str
    op_name: str
    tf_op: str
    annotation: str

    @property
    def instruction(self) -> str:
        """The one that launched it, if the event says."""
        innermost = self.hlo_op.rpartition("::")[2]
        return "" if innermost.startswith("command_buffer") else innermost


class Device(NamedTuple):
    kind: str  # "tpu", "gpu", "cpu", "unknown" or SPARSE_CORE
    label: str  # unique in its capture
    ordinal: int | None = None  # None where ops name no device
    global_id: int | None = None
    model: str = ""
    megacore: bool = False
    peaks: Peaks = Peaks()


@dataclass
class Launches(Packable):
    """Executions of programs on one core, in time order."""

    programs: list[ProgramKey] = field(default_factory=list)
    program: Codes = field(default_factory=lambda: np.empty(0, np.int32))
    start: Ints = field(default_factory=ints)
    end: Ints = field(default_factory=ints)
    link: Ints = field(default_factory=ints)  # the id that the host's launch event has too
    link_stat: str = "run_id"

    def __len__(self) -> int:
        return len(self.start)


class StepMarks(NamedTuple):
    spans: Spans
    number: Ints  # MISSING where the mark has none


StagePath = tuple[str, ...]  # the names of the stages around one, and last its own


class Unit(NamedTuple):
    """Its utilization in each execution of a kernel, from 0 to 1."""

    mean: Floats
    highest: Floats


class Stages(NamedTuple):
    """What one core recorded inside its kernels."""

    executions: Ints  # the rows of the kernels' events in the timeline
    paths: list[StagePath]
    # The next four have an entry for each time that a stage ran.
    execution: Ints  # a position in `executions`
    path: Codes
    time: Ints
    self_time: Ints
    units: dict[str, Unit]


@dataclass
class Timeline:
    """Events by start, longer first on ties.

    `start` and `span` place an event. `duration` and `self_time` are what it counts for: on TPU
    they come from the device's own clock and can differ from `span`.
    """

    device: Device
    ops: list[Op] = field(default_factory=list)
    op: Codes = field(default_factory=lambda: np.empty(0, np.int32))
    start: Ints = field(default_factory=ints)
    span: Ints = field(default_factory=ints)
    duration: Ints = field(default_factory=ints)
    self_time: Ints = field(default_factory=ints)
    launches: Launches = field(default_factory=Launches)
    step_marks: StepMarks | None = None
    lost: Spans = field(default_factory=Spans.none)  # where the profiler dropped events
    has_dropped: bool = False
    # Set for a core that runs one op at a time: its window, in the clock of `duration`.
    serial_window: int | None = None
    untimed: Tally | None = None  # of the events that the capture holds only as sums
    stages: Stages | None = None
    notes: list[Note] = field(default_factory=list)
