"""The steps as stretches of the whole job, the slow ones among them, and graphs that cover them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xtrace.analysis.steps import step_numbers, steps
from xtrace.analysis.waiting.building import build
from xtrace.analysis.waiting.graph import Graph
from xtrace.analysis.waits import waits
from xtrace.base.arrays import PS_PER_US, Array, Flags, Floats, Ints, join, sorted_distinct
from xtrace.base.memo import remembered
from xtrace.store.merge.model import Core, Merged
from xtrace.store.merge.view import View, whole_view

QUICK_SIZE, THOROUGH_SIZE = 20_000, 300_000  # moments of one graph
MOST_CORES = 32
_EVEN_CORES = 8  # of a larger run, beside those that are waited for
_LEAST_STEPS = 3
_MOST_SLOW_STEPS = 6
_LEAST_EXCESS, _SURE_EXCESS = 0.5, 1.5  # in medians
_LEAST_DEVIATIONS = 8  # median absolute ones


class Windows(NamedTuple):
    """All steps, in time order and in the run's clock. Elsewhere a step is a row of these."""

    number: Ints
    start: Ints
    stop: Ints  # where its period ends, or else its last op
    series: Array
    is_averaged: Flags
    is_slow: Flags
    usual: Floats  # the median length in its series

    @property
    def length(self) -> Ints:
        return self.stop - self.start

    @property
    def excess(self) -> Floats:
        return self.length - self.usual


class Part(NamedTuple):
    """A graph, and the steps in it that stand for others."""

    graph: Graph
    rows: Ints
    weight: Floats  # over all parts of a sample, these sum to about 1


@remembered
def windows(merged: Merged) -> Windows:
    view = whole_view(merged)
    table = steps(view)
    number, series = table["step"], table["series"]
    start = np.round(table["start_us"] * PS_PER_US).astype(np.int64)
    length = table["period_us"] * PS_PER_US
    for row in np.flatnonzero(np.isnan(length)).tolist():
        length[row] = _length_of_last(merged, int(number[row]))
    is_averaged, is_slow = np.zeros((2, len(number)), bool)
    usual = np.full(len(number), np.nan)
    for name, own in view.by_series.items():
        counted = np.isin(number, step_numbers(own.basis.averaged))
        is_averaged |= counted
        if counted.any():
            usual[series == name] = median = float(np.percentile(length[counted], 50))
            scatter = float(np.percentile(np.abs(length[counted] - median), 50))
            least = np.clip(
                _LEAST_DEVIATIONS * scatter, _LEAST_EXCESS * median, _SURE_EXCESS * median
            )
            is_slow |= (
                (series == name) & (length > median + least) & (counted.sum() >= _LEAST_STEPS)
            )
    columns = number, start, start + np.round(length).astype(np.int64), series
    order = np.argsort(start, kind="stable")
    return Windows._make(column[order] for column in (*columns, is_averaged, is_slow, usual))


def _length_of_last(merged: Merged, number: int) -> float:
    last = (core.summary.steps for core in merged.cores if number in core.step_numbers[-1:])
    return float(np.mean([own.end[-1] - own.start[-1] for own in last]))


def selected_rows(view: View) -> Ints:
    """Those that the filters on steps and series leave."""
    found, chosen = windows(view.merged), view.selection
    is_kept = np.ones(len(found.number), bool)
    if chosen.steps is not None:
        is_kept &= np.isin(found.number, [n for n in chosen.steps if abs(n) < 2**63])
    if chosen.series is not None:
        is_kept &= np.isin(found.series, list(chosen.series))
    return np.flatnonzero(is_kept)


def basis_rows(view: View) -> Ints:
    """Those that the view's means are taken over."""
    numbers = step_numbers(view.basis.averaged)
    return np.flatnonzero(np.isin(windows(view.merged).number, numbers))


