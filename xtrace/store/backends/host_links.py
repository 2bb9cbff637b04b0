"""Links device launches to the host events that issued them, and so to the user's spans.

The host runs ahead of the device, so time alone cannot make this link. A span reaches a launch
by nesting on a thread, by flows between threads, and last by a run id or a correlation id.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import (
    MISSING,
    Flags,
    Ints,
    group_rows,
    ints,
    join,
    look_up,
    ranges_of,
    sorted_distinct,
)
from xtrace.base.intervals import Spans, outermost
from xtrace.inputs.readers.model import Events
from xtrace.store.backends.model import Launches

LINK_STATS = ("run_id", "correlation_id", "device_ordinal", "_p", "_pt", "_c", "_ct")
# Not stats of the capture, but columns that xtrace adds.
CALL = "<call>"  # on the host's call of a program, which function it calls
ORIGIN = "<origin>"  # the step marker or annotation around an event
ANY_FUNCTION = ""
_MOST_HOPS = 8


class Linked(NamedTuple):
    """For each launch, or MISSING."""

    origin: Ints  # the row of the innermost step marker or annotation that issued it
    issued: Ints  # when the host began to launch it


class _Issuers(NamedTuple):
    link: Ints
    ordinal: Ints
    origin: Ints
    start: Ints

    def take(self, rows: Ints | Flags) -> _Issuers:
        return _Issuers(*(column[rows] for column in self))


class _IssuerIndex:
    """The host events that have one stat. On GPU there is one for each kernel, so copy little."""

    def __init__(self, threads: list[Events], origins: list[Ints], stat: str) -> None:
        self._threads = [
            _by_link(
                _Issuers(events.stats[stat], events.stat("device_ordinal"), origin, events.start)
            )
            for events, origin in zip(threads, origins, strict=True)
            if stat in events.stats
        ]

    @property
    def last_start(self) -> int:
        return max((int(own.start.max(initial=MISSING)) for own in self._threads), default=MISSING)

    def of(self, links: Ints) -> _Issuers:
        """The issuers with one of these ids, earliest first."""
        links, found = sorted_distinct(links), []
        for own in self._threads:
            first, end = np.searchsorted(own.link, links), np.searchsorted(own.link, links, "right")
            found.append(own.take(ranges_of(first, end)))
        whole = _Issuers(*(join([own[n] for own in found]) for n in range(len(_Issuers._fields))))
        return whole.take(np.lexsort((whole.link, whole.start)))


def _by_link(issuers: _Issuers) -> _Issuers:
    """Those that have an id, in its order. A thread's ids mostly rise already."""
    if not (has_link := issuers.link != MISSING).all():
        issuers = issuers.take(has_link)
    is_sorted = (issuers.link[1:] >= issuers.link[:-1]).all()
    return issuers if is_sorted else issuers.take(np.argsort(issuers.link, kind="stable"))


class HostLinks:
    def __init__(self, threads: list[Events], functions: dict[str, int] | None = None) -> None:
        """`threads` hold the `linking` events. `functions` gives CALL for each `function_key`."""
        self._functions = functions or {}
        origins = [events.stat(ORIGIN) for events in threads]
        if any(ORIGIN in events.stats for events in threads):
            # Only a thread with spans of its own, or a flow that leads to it, can get an origin.
            origins = [
                origin.copy() if {ORIGIN, "_c"} & events.stats.keys() else origin
                for events, origin in zip(threads, origins, strict=True)
            ]
            _spread(threads, origins)
        self._issuers = {
            stat: _IssuerIndex(threads, origins, stat)
            for stat in ("run_id", "correlation_id", CALL)
        }

    def last_kernel_launch(self) -> int:
        """When the host last called into the GPU's driver, or MISSING."""
        return self._issuers["correlation_id"].last_start

    def link(self, launches: Launches, ordinal: int | None) -> Linked:
        issuers = self._issuers[launches.link_stat].of(launches.link)
        # Run ids may count per device; correlation ids are unique.
        ours = (issuers.ordinal == MISSING) | (issuers.ordinal == ordinal)
        ours |= launches.link_stat != "run_id"
        traced = ours & (issuers.origin != MISSING)
        return Linked(
            look_up(issuers.link[traced], issuers.origin[traced], launches.link),
            look_up(issuers.link[ours], issuers.start[ours], launches.link),
        )

    def link_by_order(self, launches: Launches) -> Linked:
        """For the CPU client, whose calls carry no id: it runs programs in the order of the calls.

        This holds only for programs with as many calls as launches, each after its call.
        """
        origin, issued = np.full(len(launches), MISSING), np.full(len(launches), MISSING)
        keys = (function_key(program.name.removeprefix("jit")) for program in launches.programs)
        fallback = self._functions.get(ANY_FUNCTION, MISSING)
        function = ints(self._functions.get(key, fallback) for key in keys)[launches.program]
        for rows in group_rows(function):
            calls = self._issuers[CALL].of(function[rows[:1]])
            if len(calls.start) == len(rows) and (calls.start <= launches.start[rows]).all():
                origin[rows], issued[rows] = calls.origin, calls.start
        return Linked(origin, issued)


def function_key(name: str) -> str:
    """Equal for `<lambda>` and for `_lambda_`, as XLA spells it."""
    return "".join(filter(str.isalnum, name))


def linking(events: Events) -> Events:
    """The events that can be part of a link."""
    takes_part = np.zeros(len(events), bool)
    for stat in {"run_id", "correlation_id", "_p", "_c", CALL} & set(events.stats):
        takes_part |= events.stats[stat] != MISSING
    return events if takes_part.all() else events.take(takes_part)


def _flow_keys(events: Events, stat: str) -> Ints:
    """A flow's id and type as one number."""
    flow, flow_type = events.stat(stat), events.stat(f"{stat}t")
    return np.where(flow == MISSING, MISSING, flow ^ ((flow_type & 0xFF) << 55))


def _spread(threads: list[Events], origins: list[Ints]) -> None:
    if not any("_c" in events.stats for events in threads):
        for events, origin in zip(threads, origins, strict=True):
            _spread_inward(events, origin)
        return
    produced = [_flow_keys(events, "_p") for events in threads]
    consumed = [_flow_keys(events, "_c") for events in threads]
    changed = list(range(len(threads)))
    for _ in range(_MOST_HOPS):
        for index in changed:
            _spread_inward(threads[index], origins[index])
        flow, origin = join(produced), join(origins)
        known = (flow != MISSING) & (origin != MISSING)
        waiting = [
            np.flatnonzero((c != MISSING) & (m == MISSING))
            for c, m in zip(consumed, origins, strict=True)
        ]
        found = look_up(
            flow[known], origin[known], join([c[w] for c, w in zip(consumed, waiting, strict=True)])
        )
        changed = []
        for index, rows in enumerate(waiting):
            if len(rows):
                origins[index][rows], found = found[: len(rows)], found[len(rows) :]
            if (origins[index][rows] != MISSING).any():
                changed.append(index)
        if not changed:
            return


def _spread_inward(events: Events, origin: Ints) -> None:
    known = np.flatnonzero(origin != MISSING)
    if len(known):
        end = (events.start + events.duration)[known]
        is_outer = outermost(end)
        holder = Spans(events.start[known][is_outer], end[is_outer]).holding(events.start)
        inherits = (origin == MISSING) & (holder >= 0)
        origin[inherits] = origin[known[is_outer]][holder[inherits]]
