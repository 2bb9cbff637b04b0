"""How the step of one series changed between two runs, and the gate on that."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from xtrace.analyses import noise
from xtrace.analyses.diff import ROUNDING
from xtrace.analyses.steps import periods
from xtrace.arrays import PS_PER_US, Floats
from xtrace.merge.view import View
from xtrace.reports.heading import known
from xtrace.reports.steps import Step
from xtrace.wording import duration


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
    def headline(self) -> str:
        return f"{self.relative:+.1%}" if self.is_known else "unknown"

    @property
    def span(self) -> str:
        return f"{duration(self.old_us)} to {duration(self.new_us)}"

    @property
    def verdict(self) -> str:
        if math.isnan(self.noise_us):
            return "noise unknown"
        return f"{'within' if self.is_noise else 'beyond'} noise of {duration(self.noise_us)}"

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
        }


class StepChange(NamedTuple):
    series: str | None  # as the new run calls it
    median: Change
    mean: Change  # which shows what slows down only some of the steps

    @classmethod
    def of(cls, old: View, new: View) -> StepChange:
        change = cls.of_periods(periods(old) / PS_PER_US, periods(new) / PS_PER_US)
        # Where cores have different steps, the mean of the summary weighs each core alike.
        was, now = (step.mean_us if step else math.nan for step in (Step.of(old), Step.of(new)))
        return cls(new.basis.series, change.median, change.mean._replace(old_us=was, new_us=now))

    @classmethod
    def of_periods(cls, old_us: Floats, new_us: Floats) -> StepChange:
        samples = noise.Sample.of(old_us), noise.Sample.of(new_us)
        old_median, new_median = (
            float(np.median(own)) if len(own) else math.nan for own in (old_us, new_us)
        )
        old_mean, new_mean = (float(sample.mean[0]) for sample in samples)
        return cls(
            None,
            Change(old_median, new_median, noise.noise_of_medians(old_us, new_us)),
            Change(old_mean, new_mean, float(noise.noise_of_means(*samples)[0])),
        )

    def record(self) -> dict[str, Any]:
        return {"series": self.series, "median": self.median.record(), "mean": self.mean.record()}


class Gate(NamedTuple):
    threshold: float
    failed: bool
    message: str  # why, if it failed

    @classmethod
    def of(
        cls, changes: Iterable[StepChange], threshold: float, names_series: bool = False
    ) -> Gate:
        """It fails if a median or a mean grew by more than the threshold and than its noise."""
        for step in changes:
            for average, change in (("median", step.median), ("mean", step.mean)):
                if change.relative > threshold + ROUNDING and not change.is_noise:
                    what = f"{average} {step.series}" if names_series else average
                    growth = f"{change.relative:.1%}, more than {100 * threshold:g}%"
                    return cls(threshold, True, f"The {what} step grew by {growth}.")
        return cls(threshold, False, "")
