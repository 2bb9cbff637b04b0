"""The merged run. Each time in it is in its own capture's clock; add the capture's `offset`."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from xtrace.base.arrays import Codes, Flags, Ints, ints
from xtrace.base.errors import UnreadableError, XtraceError
from xtrace.base.notes import Note
from xtrace.hlo.cost import Peaks
from xtrace.hlo.identity import RunLabels
from xtrace.hlo.naming.named import AUTO
from xtrace.inputs.readers import Opened
from xtrace.inputs.readers.model import PROGRAM_FORMAT
from xtrace.store.backends.host import Host
from xtrace.store.backends.model import SPARSE_CORE, Timeline
from xtrace.store.reduce.model import CaptureSummary, CoreSummary, Series
from xtrace.store.reduce.op_table import OpTable
from xtrace.store.workers import Workers


@dataclass(eq=False)
class Core:
    id: int
    capture: int  # position among the captures
    host: str
    offset: int
    summary: CoreSummary
    op_rows: Codes  # from its own ops to those of the run
    computed: bool  # False if it only copied
    step_numbers: Ints = field(default_factory=ints)  # the same on all cores for the same step

    @property
    def device_id(self) -> int:
        """Megacore makes one XLA device of two cores."""
        return self.id // 2 if self.summary.device.megacore else self.id

    @property
    def is_sparse(self) -> bool:
        return self.summary.device.kind == SPARSE_CORE

    def in_series(self, name: str | None) -> Flags:
        """For each of its steps."""
        return self.summary.steps.series.where(lambda series: series.name == name)


@dataclass(eq=False)
class Merged:
    captures: list[CaptureSummary]
    offsets: list[int]
    ops: OpTable
    cores: list[Core]  # those that ran an op
    empty_cores: list[Core]
    sparse_cores: list[Core]  # each has the id of the core that it works for
    has_global_ids: bool
    labels: RunLabels
    run: str = ""
    inputs: list[str] = field(
        default_factory=list
    )  # local paths of all captures found, read or not
    declared_cores: int | None = None
    given_peaks: Peaks = field(default_factory=Peaks)
    tokens: dict[str, float] = field(default_factory=dict)  # in one step, by series
    capacity_bytes: int | None = None  # of one device, where the compiler stated it
    refusal: str = ""  # what the compiler lacked, if a lowered program did not fit
    problems: list[UnreadableError] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    workers: Workers = field(default_factory=Workers)
    threads: int = 1  # of a scan in this process
    opened: dict[int, Opened] = field(default_factory=dict)  # by position, those that stay open
    names: str = AUTO  # where modules come from
    scanned_by: str = AUTO  # the same, or WHOLE_PROGRAMS if each program counts as one op
    # What rescans found, if they are asked to keep it.
    keeps_events: bool = False
    timelines: dict[int, Timeline] = field(default_factory=dict)
    hosts: dict[int, Host] = field(default_factory=dict)

    @cached_property
    def has_times(self) -> bool:
        """False for compiled programs that were given without a capture."""
        return any(capture.format != PROGRAM_FORMAT for capture in self.captures)

    def require_times(self, what: str, instead: str = "") -> None:
        """`what` is that which only a capture has, such as "times to compare"."""
        if not self.has_times:
            remedy = ", or ".join(filter(None, ("Give a profiler's capture", instead)))
            raise XtraceError(
                f"{self.run or self.captures[0].blob.name}: these are programs without times, so "
                f"there are no {what}. {remedy}."
            )

    @cached_property
    def series(self) -> dict[str, Series]:
        """By name, each as most cores found it."""
        votes = Counter(s for core in self.cores for s in core.summary.steps.series.values)
        found: dict[str, Series] = {}
        for series, _ in votes.most_common():
            found.setdefault(series.name, series)
        return found
