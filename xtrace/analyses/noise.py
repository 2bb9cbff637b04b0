"""How large a difference between two runs can be by chance, going by their steps.

Two tests can each show that a mean changed. Welch's takes the spread of both runs, and finds a
shift of all steps. It misses recurring stalls, because those widen the spread of their own run
as much as they move its mean. So the other test asks whether the faster run, with its spread
alone, could have produced the slower one. It spares that run its slowest step: one stall can
befall any run.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace.arrays import Array, Floats, ratio

# Student's t that chance passes once in 200 times, by degrees of freedom.
_T_VALUES = {
    1: 63.657,
    2: 9.925,
    3: 5.841,
    4: 4.604,
    5: 4.032,
    6: 3.707,
    8: 3.355,
    12: 3.055,
    20: 2.845,
    60: 2.660,
    10**9: 2.576,
}
_MAD_TO_DEVIATION = 1.4826
_MEDIAN_ERROR = 1.2533  # the standard error of a median, over that of a mean
# The median absolute deviation of 100 values is as certain as the variance of 37.
_MAD_EFFICIENCY = 0.37


class Sample(NamedTuple):
    """Of one or more quantities that each step has."""

    size: int
    mean: Floats
    variance: Floats  # NaN without two steps
    largest: Floats

    @classmethod
    def of(cls, values: Floats) -> Sample:
        return cls.by_group(np.zeros(len(values), np.int64), values, 1, len(values))

    @classmethod
    def by_group(cls, group: Array, values: Floats, groups: int, steps: int) -> Sample:
        """A group has one value or none in each step. None counts as 0."""
        mean = ratio(np.bincount(group, values, groups), steps)
        absent = steps - np.bincount(group, minlength=groups)
        squares = np.bincount(group, (values - mean[group]) ** 2, groups) + absent * mean**2
        largest = np.zeros(groups)
        np.maximum.at(largest, group, values)
        return cls(steps, mean, ratio(squares, steps - 1), largest)


def noise_of_means(old: Sample, new: Sample) -> Floats:
    """NaN without two steps on each side."""
    if min(old.size, new.size) < 2:
        return np.full(len(old.mean), np.nan)
    shift = _welch(old.variance / old.size, old.size - 1, new.variance / new.size, new.size - 1)
    stalls = np.where(new.mean >= old.mean, _stalls(old, new), _stalls(new, old))
    return np.minimum(shift, stalls)


def noise_of_medians(old: Floats, new: Floats) -> float:
    """Stalls do not move a median, so they must not widen its noise either."""
    if min(len(old), len(new)) < 2:
        return float("nan")

    def squared_error(values: Floats) -> Floats:
        deviation = _MAD_TO_DEVIATION * np.median(np.abs(values - np.median(values)))
        return np.array((_MEDIAN_ERROR * deviation) ** 2 / len(values))

    old_freedom, new_freedom = (max(_MAD_EFFICIENCY * len(values), 1) for values in (old, new))
    return float(_welch(squared_error(old), old_freedom, squared_error(new), new_freedom))


def _welch(old_error: Floats, old_freedom: float, new_error: Floats, new_freedom: float) -> Floats:
    """The errors are squared standard errors."""
    both = old_error + new_error
    freedom = ratio(both**2, old_error**2 / old_freedom + new_error**2 / new_freedom)
    return np.where(both == 0, 0, _t_value(freedom) * np.sqrt(both))


def _stalls(faster: Sample, slower: Sample) -> Floats:
    rest = slower.size - 1
    slowest_steps_part = (slower.largest - slower.mean) / rest
    error = np.sqrt(faster.variance * (1 / faster.size + 1 / rest))
    noise: Floats = _t_value(np.array(faster.size - 1)) * error + slowest_steps_part
    return noise


def _t_value(freedom: Array) -> Floats:
    inverse = [1 / known for known in reversed(_T_VALUES)]
    logarithm = np.log(list(reversed(_T_VALUES.values())))
    value: Floats = np.exp(np.interp(1 / freedom, inverse, logarithm))
    return value
