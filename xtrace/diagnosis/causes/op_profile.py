"""What a pattern is given: the run's ops with their times, and which of them are spoken for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xtrace.analysis.efficiency import op_floor
from xtrace.analysis.op_parts import op_parts_us
from xtrace.analysis.split import Split, step_split
from xtrace.analysis.waiting.replay import Edit, replay
from xtrace.analysis.waiting.windows import Part, basis_rows, sample
from xtrace.base.arrays import PS_PER_US, Array, Flags, Floats, Ints, group_rows, ratio
from xtrace.base.interned import Interned
from xtrace.base.layers import any_layer
from xtrace.diagnosis.checks.framework import PYTORCH, framework
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.program import Program
from xtrace.hlo.scopes.model import UNSCOPED
from xtrace.store.merge.programs import programs_of
from xtrace.store.merge.view import View

LEAST_SHARE = 0.02  # of the step; a smaller saving is left out
_NEARLY_ALL = 0.97  # of a group's weight; the rest has no say in its module


class OpGroup(NamedTuple):
    """Ops that one piece of advice is about."""

    module: str  # empty if they have none in common
    source: str  # of most of their weight
    ops: tuple[int, ...]  # the heaviest first
    weight: float

    @property
    def rows(self) -> Ints:
        return np.array(self.ops, np.int64)


class OpProfile:
    def __init__(self, view: View) -> None:
        self.view, self.ops = view, view.merged.ops
        self.has_times = view.merged.has_times
        self.unclaimed: Flags = view.op_mask.copy()

    @cached_property
    def is_pytorch(self) -> bool:
        return framework(self.view) == PYTORCH

    @cached_property
    def device(self) -> str:
        """`tpu`, `gpu` or `cpu`; empty if no core tells."""
        return next((core.summary.device.kind for core in self.view.cores), "")

    @cached_property
    def step(self) -> Split | None:
        """The mean step, or without steps the mean core's time."""
        return step_split(self.view)

    @property
    def least_us(self) -> float:
        """The smallest saving that is worth telling."""
        return LEAST_SHARE * self.step.length_us if self.step else np.inf

    @cached_property
    def op_us(self) -> Floats:
        """Each op's part of the step; for a collective, its exposed time.

        One stalled execution says nothing about an op, so it counts like the op's others.
        """
        view, stalls = self.view, np.zeros(len(self.ops))
        for core, steps in view.basis.averaged.items():
            for op, step, excess in core.summary.stalled:
                if step >= 0 and steps[step]:
                    stalls[core.op_rows[op]] += excess / steps.sum() / len(view.basis.averaged)
        stalled_share = np.nan_to_num(ratio(stalls * self.ops.is_compute, view.op_time))
        parts: Floats = op_parts_us(view) * (1 - np.minimum(stalled_share, 1))
        return parts

    @cached_property
    def sample(self) -> list[Part]:
        """The steps that savings are replayed on. Empty where none has a period."""
        view = self.view
        return sample(view.merged, basis_rows(view)) if view.basis.has_period else []

    def saved_us(self, *edits: Edit) -> float:
        """What the mean step gains by these changes."""
        return replay(self.view.merged, self.sample, edits).mean_saving / PS_PER_US

    def weights(self, sizes: Array) -> Array:
        """What to rank ops by: `op_us`, or these sizes if nothing ran."""
        return self.op_us if self.has_times else sizes

    @property
    def floor_us(self) -> Floats:
        """A part of `op_us`; NaN where it is not known."""
        return op_floor(self.view) / PS_PER_US

    def program(self, row: int) -> Program | None:
        return programs_of(self.view.merged).get(self.ops.program[row])

    def instruction(self, row: int) -> Instruction | None:
        return programs_of(self.view.merged).instruction(self.ops.program[row], self.ops.op[row])

    def groups(self, chosen: Flags, weight: Array) -> Iterator[OpGroup]:
        """The chosen ops by module, with repeated layers as one, the heaviest group first."""
        rows = np.flatnonzero(chosen)
        layers = self.ops.module.take(rows).map(any_layer)
        found = [self.group(rows[own], weight) for own in group_rows(layers.codes)]
        return iter(sorted(found, key=lambda group: -group.weight))

    def group(self, rows: Ints, weight: Array) -> OpGroup:
        """`weight` has a value for each of the run's ops."""
        rows = rows[np.argsort(-weight[rows], kind="stable")]
        before = np.cumsum(weight[rows]) - weight[rows]
        is_slight = before > _NEARLY_ALL * weight[rows].sum()
        module = common_module(self.ops.module.take(rows[~is_slight]).values)
        source = _heaviest(self.ops.source.take(rows), weight[rows])
        return OpGroup(module, source, tuple(rows.tolist()), float(weight[rows].sum()))


def common_module(paths: Sequence[str]) -> str:
    """The deepest one that holds them all, with `*` where only a layer's number differs."""
    shared = []
    for names in zip(*(path.split("/") for path in paths if path != UNSCOPED), strict=False):
        layers = set(map(any_layer, names))
        if len(layers) > 1:
            break
        shared.append(names[0] if len(set(names)) == 1 else layers.pop())
    return "/".join(shared)


def _heaviest(texts: Interned[str], weight: Array) -> str:
    if not any(texts.values):
        return ""
    sums = np.bincount(texts.codes, weight, len(texts.values))
    return max(zip(map(bool, texts.values), sums.tolist(), texts.values, strict=True))[2]
