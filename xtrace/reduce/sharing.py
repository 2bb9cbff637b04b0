"""Keeps once what the hosts of a job have in common: their ops, and their programs' devices."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from xtrace.backends.tpu_text import OpKey
from xtrace.programs.identity import ProgramKey
from xtrace.reduce.model import CaptureSummary
from xtrace.reduce.op_table import OpsBeyond, OpTable


class Common(NamedTuple):
    """It is that of whichever capture was read first. No result depends on which one that was."""

    ops: OpTable
    assigned_devices: dict[ProgramKey, tuple[int, ...]]
    op_lines: dict[OpKey, str] | None

    @classmethod
    def of(cls, summary: CaptureSummary) -> Common:
        return cls(summary.ops, summary.assigned_devices, summary.op_lines)


class Remainder(NamedTuple):
    """A reduced capture without what is common."""

    summary: CaptureSummary  # with no ops and no assigned devices
    ops: OpsBeyond | None  # None if they are just the common ones
    assigned_devices: dict[ProgramKey, tuple[int, ...] | None]  # likewise
    has_common_lines: bool

    @classmethod
    def of(cls, summary: CaptureSummary, common: Common) -> Remainder:
        devices = {
            program: None if ids == common.assigned_devices.get(program) else ids
            for program, ids in summary.assigned_devices.items()
        }
        ops = None if summary.ops.equals(common.ops) else OpsBeyond.of(summary.ops, common.ops)
        has_common_lines = summary.op_lines == common.op_lines
        lines = None if has_common_lines else summary.op_lines
        rest = replace(summary, base_ops=OpTable.of(()), assigned_devices={}, op_lines=lines)
        return cls(rest, ops, devices, has_common_lines)

    def joined(self, common: Common) -> CaptureSummary:
        devices = {
            program: common.assigned_devices[program] if ids is None else ids
            for program, ids in self.assigned_devices.items()
        }
        ops = self.ops and self.ops._replace(new=self.ops.new.with_objects_of(common.ops))
        lines = common.op_lines if self.has_common_lines else self.summary.op_lines
        return replace(
            self.summary, base_ops=common.ops, own_ops=ops, assigned_devices=devices, op_lines=lines
        )
