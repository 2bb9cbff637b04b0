"""Divides a core's launches into steps, each of one series.

Step markers claim their launches first. Of the rest, the heaviest annotation or program that
recurs founds a series, then the next, unless it keeps step with one that is there already. Eager
ops found a series only where nothing else does, with the whole cycle of their launches as a step.
"""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import MISSING, Flags, Ints, group_rows, join, ranges_of, sum_by
from xtrace.base.interned import Interned
from xtrace.store.backends.host import Host
from xtrace.store.backends.model import Launches
from xtrace.store.reduce import repetition
from xtrace.store.reduce.model import FoundBy, Series
from xtrace.store.reduce.origins import NO_SPAN, Origins, span_names
from xtrace.store.reduce.repetition import Functions

MOST_SERIES = 16
_LEAST_SERIES_SHARE = 0.01  # of the time of all launches
_MOST_COMPANIONS_PER_STEP = 2
_LIGHT_SHARE = 0.05  # of the time of a series
_LEAST_FOREIGN_SHARE = 0.25  # of a typical step
_ONLY_LAUNCH_SHARE = 0.95  # the rest is of helpers, such as those that prepare its input
_LONGEST_LEAD = 4096
# PyTorch/XLA names a graph after its size, which differs between ranks and between runs.
_GRAPH_SIZE = re.compile(r"\.\d+$")


class LaunchSteps(NamedTuple):
    """Steps in time order, as ranges of launches."""

    first: Ints
    end: Ints
    series: Interned[Series]
    marker: Ints  # the capture's own number, or MISSING


class _Claim(NamedTuple):
    series: Series
    first: Ints
    end: Ints
    marker: Ints


