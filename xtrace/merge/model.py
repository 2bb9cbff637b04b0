"""The merged run. Each time in it is in its own capture's clock; add the capture's `offset`."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from xtrace.arrays import Flags, Ints, flags, ints
from xtrace.backends.host import Host
from xtrace.backends.model import Op, Timeline
from xtrace.errors import UnreadableError
from xtrace.notes import Note
from xtrace.reduce.model import CaptureSummary, CoreSummary
from xtrace.scopes import PHASES


@dataclass(eq=False)
class Core:
    id: int
    capture: int  # position among the captures
    host: str
    offset: int
    summary: CoreSummary
    op_rows: Ints  # from its own ops to those of the run
    step_numbers: Ints  # aligned with the other cores

    @cached_property
    def computed(self) -> bool:
        return not all(op.is_copy for op in self.summary.ops)

    @property
    def device_id(self) -> int:
        """Megacore makes one XLA device of two cores."""
        return self.id // 2 if self.summary.device.megacore else self.id


@dataclass(eq=False)
class Merged:
    captures: list[CaptureSummary]
    offsets: list[int]
    ops: list[Op]
    cores: list[Core]  # those that ran an op
    empty_cores: list[Core]
    sparse_cores: list[CoreSummary]
    has_global_ids: bool
    run: str = ""
    declared_cores: int | None = None
    problems: list[UnreadableError] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    threads: int = 1
    # What rescans found, if they are asked to keep it.
    keeps_events: bool = False
    timelines: dict[int, Timeline] = field(default_factory=dict)
    hosts: dict[int, Host] = field(default_factory=dict)

    @cached_property
    def modules(self) -> list[str]:
        """The modules that have ops of their own."""
        return list(dict.fromkeys(op.module for op in self.ops))

    @cached_property
    def op_module(self) -> Ints:
        rows = {module: row for row, module in enumerate(self.modules)}
        return ints(rows[op.module] for op in self.ops)

    @cached_property
    def op_phase(self) -> Ints:
        return ints(PHASES.index(op.phase) for op in self.ops)

    @cached_property
    def is_collective(self) -> Flags:
        return flags(op.collective for op in self.ops)
