"""How the amount of arithmetic changed between two runs."""

from __future__ import annotations

from typing import Any, NamedTuple

from xtrace.reports.comparison_pair import Pair
from xtrace.reports.document import Fact
from xtrace.reports.utilization import amount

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
    def of(cls, pair: Pair) -> FlopsChange | None:
        """The figures of the two summaries or, without times, of calling each program once."""
        old, new = pair.series
        if old and new and old.flops_per_step and new.flops_per_step:
            is_partial = min(own.flops_coverage or 0 for own in (old, new)) < _NEARLY_ALL
            return cls(old.flops_per_step, new.flops_per_step, STEP, is_partial)
        was, now = (side.flops_per_call for side in pair.sides)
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


def not_compared(pair: Pair) -> Fact:
    """Silence would read as no change."""
    if any(side.about.has_times for side in pair.sides):
        known = [bool(series and series.flops_per_step) for series in pair.series]
        why = "" if pair.is_per_step else "there are no steps to count them in"
        detail = ""
    else:
        known = [bool(side.flops_per_call) for side in pair.sides]
        why = "a filter does not divide a whole program's" if pair.new.about.hides_ops else ""
        detail = ", as with a kernel, a branch or a loop of unknown cost"
    whose = "the new run's" if known[0] else "the old run's" if known[1] else "both runs'"
    return Fact("FLOPs", f"not compared: {why or f'{whose} are unknown{detail}'}")
