"""Links device launches to the host events that issued them, and so to the host's steps.

The host runs ahead of the device, so time alone cannot make this link. A step reaches a launch
by nesting on a thread, by flows between threads, and last by a run id or a correlation id.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace.arrays import MISSING, Ints, group_rows, ints, join, look_up
from xtrace.backends.model import Launches
from xtrace.intervals import Spans
from xtrace.readers.model import Events

LINK_STATS = ("run_id", "correlation_id", "device_ordinal", "_p", "_pt", "_c", "_ct")
# Not a stat of the capture: on the host's call of a program, which function it calls.
CALL = "<call>"
ANY_FUNCTION = ""
_MOST_HOPS = 8


class Linked(NamedTuple):
    """For each launch, or MISSING."""

    mark: Ints  # which step marker, counting in time order
    step_number: Ints
    issued: Ints  # when the host began to launch it


class _Issuers(NamedTuple):
    link: Ints
    ordinal: Ints
    mark: Ints
    start: Ints

    def of(self, links: Ints) -> _Issuers:
        """Those with one of these ids, earliest first. `self` is in order of id."""
        links = np.unique(links)
        first = np.searchsorted(self.link, links)
        counts = np.searchsorted(self.link, links, "right") - first
        rows = np.repeat(first - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
        rows = rows[np.argsort(self.start[rows], kind="stable")]
        return _Issuers(*(column[rows] for column in self))


class HostLinks:
    def __init__(self, threads: list[Events], functions: dict[str, int] | None = None) -> None:
        """`functions` gives the value of CALL for each `function_key`."""
        self._functions = functions or {}
        threads = [_linking(events) for events in threads]
        marks, self._numbers = _mark_steps(threads)
        if len(self._numbers):
            _spread(threads, marks)
        self._issuers = {stat: _issuers(threads, marks, stat) for stat in (*LINK_STATS[:2], CALL)}

    def last_kernel_launch(self) -> int:
        """When the host last called into the GPU's driver, or MISSING."""
        return int(self._issuers["correlation_id"].start.max(initial=MISSING))

    def link(self, launches: Launches, ordinal: int | None) -> Linked:
        issuers = self._issuers[launches.link_stat].of(launches.link)
        # Run ids may count per device; correlation ids are unique.
        ours = np.isin(issuers.ordinal, [MISSING, MISSING if ordinal is None else ordinal])
        ours |= launches.link_stat != "run_id"
        marked = ours & (issuers.mark != MISSING)
        mark = look_up(issuers.link[marked], issuers.mark[marked], launches.link)
        number = look_up(np.arange(len(self._numbers)), self._numbers, mark)
        return Linked(mark, number, look_up(issuers.link[ours], issuers.start[ours], launches.link))

    def link_by_order(self, launches: Launches) -> Linked:
        """For the CPU client, whose calls carry no id: it runs programs in the order of the calls.

        This holds only for programs with as many calls as launches, each after its call.
        """
        mark, issued = np.full(len(launches), MISSING), np.full(len(launches), MISSING)
        keys = (function_key(p.name.removeprefix("jit")) for p in launches.programs)
        fallback = self._functions.get(ANY_FUNCTION, MISSING)
        function = ints(self._functions.get(key, fallback) for key in keys)[launches.program]
        for rows in group_rows(function):
            calls = self._issuers[CALL].of(function[rows[:1]])
            if len(calls.start) == len(rows) and (calls.start <= launches.start[rows]).all():
                mark[rows], issued[rows] = calls.mark, calls.start
        return Linked(mark, look_up(np.arange(len(self._numbers)), self._numbers, mark), issued)


def function_key(name: str) -> str:
    """Equal for `<lambda>` and for `_lambda_`, as XLA spells it."""
    return "".join(filter(str.isalnum, name))


def _linking(events: Events) -> Events:
    takes_part = np.zeros(len(events), bool)
    for stat in {"step_num", "run_id", "correlation_id", "_p", "_c", CALL} & set(events.stats):
        takes_part |= events.stats[stat] != MISSING
    return events if takes_part.all() else events.take(takes_part)


def _mark_steps(threads: list[Events]) -> tuple[list[Ints], Ints]:
    """Number the step markers in time order. One inside another starts no step."""
    rows = []
    for events in threads:
        marker = np.flatnonzero(events.stat("step_num") != MISSING)
        end = (events.start + events.duration)[marker]
        rows.append(marker[end > np.append(MISSING, np.maximum.accumulate(end))[:-1]])
    start = join([events.start[row] for events, row in zip(threads, rows, strict=True)])
    number = join([events.stat("step_num")[row] for events, row in zip(threads, rows, strict=True)])
    order = np.argsort(start, kind="stable")
    rank = np.argsort(order)
    marks = []
    for events, row in zip(threads, rows, strict=True):
        marks.append(np.full(len(events), MISSING))
        marks[-1][row], rank = rank[: len(row)], rank[len(row) :]
    return marks, number[order]


def _flow_keys(events: Events, stat: str) -> Ints:
    """A flow's id and type as one number."""
    flow, flow_type = events.stat(stat), events.stat(f"{stat}t")
    return np.where(flow == MISSING, MISSING, flow ^ ((flow_type & 0xFF) << 55))


def _spread(threads: list[Events], marks: list[Ints]) -> None:
    if not any("_c" in events.stats for events in threads):
        for events, mark in zip(threads, marks, strict=True):
            _spread_inward(events, mark)
        return
    produced = [_flow_keys(events, "_p") for events in threads]
    consumed = [_flow_keys(events, "_c") for events in threads]
    changed = list(range(len(threads)))
    for _ in range(_MOST_HOPS):
        for index in changed:
            _spread_inward(threads[index], marks[index])
        flow, mark = join(produced), join(marks)
        known = (flow != MISSING) & (mark != MISSING)
        waiting = [
            np.flatnonzero((c != MISSING) & (m == MISSING))
            for c, m in zip(consumed, marks, strict=True)
        ]
        found = look_up(
            flow[known], mark[known], join([c[w] for c, w in zip(consumed, waiting, strict=True)])
        )
        changed = []
        for index, rows in enumerate(waiting):
            marks[index][rows], found = found[: len(rows)], found[len(rows) :]
            if (marks[index][rows] != MISSING).any():
                changed.append(index)
        if not changed:
            return


def _spread_inward(events: Events, mark: Ints) -> None:
    known = np.flatnonzero(mark != MISSING)
    if len(known):
        end = (events.start + events.duration)[known]
        outermost = end > np.append(MISSING, np.maximum.accumulate(end))[:-1]
        holder = Spans(events.start[known][outermost], end[outermost]).holding(events.start)
        inherits = (mark == MISSING) & (holder >= 0)
        mark[inherits] = mark[known[outermost]][holder[inherits]]


def _issuers(threads: list[Events], marks: list[Ints], stat: str) -> _Issuers:
    """The host events that have `stat`, in order of it."""
    parts = []
    for events, mark in zip(threads, marks, strict=True):
        rows = np.flatnonzero(events.stat(stat) != MISSING)
        columns = (events.stat(stat), events.stat("device_ordinal"), mark, events.start)
        parts.append([column[rows] for column in columns])
    merged = [join([part[column] for part in parts]) for column in range(4)]
    order = np.argsort(merged[0], kind="stable")
    return _Issuers(*(column[order] for column in merged))
