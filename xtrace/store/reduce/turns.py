"""Divides the events of a core's loops into turns.

A GPU has no event for a loop, and no backend has one for a turn. But the ops at the start of a body
run once in each turn, so a turn begins whenever they have all run again.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import (
    MISSING,
    Codes,
    Ints,
    distinct,
    flags,
    group_rows,
    ints,
    join,
    rows_where,
)
from xtrace.base.intervals import Nesting
from xtrace.base.memo import remembered
from xtrace.hlo.enclosing_loops import NO_LOOP, Within
from xtrace.hlo.identity import ProgramKey
from xtrace.store.backends.model import Timeline

_MOST_OPENING_OPS = 8  # threads may start a turn with any of these
_SEARCHED_EVENTS = 1 << 14
_MOST_LOOPS = 1000
LoopKey = tuple[ProgramKey, tuple[str, ...]]  # the loops around it, and last itself


class Turns(NamedTuple):
    """Of one loop on one core. A run is one execution of the loop."""

    key: LoopKey
    events: Ints  # rows of the timeline, those of inner loops included
    first: Ints  # for each turn of all runs, the position of its first event in `events`
    number: Ints  # of each turn, in its run

    def of_events(self, values: Ints) -> Ints:
        """From a value for each turn."""
        return np.repeat(values, np.diff(self.first, append=len(self.events)))


@remembered
def places(timeline: Timeline) -> list[Within]:
    """Of each op. Without HLO, the events of loops and branches hold those of their ops."""
    ops = timeline.ops
    found = [op.within or NO_LOOP for op in ops]
    holds = flags(op.within is None and op.is_control_flow for op in ops)
    if not holds.any():
        return found
    rows = rows_where(timeline.op, holds)
    nesting = Nesting(timeline.start[rows], timeline.start[rows] + timeline.span[rows])
    first = distinct(timeline.op)[1]
    holder = nesting.at(timeline.start[first])
    is_itself = (holder >= 0) & (rows[holder] >= first)
    while is_itself.any():  # or something that begins with it
        holder[is_itself] = nesting.parent[holder[is_itself]]
        is_itself = (holder >= 0) & (rows[holder] >= first)
    for op, above in zip(timeline.op[first].tolist(), holder.tolist(), strict=True):
        if above >= 0 and ops[op].within is None:
            outer = ops[timeline.op[rows[above]]]
            found[op] = found[timeline.op[rows[above]]].inside(outer.op, outer.category)
    return found


@remembered
def has_loops(timeline: Timeline) -> bool:
    return any(own.loops or own.may_vary for own in set(places(timeline)))


def find_turns(timeline: Timeline) -> list[Turns]:
    """An outer loop comes before those in it."""
    if timeline.device.kind == "cpu" and timeline.device.ordinal is None:
        return []  # several devices may share the timeline
    if not has_loops(timeline):
        return []
    within, rows = places(timeline), dict[LoopKey, int]()
    innermost = ints(
        rows.setdefault((op.program, own.loops), len(rows)) if own.loops else -1
        for op, own in zip(timeline.ops, within, strict=True)
    ).astype(np.int32)
    if not rows or len(rows) > _MOST_LOOPS:
        return []
    looped, keys = rows_where(timeline.op, innermost >= 0), list(rows)
    parts: dict[LoopKey, list[Ints]] = defaultdict(list)
    groups = [slice(None)] if len(keys) == 1 else group_rows(innermost[timeline.op[looped]])
    for own in (looped[group] for group in groups if len(looped)):
        program, loops = keys[innermost[timeline.op[own[0]]]]
        for depth in range(len(loops)):
            parts[program, loops[: depth + 1]].append(own)
    is_regular = flags(not own.is_optional for own in within)
    found: dict[LoopKey, Turns] = {}
    for key in sorted(parts, key=lambda key: len(key[1])):
        events = np.sort(join(parts[key])) if len(parts[key]) > 1 else parts[key][0]
        outer = found.get((key[0], key[1][:-1]))
        borders = outer.events[outer.first] if outer else _launch_borders(timeline, key[0])
        direct = np.flatnonzero(is_regular & (innermost == rows.get(key, -2)))
        if turns := _turns(timeline, key, events, direct, borders):
            found[key] = turns
    return list(found.values())


@remembered
def event_turns(timeline: Timeline) -> Ints:
    """Each event's turn in its innermost loop, or MISSING."""
    found = np.full(len(timeline.op), MISSING)
    for turns in find_turns(timeline):
        found[turns.events] = turns.of_events(turns.number)
    return found


def _launch_borders(timeline: Timeline, program: ProgramKey) -> Ints:
    launches = timeline.launches
    is_own = flags(key == program for key in launches.programs)[launches.program]
    return np.searchsorted(timeline.start, launches.start[is_own])


def _turns(
    timeline: Timeline, key: LoopKey, events: Ints, direct: Ints, borders: Ints
) -> Turns | None:
    """`direct` are the ops of its own body and condition. A new run begins at each border."""
    op = timeline.op[events]
    if not len(opening := _opening_ops(timeline, op, direct)):
        return None
    marks = rows_where(op, np.isin(np.arange(len(timeline.ops)), opening))
    each = max(round(sum(timeline.ops[row].kernels for row in opening.tolist())), 1)
    run_starts = np.unique(np.append([0], np.searchsorted(events, borders)))
    run_marks = np.unique(np.append(np.searchsorted(marks, run_starts), [len(marks)]))
    counts = np.diff(run_marks)
    rank = np.arange(len(marks)) - np.repeat(run_marks[:-1], counts)
    rank[: counts[0]] += -counts[0] % each  # the capture may begin within a turn
    opens = rank % each == 0
    opens[0] = True
    first, number = marks[opens], rank[opens] // each
    # What comes before the opening ops in a run, as a branch or an inner loop may, does so in each turn.
    begun = run_starts[np.searchsorted(run_starts, first, "right") - 1]
    last = np.flatnonzero(number == 0)[-1]
    if len(leading := op[begun[last] : first[last]]):
        is_leading = np.isin(op, leading)
        others = np.append([-1], np.flatnonzero(~is_leading))
        first = others[np.searchsorted(others, first) - 1] + 1
    return Turns(key, events, np.where(number == 0, begun, np.maximum(first, begun)), number)


def _opening_ops(timeline: Timeline, op: Codes, direct: Ints) -> Ints:
    """The first of those that run equally often. A condition runs once more than the body."""
    if not len(direct):
        return direct
    kernels = np.array([timeline.ops[row].kernels for row in direct.tolist()])
    counts = np.round(np.bincount(op, minlength=len(timeline.ops))[direct] / kernels)
    votes = Counter(sorted(counts[counts > 0].tolist())).most_common(1)
    usual = direct[counts == (votes[0][0] if votes else -1)]
    early = op[:_SEARCHED_EVENTS]
    by_appearance = early[distinct(early)[1]].astype(np.int64)
    found: Ints = by_appearance[np.isin(by_appearance, usual)][:_MOST_OPENING_OPS]
    return found if len(found) else usual[:_MOST_OPENING_OPS]
