"""Keeps once what the hosts of a job have in common: their ops and their programs."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, TypeVar

from xtrace.hlo.identity import ProgramKey
from xtrace.store.reduce.model import CaptureSummary
from xtrace.store.reduce.op_table import OpsBeyond, OpTable

Value = TypeVar("Value")


class Common(NamedTuple):
    """It is that of the first usable capture, however many workers read them."""

    ops: OpTable
    assigned_devices: dict[ProgramKey, tuple[int, ...]]
    hlo: dict[ProgramKey, bytes]

    @classmethod
    def of(cls, summary: CaptureSummary) -> Common:
        return cls(summary.ops, summary.assigned_devices, summary.hlo)


class Remainder(NamedTuple):
    """A reduced capture without what is common. None stands for the common value."""

    summary: CaptureSummary  # with none of the rest
    ops: OpsBeyond | None
    assigned_devices: dict[ProgramKey, tuple[int, ...] | None]
    hlo: dict[ProgramKey, bytes | None]

    @classmethod
    def of(cls, summary: CaptureSummary, common: Common) -> Remainder:
        devices = {
            program: None if ids == common.assigned_devices.get(program) else ids
            for program, ids in summary.assigned_devices.items()
        }
        # Equal keys are equal programs, although their bytes differ in the order of maps.
        hlo = {key: None if key in common.hlo else own for key, own in summary.hlo.items()}
        own_ops = summary.ops
        ops = None if own_ops.equals(common.ops) else OpsBeyond.of(own_ops, common.ops)
        rest = replace(summary, base_ops=OpTable.of(()), own_ops=None, assigned_devices={}, hlo={})
        return cls(rest, ops, devices, hlo)

    def joined(self, common: Common) -> CaptureSummary:
        return replace(
            self.summary,
            base_ops=common.ops,
            own_ops=self.ops and self.ops._replace(new=self.ops.new.with_objects_of(common.ops)),
            assigned_devices=_filled(self.assigned_devices, common.assigned_devices),
            hlo=_filled(self.hlo, common.hlo),
        )


def _filled(
    own: dict[ProgramKey, Value | None], common: dict[ProgramKey, Value]
) -> dict[ProgramKey, Value]:
    return {key: common[key] if value is None else value for key, value in own.items()}
