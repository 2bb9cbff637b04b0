"""What a time is divided by: one series' steps and the selected cores, or nothing.

This is decided here alone. Every table, report and figure asks `View.basis`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from xtrace.base.arrays import Flags
from xtrace.hlo.scopes.model import BACKWARD
from xtrace.store.merge.model import Core, Merged

_LEAST_BACKWARD_SHARE = 0.01


@dataclass(frozen=True)
class Basis:
    series: str | None = None  # None if no step is selected
    # The cores that means are taken over, each with the steps that its own mean is taken over.
    averaged: Mapping[Core, Flags] = field(default_factory=dict)
    has_period: bool = False  # False too if the only complete step is the last

    @property
    def is_per_step(self) -> bool:
        """Whether times are means per step, and not totals."""
        return bool(self.averaged)


def choose_basis(
    merged: Merged, selected: Mapping[Core, Flags], op_mask: Flags, wanted: str | None
) -> Basis:
    """`selected` gives the steps of each core. Unless a series is wanted, the main one is taken."""
    series = wanted or next(iter(ranked_series(merged, selected, op_mask)), None)
    averaged = {
        core: core.summary.steps.averaged(chosen & core.in_series(series))
        for core, chosen in selected.items()
    }
    timed = {
        c: steps for c, steps in averaged.items() if (steps & c.summary.steps.has_period).any()
    }
    complete = {core: steps for core, steps in averaged.items() if steps.any()}
    return Basis(series, timed or complete, has_period=bool(timed))


def ranked_series(merged: Merged, selected: Mapping[Core, Flags], op_mask: Flags) -> list[str]:
    """The main one first: that with a backward pass, else that with most device time.

    A series that runs none of the selected ops has nothing to show, so it comes after the others.
    """
    busy: Counter[str] = Counter()
    has_selected, has_complete, has_backward = set(), set(), set()
    is_backward = merged.ops.phase.equals(BACKWARD)
    for core, chosen in selected.items():
        steps = core.summary.steps
        for name, self_time in core.summary.averaged_self_time.items():
            own = chosen & core.in_series(name)
            if own.any():
                busy[name] += int(steps.busy[own].sum())
            if (own & steps.complete).any():
                has_complete.add(name)
            if self_time[op_mask[core.op_rows]].any():
                has_selected.add(name)
            backward = self_time[is_backward[core.op_rows]].sum()
            if backward > _LEAST_BACKWARD_SHARE * self_time.sum():
                has_backward.add(name)
    return sorted(
        busy,
        key=lambda s: (s in has_selected, s in has_complete, s in has_backward, busy[s]),
        reverse=True,
    )
