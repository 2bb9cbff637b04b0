"""Finds program launches where the capture has only op events: on GPU and CPU."""

from __future__ import annotations

import numpy as np

from xtrace.base.arrays import MISSING, Codes, Flags, Ints, distinct, flags, group_rows, ints, join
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

    `variant` tells apart the kernels of one op. `copies` says for each program on how many
    devices it runs, where those share the timeline.
    """
    programs = sorted({op.program for op in timeline.ops} - {NO_PROGRAM}, key=lambda key: key.label)
    rows = {key: row for row, key in enumerate(programs)}
    program = np.array([rows.get(op.program, -1) for op in timeline.ops], np.int32)[timeline.op]
    runs_once = flags(op.runs_once for op in timeline.ops)
    end = timeline.start + timeline.span
    firsts, ends = [], []
    for events in group_rows(program):
        if program[events[0]] < 0:
            continue
        if link_stat == "run_id" and (link[events] != MISSING).all():
            launch, first = distinct(link[events])
            last_end = np.full(len(first), MISSING)
            np.maximum.at(last_end, launch, end[events])
        else:
            devices = (copies or {}).get(programs[program[events[0]]], 1)
            once = runs_once[timeline.op[events]]
            first = _by_repetition(
                variant[events], once, timeline.start[events], end[events], devices
            )
            last_end = np.maximum.reduceat(end[events], first)
        firsts.append(events[first])
        ends.append(last_end)
    first = join(firsts)
    order = np.argsort(first)
    first = first[order]
    start = timeline.start[first]
    return Launches(programs, program[first], start, join(ends)[order], link[first], link_stat)


def _by_repetition(variant: Codes, runs_once: Flags, start: Ints, end: Ints, devices: int) -> Ints:
    """The first event of each launch of one program."""
    candidates = np.flatnonzero(runs_once) if runs_once.any() else np.arange(len(variant))
    counts = np.bincount(variant[candidates])
    fewest = int(counts[counts > 0].min())
    pause = np.append(0, start[1:] - np.maximum.accumulate(end)[:-1])
    if not (counts % fewest).any():
        # The k-th launch is where the rarest ops run for the k-th time.
        rare = candidates[counts[variant[candidates]] == fewest]
        by_op = rare[np.argsort(variant[rare], kind="stable")].reshape(-1, fewest)
        first = by_op.min(axis=0)[:: devices if fewest % devices == 0 else 1]
        return _true_starts(first, pause) if _is_even(first) else ints([0, *first[1:]])
    # The capture cuts a launch. Take as first op the one that follows the longest pauses.
    rare = candidates[counts[variant[candidates]] <= fewest + 2 * devices]
    occurrences = (rare[rows] for rows in group_rows(variant[rare]))
    anchor = max(occurrences, key=lambda rows: float(np.median(pause[rows])))[::devices]
    return _true_starts(anchor, pause) if _is_even(anchor) else np.unique(np.append(0, anchor))


def _is_even(anchors: Ints) -> bool:
    between = np.diff(anchors)
    return len(between) > 0 and bool((between == between[0]).all())


def _true_starts(anchors: Ints, pause: Ints) -> Ints:
    """Anchors are one launch apart, but may lie anywhere in it, as after a loop."""
    length = int(anchors[1] - anchors[0])
    if len(pause) == len(anchors) * length:  # every launch is whole
        return np.arange(0, len(pause), length)
    cycles = pause[anchors[0] + 1 : anchors[-1] + 1].reshape(-1, length)
    first = int(anchors[0] + 1 + np.median(cycles, axis=0).argmax()) % length
    return np.unique(np.append(0, np.arange(first, len(pause), length)))