class SeriesFinder:
    def __init__(
        self, launches: Launches, functions: Functions, host: Host, origins: Origins
    ) -> None:
        self._functions, self._host, self._origins = functions, host, origins
        self._time = launches.end - launches.start
        self._claims: list[_Claim] = []
        self._is_free = np.ones(len(launches), bool)
        self._is_companion = np.zeros(len(launches), bool)

    def claim_markers(self) -> bool:
        """False if the markers do not reach the work that they stand for."""
        rows = np.flatnonzero(self._origins.marker != NO_SPAN)
        if not len(rows):
            return False
        marker = np.maximum.accumulate(self._origins.marker[rows])
        opens = np.append(True, marker[1:] > marker[:-1])
        first, end, marker = rows[opens], rows[np.append(opens[1:], True)] + 1, marker[opens]
        unlinked = np.flatnonzero(self._origins.marker == NO_SPAN)
        missed = sum(
            int(self._time[own].sum())
            for own in self._by_function(unlinked)
            if 0 < repetition.per_cycle(first, own) <= _MOST_COMPANIONS_PER_STEP
            or (self._functions.identity[rows] == self._functions.identity[own[0]]).any()
        )
        if missed > self._time[rows].sum():
            return False
        names = span_names(self._host, marker)
        if len(names.values) > MOST_SERIES:  # a name for each step is no series
            names = names.map(lambda _: "step")
        for own in group_rows(names.codes):
            series = Series(names[own[0]], FoundBy.MARKERS)
            self._add(_Claim(series, first[own], end[own], self._host.step_number[marker[own]]))
        return True

    def claim_the_rest(self) -> None:
        annotation = self._origins.annotation
        rows = np.flatnonzero(self._is_free & (annotation != NO_SPAN))
        names = span_names(self._host, annotation[rows])
        groups = [rows[own] for own in group_rows(names.codes)]
        for own in self._heaviest_first(groups):
            # One span is one step, unless other work runs in between.
            claimed = np.cumsum(~self._is_free)[own]
            opens = np.append(True, (np.diff(annotation[own]) != 0) | (np.diff(claimed) != 0))
            series = Series(span_names(self._host, annotation[own[:1]])[0], FoundBy.ANNOTATION)
            self._consider(series, own, own[opens], own[np.append(opens[1:], True)] + 1)
        is_free = self._is_free & ~self._is_companion & ~self._is_mostly_claimed()
        is_eager = self._functions.is_eager
        self._claim_repeated(np.flatnonzero(is_free & ~is_eager))
        if not self._claims:
            self._claim_cycle(np.flatnonzero(is_free & is_eager))
        self._is_companion |= is_free & is_eager
        only = np.flatnonzero(self._time >= _ONLY_LAUNCH_SHARE * self._time.sum())
        if len(only) == 1 and not self._claims:
            series = Series(self._program_name(only), FoundBy.ONLY_LAUNCH)
            self._add(_Claim(series, only, only + 1, only + MISSING))

    def steps(self) -> LaunchSteps:
        """The claimed launches, with the free ones around them that belong to their steps."""
        claims, size = self._claims, len(self._time)
        order = np.argsort(join([claim.first for claim in claims]), kind="stable")
        first, end, marker = (
            join([getattr(claim, name) for claim in claims])[order]
            for name in ("first", "end", "marker")
        )
        claim = np.repeat(np.arange(len(claims)), [len(claim.first) for claim in claims])[order]
        series = Interned.of(claim.series for claim in claims).take(claim)
        if not len(first):
            return LaunchSteps(first, end, series, marker)
        end = np.minimum(end, np.append(first[1:], size))
        room = first - np.append([0], end[:-1])
        for own in group_rows(series.codes):
            if series[own[0]].found_by is not FoundBy.MARKERS:
                first[own] -= self._lead(first[own], int(room[own].min()))
        foreign = np.append(np.flatnonzero(self._foreign(first, end, series)), size)
        stop = np.minimum(foreign[np.searchsorted(foreign, end)], np.append(first[1:], size))
        # Nothing says where the last step ends, so it gets as many launches as its like.
        alike = np.flatnonzero(series.codes[:-1] == series.codes[-1])
        trail = int(np.median((stop - end)[alike])) if len(alike) else 0
        stop[-1] = min(stop[-1], end[-1] + trail)
        return LaunchSteps(first, stop, series, marker)

    def _claim_repeated(self, launches: Ints) -> None:
        for own in self._heaviest_first(self._by_function(launches)):
            if len(own := own[self._is_free[own]]):
                series = Series(self._program_name(own), FoundBy.REPETITION)
                self._consider(series, own, own, own + 1)

    def _claim_cycle(self, launches: Ints) -> None:
        own = repetition.rarest_regular(self._by_function(launches))
        self._claim_repeated(launches if own is None else own)

    def _consider(self, series: Series, launches: Ints, first: Ints, end: Ints) -> None:
        time = self._time[launches].sum()
        if any(self._keeps_step(claim, first, time) for claim in self._claims):
            self._is_companion[launches] = True
            return
        is_variant = any(claim.series == series for claim in self._claims)
        is_heavy = time > _LEAST_SERIES_SHARE * self._time.sum()
        is_heavy |= not self._claims and self._functions.is_eager[launches].all()
        if not is_variant and not (is_heavy and len(first) > 1 and len(self._claims) < MOST_SERIES):
            return
        if not is_variant and (found := self._accumulation(launches, first)):
            skipped, size = found
            self._is_free[launches] = False
            last = np.minimum(np.arange(skipped, len(end), size) + size, len(end)) - 1
            series, first, end = series._replace(repeats=size), first[skipped::size], end[last]
        self._add(_Claim(series, first, end, np.full(len(first), MISSING)))

    def _add(self, claim: _Claim) -> None:
        self._claims.append(claim)
        self._is_free[ranges_of(claim.first, claim.end)] = False

    def _keeps_step(self, claim: _Claim, first: Ints, time: int) -> bool:
        """Whether other work is a part of the claim's steps, as an update is of its gradients'."""
        per_step = repetition.per_cycle(claim.first, first)
        if per_step <= _MOST_COMPANIONS_PER_STEP:
            return per_step > 0
        own = ranges_of(claim.first, claim.end)
        is_light = time <= _LIGHT_SHARE * self._time[own].sum()
        return bool(is_light or self._functions.is_update[own].all())

    def _accumulation(self, launches: Ints, first: Ints) -> tuple[int, int] | None:
        if self._functions.is_update[launches].any():
            return None
        updates = self._by_function(np.flatnonzero(self._functions.is_update & self._is_free))
        return next(filter(None, (repetition.accumulation(first, own) for own in updates)), None)

    def _lead(self, first: Ints, room: int) -> int:
        """How many launches come before every step alike, as those that prepare its input do."""
        identity, lead = self._functions.identity, 0
        while lead < min(room, _LONGEST_LEAD) and len(first) > 1:
            before = first - lead - 1
            if not (self._is_free[before] & (identity[before] == identity[before[0]])).all():
                break
            lead += 1
        return lead

    def _foreign(self, first: Ints, end: Ints, series: Interned[Series]) -> Flags:
        """Long launches that are of no series, such as a single evaluation. They end a step."""
        through = np.append([0], np.cumsum(self._time))
        step_time = through[end] - through[first]
        typical = np.array([np.median(step_time[own]) for own in group_rows(series.codes)])
        before = (np.searchsorted(first, np.arange(len(self._time)), "right") - 1).clip(0)
        is_long = self._time >= _LEAST_FOREIGN_SHARE * typical[series.codes[before]]
        is_foreign: Flags = is_long & self._is_free & ~self._is_companion
        return is_foreign & ~self._is_mostly_claimed()

    def _is_mostly_claimed(self) -> Flags:
        """For each launch, whether its function mostly runs in steps. A capture's ends cut some."""
        identity = self._functions.identity
        in_steps = ~self._is_free | self._is_companion
        votes = sum_by(identity, np.where(in_steps, 1, -1), int(identity.max(initial=0)) + 1)
        return votes[identity] >= 0

    def _by_function(self, rows: Ints) -> list[Ints]:
        return [rows[own] for own in group_rows(self._functions.identity[rows])]

    def _heaviest_first(self, groups: list[Ints]) -> list[Ints]:
        """Groups that recur come first, so that a variant that ran once finds its series."""
        return sorted(groups, key=lambda rows: (len(rows) < 2, -int(self._time[rows].sum())))

    def _program_name(self, launches: Ints) -> str:
        name = self._functions.name[int(launches[0])]
        short = _GRAPH_SIZE.sub("", name)
        holders = (c for c in self._claims if c.series.name == short)
        is_taken = any(self._functions.name[int(c.first[0])] != name for c in holders)
        return name if is_taken else short
