"""How the amount of arithmetic changed between two runs."""

from __future__ import annotations

from typing import Any, NamedTuple

from xtrace.analysis.program_changes import RunChanges
from xtrace.analysis.program_pairs import RunPrograms
from xtrace.analysis.split import step_split
from xtrace.hlo.cost import Costs
from xtrace.hlo.cost.model import total
from xtrace.reports.document import Fact
from xtrace.reports.utilization import Utilization, amount
from xtrace.store.merge.view import View

STEP, CALL = "step", "call"
_NEARLY_ALL = 0.95
_ROUNDING = 1e-6
_BASES = {STEP: "per core per step", CALL: "per device per call"}


class FlopsChange(NamedTuple):
    old: float
    new: float
    basis: str
    is_partial: bool = False  # much of the time is in ops whose FLOPs are unknown

    @classmethod
    def per_step(cls, old: View, new: View) -> FlopsChange | None:
        """The figures of the two summaries."""
        was, now = (Utilization.of(view, step_split(view)) for view in (old, new))
        if was is None or now is None:
            return None
        is_partial = min(was.coverage, now.coverage) < _NEARLY_ALL
        return cls(was.flops_per_step, now.flops_per_step, STEP, is_partial)

    @classmethod
    def per_call(cls, found: RunChanges) -> FlopsChange | None:
        """Of calling each program once. A whole program follows no filter on modules or phases."""
        was, now = _of_programs(found.old), _of_programs(found.new)
        return cls(was, now, CALL) if was and now else None

    @property
    def fact(self) -> Fact:
        old, new, relative = amount(self.old, "FLOP"), amount(self.new, "FLOP"), self.relative
        basis = _BASES[self.basis] + (", in the ops of known cost" if self.is_partial else "")
        if abs(relative) < _ROUNDING:
            return Fact("FLOPs", f"{new} {basis}, as before")
        if old == new:
            return Fact("FLOPs", f"{new} {basis}, about as before")
        return Fact("FLOPs", f"{old} to {new}, {relative:+.1%} {basis}")

    @property
    def relative(self) -> float:
        return self.new / self.old - 1

    def record(self) -> dict[str, Any]:
        return {**self._asdict(), "relative": self.relative}


def _of_programs(run: RunPrograms) -> float | None:
    costs = Costs()
    cost = total(costs.of_program(run.hlo[key]) if key in run.hlo else None for key in run.keys)
    return cost and cost.flops
