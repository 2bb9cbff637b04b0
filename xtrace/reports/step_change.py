"""How the step of one series changed between two runs, and the gate on that."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from xtrace.analysis import noise
from xtrace.analysis.diff import ROUNDING
from xtrace.base.arrays import Floats
from xtrace.base.wording import duration, percent
from xtrace.inputs.figures import Series
from xtrace.reports.heading import known

_AS_FACTOR = 20  # from which a percentage is hard to read
_WIDE_NOISE = 1.25  # a factor; a change within such noise may be chance or a large regression


class Change(NamedTuple):
    """NaN where a run has no period."""

    old_us: float
    new_us: float
    noise_us: float  # NaN without two periods on each side

    @property
    def relative(self) -> float:
        return self.new_us / self.old_us - 1 if self.old_us > 0 else math.nan

    @property
    def is_known(self) -> bool:
        return not math.isnan(self.relative)

    @property
    def is_noise(self) -> bool:
        return abs(self.new_us - self.old_us) <= self.noise_us + ROUNDING * self.old_us

    @property
    def delta_us(self) -> float:
        return self.new_us - self.old_us

    @property
    def has_moved(self) -> bool:
        """Beyond a noise that is known."""
        return self.is_known and not math.isnan(self.noise_us) and not self.is_noise

    @property
    def headline(self) -> str:
        if not self.is_known:
            return "unknown"
        shorter, longer = sorted((self.old_us, self.new_us))
        if longer >= _AS_FACTOR * shorter > 0:
            return f"{longer / shorter:,.0f}x {'slower' if self.delta_us > 0 else 'faster'}"
        return f"{self.relative:+.1%}"

    @property
    def span(self) -> str:
        return f"{duration(self.old_us)} to {duration(self.new_us)}"

    @property
    def needs_more_steps(self) -> bool:
        """Whether there are too few to tell a large change from chance."""
        if math.isnan(self.noise_us):
            return self.is_known
        widest = _WIDE_NOISE - 1 if self.new_us >= self.old_us else 1 - 1 / _WIDE_NOISE
        return self.is_noise and self.noise_us > widest * self.old_us

    @property
    def verdict(self) -> str:
        if self.needs_more_steps:
            return "too few steps to tell it from noise"
        noise = percent(self.noise_us / self.old_us, 1)
        return f"{'within' if self.is_noise else 'beyond'} noise of {noise}"

    @property
    def text(self) -> str:
        if not self.is_known:
            return "no step time on both sides to compare"
        return f"{self.span}, {self.headline} ({self.verdict})"

    def record(self) -> dict[str, Any]:
        numbers = {**self._asdict(), "relative": self.relative}
        return {
            **{name: known(value) for name, value in numbers.items()},
            "is_noise": self.is_noise,
            "needs_more_steps": self.needs_more_steps,
        }


class StepChange(NamedTuple):
    series: str | None  # as the new run calls it
    median: Change
    mean: Change  # which shows what slows down only some of the steps

    @classmethod
    def of(cls, old: Series | None, new: Series | None) -> StepChange:
        change = cls.of_periods(*(np.array(s.periods_us if s else [], float) for s in (old, new)))
        # Where cores have different steps, the mean of the summary weighs each core alike.
        was, now = ((own and own.step.mean_us) or math.nan for own in (old, new))
        mean = change.mean._replace(old_us=was, new_us=now)
        return cls(new.step.series if new else None, change.median, mean)

    @property
    def has_moved(self) -> bool:
        return self.median.has_moved or self.mean.has_moved

    @classmethod
    def of_periods(cls, old_us: Floats, new_us: Floats) -> StepChange:
        old_median, new_median = (
            float(np.median(own)) if len(own) else math.nan for own in (old_us, new_us)
        )
        old_mean, new_mean = (
            float(own.mean()) if len(own) else math.nan for own in (old_us, new_us)
        )
        return cls(
            None,
            Change(old_median, new_median, noise.noise_of_medians(old_us, new_us)),
            Change(old_mean, new_mean, noise.noise_of_means(old_us, new_us)),
        )

    def record(self) -> dict[str, Any]:
        return {"series": self.series, "median": self.median.record(), "mean": self.mean.record()}


class Gate(NamedTuple):
    threshold: float | None  # for the step
    failed: bool
    message: str  # why it failed, or what growth it passed as chance
    memory_threshold: float | None = None

    @classmethod
    def of(
        cls, changes: Iterable[StepChange], threshold: float, names_series: bool = False
    ) -> Gate:
        """It fails if a median or a mean grew by more than the threshold and than its noise."""
        doubt = ""
        for step in changes:
            for average, change in (("median", step.median), ("mean", step.mean)):
                if change.relative > threshold + ROUNDING:
                    what = f"{average} {step.series}" if names_series else average
                    growth = f"{change.relative:,.1%}, more than {100 * threshold:g}%"
                    grew = f"The {what} step grew by {growth}"
                    if math.isnan(change.noise_us):
                        return cls(threshold, True, f"{grew}, going by a run with just one period.")
                    if not change.is_noise:
                        return cls(threshold, True, f"{grew}.")
                    doubt = doubt or f"{grew}, but that may be chance. More steps would tell."
        return cls(threshold, False, doubt)
