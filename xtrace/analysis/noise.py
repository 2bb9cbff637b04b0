"""How large a difference between two runs can be by chance, going by their steps.

Steps vary by a factor, not by an amount, so the tests for a shift of all steps work on
logarithms. They miss recurring stalls, because those widen the spread of their own run as much as
they move its mean. So another test asks whether the faster run, with its spread alone, could have
produced the slower one. It spares that run its slowest steps: a few stalls can befall any run.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import Array, Floats, ratio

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
# Of two runs that stall at random, one has 3 stalls and the other none up to 4% of the time. With
# 5 that is under 1%. Stalls that come evenly are no chance, so 3 of those are enough.
_CHANCE_STALLS = 4
_CHANCE_EVEN_STALLS = 2
_MOST_LOG = 50.0  # which keeps a ratio of noise finite


class Sample(NamedTuple):
    """A sample of one or more quantities that each step has."""

    size: int
    mean: Floats
    variance: Floats  # NaN without two steps
    log_mean: Floats  # this and the next are NaN unless it is positive in every step
    log_variance: Floats
    largest: Floats

    @classmethod
    def of(cls, values: Floats) -> Sample:
        return cls.by_group(np.zeros(len(values), np.int64), values, 1, len(values))

    @classmethod
    def by_group(cls, group: Array, values: Floats, groups: int, steps: int) -> Sample:
        """A group has one value or none in each step. None counts as 0."""
        absent = steps - np.bincount(group, minlength=groups)

        def moments(own: Floats) -> tuple[Floats, Floats]:
            mean = ratio(np.bincount(group, own, groups), steps)
            squares = np.bincount(group, (own - mean[group]) ** 2, groups) + absent * mean**2
            return mean, ratio(squares, steps - 1)

        logs = np.log(np.where(values > 0, values, np.nan))
        log_mean, log_variance = (np.where(absent == 0, part, np.nan) for part in moments(logs))
        largest = np.zeros(groups)
        np.maximum.at(largest, group, values)
        return cls(steps, *moments(values), log_mean, log_variance, largest)


def noise_of_modules(old: Sample, new: Sample) -> Floats:
    """NaN without two steps on each side. Only one stall is spared, so that the others show."""
    if min(old.size, new.size) < 2:
        return np.full(len(old.mean), np.nan)

    def stalls(faster: Sample, slower: Sample) -> Floats:
        rest = slower.size - 1
        return _stalls(faster, slower, rest, (slower.size * slower.mean - slower.largest) / rest)

    of_stalls = np.where(new.mean >= old.mean, stalls(old, new), stalls(new, old))
    return np.minimum(_shift(old, new), of_stalls)


def noise_of_means(old: Floats, new: Floats) -> float:
    """How far the mean periods of two runs can differ by chance. Both are in step order."""
    if min(len(old), len(new)) < 2:
        return math.nan
    faster, slower = sorted((old, new), key=np.mean)
    spared = _CHANCE_EVEN_STALLS if _stalls_evenly(slower) else _CHANCE_STALLS
    rest = np.sort(slower)[: max(len(slower) - spared, 1)]
    of_stalls = _stalls(Sample.of(faster), Sample.of(slower), len(rest), rest.mean())
    return float(np.minimum(_shift(Sample.of(old), Sample.of(new)), of_stalls)[0])


def noise_of_medians(old: Floats, new: Floats) -> float:
    """Stalls do not move a median, so they must not widen its noise either."""
    if min(len(old), len(new)) < 2:
        return math.nan

    def squared_error(values: Floats) -> Floats:
        logs = np.log(np.maximum(values, np.finfo(float).tiny))
        deviation = _MAD_TO_DEVIATION * np.median(np.abs(logs - np.median(logs)))
        return np.array((_MEDIAN_ERROR * deviation) ** 2 / len(values))

    old_freedom, new_freedom = (max(_MAD_EFFICIENCY * len(values), 1) for values in (old, new))
    robust = _welch(squared_error(old), old_freedom, squared_error(new), new_freedom)
    # A few steps say more of their variance than of their median deviation.
    plain = _MEDIAN_ERROR * _log_noise(Sample.of(old), Sample.of(new))
    return float(_as_time(np.fmin(robust, plain), np.median(old), np.median(new))[0])


def _shift(old: Sample, new: Sample) -> Floats:
    """A mean is beyond this if the geometric mean is beyond its noise, in the same direction."""
    change = np.log(ratio(np.where(new.mean > 0, new.mean, np.nan), old.mean))
    of_outliers = np.sign(change) * (change - (new.log_mean - old.log_mean))
    by_ratio = _as_time(np.maximum(_log_noise(old, new) + of_outliers, 0), old.mean, new.mean)
    errors = old.variance / old.size, old.size - 1, new.variance / new.size, new.size - 1
    return np.where(np.isnan(by_ratio), _welch(*errors), by_ratio)


def _log_noise(old: Sample, new: Sample) -> Floats:
    """Student's t, with the degrees of freedom of two runs as short as the shorter."""
    error = np.sqrt(old.log_variance / old.size + new.log_variance / new.size)
    noise: Floats = _t_value(np.array(2 * (min(old.size, new.size) - 1))) * error
    return noise


def _as_time(log_noise: Floats, old: Floats | float, new: Floats | float) -> Floats:
    """How far the old time can move by chance, towards the new one."""
    direction = np.where(np.greater_equal(new, old), 1, -1)
    time: Floats = np.abs(old * np.expm1(direction * np.minimum(log_noise, _MOST_LOG)))
    return time


def _welch(old_error: Floats, old_freedom: float, new_error: Floats, new_freedom: float) -> Floats:
    """The errors are squared standard errors."""
    both = old_error + new_error
    freedom = ratio(both**2, old_error**2 / old_freedom + new_error**2 / new_freedom)
    return np.where(both == 0, 0, _t_value(freedom) * np.sqrt(both))


def _stalls(faster: Sample, slower: Sample, rest: int, rest_mean: Floats | float) -> Floats:
    """`rest` is how many of the slower run's steps are not spared."""
    error = np.sqrt(faster.variance * (1 / faster.size + 1 / rest))
    noise: Floats = _t_value(np.array(faster.size - 1)) * error + slower.mean - rest_mean
    return noise


def _stalls_evenly(periods: Floats) -> bool:
    """Whether its 3 or 4 slowest steps are equally far apart, give or take a step."""
    slowest = np.argsort(-periods, kind="stable")
    counts = range(_CHANCE_EVEN_STALLS + 1, min(_CHANCE_STALLS, len(periods)) + 1)
    gaps = (np.diff(np.sort(slowest[:count])) for count in counts)
    return any(own.min() > 1 and np.ptp(own) <= 1 for own in gaps)


def _t_value(freedom: Array) -> Floats:
    inverse = [1 / known for known in reversed(_T_VALUES)]
    logarithm = np.log(list(reversed(_T_VALUES.values())))
    value: Floats = np.exp(np.interp(1 / freedom, inverse, logarithm))
    return value