def sample(merged: Merged, rows: Ints, size: int = QUICK_SIZE) -> list[Part]:
    """These steps if one graph can hold them, or else some typical ones and the slowest."""
    if not len(rows):
        return []
    found, most = windows(merged), _most_steps(merged, size)
    if rows[-1] - rows[0] < most:
        return [Part(_around(merged, rows, most), rows, np.full(len(rows), 1 / len(rows)))]
    typical, slow = rows[~found.is_slow[rows]], rows[found.is_slow[rows]]
    parts = []
    if len(typical):
        inner = typical[len(typical) // 4 :][: max(len(typical) // 2, 1)]
        middle = inner[np.abs(found.excess[inner]).argmin()]
        near = typical[np.abs(typical - middle) <= most // 2]
        weight = np.full(len(near), len(typical) / len(near) / len(rows))
        parts.append(Part(_around(merged, near, most), near, weight))
    worst = slow[np.argsort(-found.excess[slow], kind="stable")[:_MOST_SLOW_STEPS]]
    for row in worst.reshape(-1, 1):
        stands_for = found.length[slow].sum() / found.length[worst].sum()
        parts.append(Part(_around(merged, row, most), row, np.array([stands_for / len(rows)])))
    return parts


def drawn_rows(merged: Merged) -> Ints:
    """All steps if one large graph can hold them, or else those that a sample of each series has."""
    found = windows(merged)
    if not len(found.number) or len(found.number) <= _most_steps(merged, THOROUGH_SIZE // 3):
        return np.arange(len(found.number))
    by_series = (np.flatnonzero(found.series == name) for name in merged.series)
    return np.unique(join([part.rows for rows in by_series for part in sample(merged, rows)]))


def covering(merged: Merged, rows: Ints) -> Iterator[tuple[Graph, Ints]]:
    """Graphs for all of these steps, one at a time."""
    if not len(rows):
        return
    quick, most = _most_steps(merged, QUICK_SIZE), _most_steps(merged, THOROUGH_SIZE)
    for run in np.split(rows, np.flatnonzero(np.diff(rows) > quick) + 1):
        for own in np.split(run, np.flatnonzero(np.diff((run - run[0]) // most)) + 1):
            is_small = len(windows(merged).number) <= quick
            yield (
                (_around(merged, own, quick) if is_small else _graph(merged, own[0], own[-1])),
                own,
            )


def _around(merged: Merged, rows: Ints, most: int) -> Graph:
    count = len(windows(merged).number)
    first, last = (0, count - 1) if count <= most else (int(rows[0]), int(rows[-1]))
    return _kept_graph(merged, first, last)


@remembered
def _kept_graph(merged: Merged, first: int, last: int) -> Graph:
    return _graph(merged, first, last)


def _graph(merged: Merged, first: int, last: int) -> Graph:
    """With the step before these, in which the wait for them may have begun."""
    found, rows = windows(merged), slice(max(first - 1, 0), last + 1)
    borders = sorted_distinct(np.append(found.start[rows], found.stop[rows]))
    return build(merged, _cores(merged, found.number[rows]), borders)


def _working(merged: Merged) -> list[Core]:
    return [core for core in merged.cores if core.computed and len(core.step_numbers)] or [
        core for core in merged.cores if len(core.step_numbers)
    ]


def even_cores(merged: Merged) -> list[Core]:
    """Those that stand for all, since they are not chosen for being late."""
    cores = _working(merged)
    if len(cores) <= MOST_CORES:
        return cores
    return [cores[row] for row in np.linspace(0, len(cores) - 1, _EVEN_CORES, dtype=int).tolist()]


def _cores(merged: Merged, numbers: Ints) -> list[Core]:
    even = even_cores(merged)
    if len(even) == len(_working(merged)):
        return even
    waited = waits(whole_view(merged))
    latest = [waited.latest[number] for number in numbers.tolist() if number in waited.latest]
    usually = sorted(waited.caused, key=waited.caused.__getitem__, reverse=True)[:_EVEN_CORES]
    late = [core for core, _ in Counter(latest).most_common()]
    return sorted(list(dict.fromkeys([*even, *late, *usually]))[:MOST_CORES], key=lambda c: c.id)


@remembered
def _most_steps(merged: Merged, size: int) -> int:
    cores = even_cores(merged)
    own, count = cores[0].summary, min(len(_working(merged)), MOST_CORES)
    hosts = min(len(merged.captures), count)
    on_host = len(merged.captures[cores[0].capture].host.activity.cuts) + len(own.launches)
    moments = count * (2 * len(own.launches) + 3 * len(own.arrivals.op)) + hosts * on_host
    return max(size * len(windows(merged).number) // max(moments, 1), _LEAST_STEPS)
