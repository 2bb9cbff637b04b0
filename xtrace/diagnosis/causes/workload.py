"""How much each op of a program weighs: by its time, or in a dump by its FLOPs and bytes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from xtrace.base.arrays import Floats, Ints
from xtrace.base.wording import duration, percent
from xtrace.diagnosis.causes.op_profile import OpGroup, OpProfile
from xtrace.diagnosis.causes.reading import ProgramOps, listings, per_op, rows_of
from xtrace.hlo.cost import loops
from xtrace.hlo.instruction import CONTROL_FLOW_OPCODES, Instruction
from xtrace.hlo.naming import Named
from xtrace.hlo.program import Computation, Program
from xtrace.hlo.unfused import Unfused, unfused
from xtrace.store.merge.programs import programs_of

FLOPS_PER_BYTE = 160  # the least that a TPU computes while it moves a byte
_LEAST_SHARE, _LEAST_UNTIMED_SHARE = 0.05, 0.1
_LEAST_WORK = 1 << 20
_MOST_TURNS = 10**9


class Workload:
    """The selected ops of a program whose HLO is there."""

    def __init__(self, profile: OpProfile, listing: ProgramOps, program: Program) -> None:
        self.profile, self.listing, self.program = profile, listing, program

    @property
    def graph(self) -> Unfused:
        return unfused(self.program)

    @cached_property
    def weight(self) -> Floats:
        """For each of the run's ops."""
        return (
            self.profile.op_us
            if self.profile.has_times
            else work_of_ops(self.profile, self.listing)
        )

    def rows(self, nodes: Iterable[Instruction]) -> Ints:
        """Of the listed ops that hold these nodes."""
        ops = dict.fromkeys(map(self.graph.op, nodes))
        return rows_of(self._rows[op] for op in ops if op in self._rows)

    def group(self, nodes: Iterable[Instruction]) -> OpGroup:
        return self.profile.group(self.rows(nodes), self.weight)

    def is_much(self, weight: float) -> bool:
        if self.profile.has_times:
            step = self.profile.step
            return step is not None and weight >= _LEAST_SHARE * step.length_us
        return bool(weight >= max(_LEAST_UNTIMED_SHARE * self.weight.sum(), _LEAST_WORK))

    def saving_us(self, weight: float) -> float:
        return weight if self.profile.has_times else math.nan

    def amount(self, weight: float) -> str:
        """What follows "they take"."""
        if self.profile.has_times:
            return duration(weight)
        return f"{percent(weight / self.weight.sum())} of the program's work"

    def named(self, node: Instruction) -> Named:
        return programs_of(self.profile.view.merged).names(self.listing.key).of(node)

    def turns(self, loop: Instruction) -> float | None:
        """In one run of the loop: as the program states it, or else as counted."""
        if (stated := loops.trip_count(loop)) is not None or not self.profile.has_times:
            return stated
        runs = self.profile.view.op_executions / self.profile.ops.kernels
        inside, beside = (
            float(runs[self.rows(computation.instructions if computation else ())].max(initial=0))
            for computation in (next(iter(loop.called), None), loop.computation)
        )
        return inside / beside if inside and beside else None

    @cached_property
    def _rows(self) -> dict[Instruction, int]:
        return {op: row for row, op in self.listing.ops.items()}


def workloads(profile: OpProfile) -> Iterator[Workload]:
    for listing in listings(profile.view):
        if listing.program:
            yield Workload(profile, listing, listing.program)


def work_of_ops(profile: OpProfile, listing: ProgramOps) -> Floats:
    """What stands in for each op's time: the bytes that could be moved meanwhile."""
    each = np.fmax(profile.ops.bytes, profile.ops.flops / FLOPS_PER_BYTE)
    total: Floats = np.nan_to_num(each) * per_op(profile, _executions(listing))
    return total


def _executions(listing: ProgramOps) -> dict[int, int]:
    """How often each op runs in one launch. A loop of unknown length counts once."""
    turns: dict[Computation | None, int] = {}
    for computation in listing.program.running() if listing.program else ():
        for op in computation.instructions:
            if op.opcode in CONTROL_FLOW_OPCODES:
                own = loops.trip_count(op) if op.opcode == "while" else 1
                total = min(turns.get(computation, 1) * (own or 1), _MOST_TURNS)
                turns.update(dict.fromkeys(op.called, total))
    return {row: turns.get(op.computation, 1) for row, op in listing.ops.items()}
