"""What a serving job asks of its series: the gap between steps, shape buckets, and tokens."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import PS_PER_US, Ints, group_rows, join
from xtrace.base.errors import XtraceError
from xtrace.base.wording import some
from xtrace.hlo.identity import ProgramKey
from xtrace.store.merge.model import Merged
from xtrace.store.merge.programs import programs_of
from xtrace.store.merge.view import View
from xtrace.store.reduce.origins import without_variant

Tokens = float | Mapping[str, float]
_MOST_CORES = 8  # the others launch the same programs
_MOST_BUCKETS = 12


class Bucket(NamedTuple):
    """One of the programs that a series' main function was compiled to."""

    series: str
    program: str
    shapes: str  # of the first argument that tells it from the others
    launches: int
    p50_us: float  # of a launch on the device
    p99_us: float


def tokens_by_series(merged: Merged, tokens: Tokens | None) -> dict[str, float]:
    """One number is for every series."""
    if tokens is None:
        return {}
    given = dict(tokens) if isinstance(tokens, Mapping) else dict.fromkeys(merged.series, tokens)
    for number in tokens.values() if isinstance(tokens, Mapping) else [tokens]:
        if not isinstance(number, Real) or not 0 < float(number) < math.inf:
            raise XtraceError(f"--tokens is {number!r}. Give the tokens of one step, above zero.")
    if unknown := given.keys() - merged.series.keys():
        instead = f"Use {some(list(merged.series), 16)}." if merged.series else "It has no steps."
        name = merged.run or merged.captures[0].blob.name
        raise XtraceError(f"{name}: --tokens names {min(unknown)!r}, which is no series. {instead}")
    return {name: float(number) for name, number in given.items()}


def median_gap(view: View) -> float:
    """From a step's last launch to the first of the next, where that is of the same series."""
    gaps = []
    for core in list(view.basis.averaged)[:_MOST_CORES]:
        steps, starts = core.summary.steps, core.summary.launches.start
        is_own = view.step_mask(core) & core.in_series(view.basis.series)
        rows = np.flatnonzero(is_own[:-1] & is_own[1:])
        following = np.searchsorted(starts, steps.start[rows + 1]).clip(max=len(starts) - 1)
        begun = starts[following] if len(starts) else steps.start[rows + 1]
        gaps.append(np.maximum(begun - steps.end[rows], 0))
    return float(np.percentile(every, 50)) if len(every := join(gaps)) else math.nan


def buckets(view: View) -> list[Bucket]:
    return [bucket for name, own in view.by_series.items() for bucket in _buckets(name, own)]


def _buckets(series: str, view: View) -> Iterator[Bucket]:
    times: dict[ProgramKey, list[Ints]] = defaultdict(list)
    cores = view.cores[:_MOST_CORES]
    for core in cores:
        launches, own = core.summary.launches, view.step_mask(core) & core.in_series(series)
        rows = np.flatnonzero(np.append(own, False)[core.summary.launch_step])
        rows = np.setdiff1d(rows, core.summary.cut_launches)
        for same in (rows[each] for each in group_rows(launches.program[rows])):
            key = view.merged.labels.labelled(launches.programs[launches.program[same[0]]])
            times[key].append((launches.end - launches.start)[same])
    by_function: Counter[str] = Counter()
    for key, parts in times.items():
        by_function[without_variant(key.name)] += int(join(parts).sum())
    main = [name for name, _ in by_function.most_common(1)]
    keys = [key for key in times if without_variant(key.name) in main]
    if not 1 < len(keys) <= _MOST_BUCKETS:
        return
    keys.sort(key=lambda key: float(np.percentile(join(times[key]), 50)))
    described = _shapes(view.merged, keys)
    if not any(described) and all(max(map(len, times[key])) == 1 for key in keys):
        return  # one function that is compiled anew for each call
    for key, shapes in zip(keys, described, strict=True):
        p50, p99 = np.percentile(join(times[key]), (50, 99)) / PS_PER_US
        yield Bucket(series, key.label, shapes, max(map(len, times[key])), float(p50), float(p99))


def _shapes(merged: Merged, keys: list[ProgramKey]) -> list[str]:
    from xtrace.hlo.differences.arguments import arguments_of

    programs = programs_of(merged)
    if all(key in programs for key in keys):
        for versions in zip(*(arguments_of(programs[key]) for key in keys), strict=False):
            if len({version.array for version in versions}) > 1:
                return [f"{version.label} {version.array}" for version in versions]
    return [""] * len(keys)
