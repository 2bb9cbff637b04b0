"""Finds program launches where the capture has only op events: on GPU and CPU."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xtrace.base.arrays import (
    MISSING,
    Codes,
    Flags,
    Ints,
    distinct,
    flags,
    group_rows,
    ints,
    join,
    rows_where,
    stable_order,
)
from xtrace.hlo.identity import NO_PROGRAM, ProgramKey
from xtrace.store.backends.model import Launches, Timeline


def find_launches(
    timeline: Timeline,
    variant: Codes,
    link: Ints,
    link_stat: str,
    copies: dict[ProgramKey, int] | None = None,
) -> Launches:
    """Launches by run id where events have one, else by how the ops repeat.

    `variant` tells apart the ops, and the kernels of each. `copies` says for each program on how many
    devices it runs, where those share the timeline.
    """
    programs = sorted({op.program for op in timeline.ops} - {NO_PROGRAM}, key=lambda key: key.label)
    rows = {key: row for row, key in enumerate(programs)}
    program_of_op = np.array([rows.get(op.program, -1) for op in timeline.ops], np.int32)
    runs_once = flags(op.runs_once for op in timeline.ops)
    firsts, ends = [], []
    for events in _by_program(program_of_op, timeline.op):
        op, start = timeline.op[events], timeline.start[events]
        if (program := program_of_op[op[0]]) < 0:
            continue
        end = start + timeline.span[events]
        if link_stat == "run_id" and (link[events] != MISSING).all():
            launch, first = distinct(link[events])
            last_end = np.full(len(first), MISSING)
            np.maximum.at(last_end, launch, end)
        else:
            devices = (copies or {}).get(programs[program], 1)
            first = _by_repetition(variant[events], runs_once.take(op), start, end, devices)
            last_end = np.maximum.reduceat(end, first)
        firsts.append(first if isinstance(events, slice) else events[first])
        ends.append(last_end)
    first = join(firsts)
    order = np.argsort(first)
    first = first[order]
    start, program = timeline.start[first], program_of_op[timeline.op[first]]
    return Launches(programs, program, start, join(ends)[order], link[first], link_stat)


def _by_program(program_of_op: Codes, op: Codes) -> Sequence[Ints | slice]:
    """The events of each program. Those of a single one need no copy."""
    if len(op) and (program_of_op == program_of_op[0]).all():
        return [slice(None)]
    return group_rows(program_of_op.take(op))


def _by_repetition(variant: Codes, runs_once: Flags, start: Ints, end: Ints, devices: int) -> Ints:
    """The first event of each launch of one program."""
    is_any_looped = runs_once.any() and not runs_once.all()
    counts = np.bincount(
        variant[runs_once] if is_any_looped else variant, minlength=variant.max() + 1
    )
    fewest = int(counts[counts > 0].min())
    if not (counts % fewest).any():
        # The k-th launch is where the rarest ops run for the k-th time.
        rare = rows_where(variant, counts == fewest)
        by_op = rare.take(stable_order(variant.take(rare))).reshape(-1, fewest)
        first = by_op.min(axis=0)[:: devices if fewest % devices == 0 else 1]
        return _true_starts(first, start, end) if _is_even(first) else ints([0, *first[1:]])
    # The capture cuts a launch. Take as first op the one that follows the longest pauses.
    pause = _pauses(start, end)
    rare = rows_where(variant, (counts > 0) & (counts <= fewest + 2 * devices))
    occurrences = (rare[rows] for rows in group_rows(variant[rare]))
    anchor = max(occurrences, key=lambda rows: float(np.median(pause[rows])))[::devices]
    if _is_even(anchor):
        return _true_starts(anchor, start, end)
    return np.unique(np.append([0], anchor))


def _pauses(start: Ints, end: Ints) -> Ints:
    """Before each event."""
    return np.append([0], start[1:] - np.maximum.accumulate(end)[:-1])


def _is_even(anchors: Ints) -> bool:
    between = np.diff(anchors)
    return len(between) > 0 and bool((between == between[0]).all())


def _true_starts(anchors: Ints, start: Ints, end: Ints) -> Ints:
    """Anchors are one launch apart, but may lie anywhere in it, as after a loop."""
    length = int(anchors[1] - anchors[0])
    if len(start) == len(anchors) * length:  # every launch is whole
        return np.arange(0, len(start), length)
    cycles = _pauses(start, end)[anchors[0] + 1 : anchors[-1] + 1].reshape(-1, length)
    first = int(anchors[0] + 1 + np.median(cycles, axis=0).argmax()) % length
    return np.unique(np.append([0], np.arange(first, len(start), length)))
