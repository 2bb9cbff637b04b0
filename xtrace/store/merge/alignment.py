"""Brings hosts that wait for each other onto one clock, and gives their steps one start."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import Array, Ints, distinct, flags, look_up, sorted_distinct
from xtrace.base.intervals import Spans
from xtrace.base.notes import Note
from xtrace.base.wording import duration
from xtrace.store.merge.executions import positions, shared_names
from xtrace.store.merge.groups import NO_GROUP, group_numbers, peers
from xtrace.store.merge.model import Core, Merged
from xtrace.store.reduce.idle import BETWEEN_OPS, HOST_WAIT
from xtrace.store.reduce.steps import LEAST_STALL_SHARE

# All members leave these together. The sender of a transfer need not wait for anyone.
_BARRIERS = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all")
_MOST_COMPARED = 2048
_LEAST_COMPARED = 3
_LEAST_OVER_SCATTER = 4
_LEAST_SHIFT_PS = 1_000_000
_NOTEWORTHY_SHIFT_PS = 1_000_000_000


class _Barriers(NamedTuple):
    identity: list[Array]
    spans: Spans  # in the run's clock


def align(merged: Merged) -> None:
    if not merged.ops.is_collective.any():
        return
    _align_clocks(merged)
    for cores in peers(merged):
        if len({core.capture for core in cores}) > 1:
            _align_starts(cores)


def _align_clocks(merged: Merged) -> None:
    """Each host follows the first, or else the one before it, by the collectives they share."""
    first_rows: dict[int, int] = {}
    for row, core in enumerate(merged.cores):
        if core.computed:
            first_rows.setdefault(core.capture, row)
    shifts = dict.fromkeys(range(len(merged.captures)), 0)
    known: list[tuple[Core, _Barriers]] = []
    for capture, row in first_rows.items():
        core, own = merged.cores[row], _barriers(merged, row)
        found = (_shift(own, theirs, core.host == other.host) for other, theirs in known)
        shifts[capture] = next((shift for shift in found if shift is not None), 0)
        known[1:] = [(core, own._replace(spans=own.spans.shifted(shifts[capture])))]
    if not any(shifts.values()):
        return
    offsets = [offset + shifts[capture] for capture, offset in enumerate(merged.offsets)]
    merged.offsets[:] = [offset - min(offsets) for offset in offsets]
    for core in (*merged.cores, *merged.empty_cores, *merged.sparse_cores):
        core.offset = merged.offsets[core.capture]
    if (most := max(map(abs, shifts.values()))) >= _NOTEWORTHY_SHIFT_PS:
        text = (
            f"The hosts' clocks differ by up to {duration(most / 1e6)}, and are aligned by the "
            "collectives that they share."
        )
        merged.notes.append(Note("aligned-clocks", text, "the hosts' clocks are aligned"))


def _barriers(merged: Merged, row: int) -> _Barriers:
    core, ops = merged.cores[row], merged.ops
    arrivals = core.summary.arrivals
    op, step = core.op_rows[arrivals.op], arrivals.step
    group = group_numbers(merged)[row, ops.collective.codes[op]]
    is_barrier = ops.collective.where(lambda own: own and own.kind in _BARRIERS)[op]
    if core.summary.device.kind == "tpu":  # where the ends of an async pair wait for nobody
        is_barrier &= ~ops.op.where(lambda name: "-start" in name or "-done" in name)[op]
    rows = np.flatnonzero(is_barrier & (step >= 0) & (group != NO_GROUP))
    name, number = shared_names(merged)[op[rows]], core.step_numbers[step[rows]]
    identity: list[Array] = [name, number, group[rows], *positions(name, number)]
    is_kept = number < number[:_MOST_COMPARED].max(initial=0) + _LEAST_COMPARED
    start = arrivals.start[rows[is_kept]] + core.offset
    spans = Spans(start, start + arrivals.time[rows[is_kept]])
    return _Barriers([column[is_kept] for column in identity], spans)


def _shift(own: _Barriers, theirs: _Barriers, is_same_machine: bool) -> int | None:
    """None if they share too few collectives."""
    both = map(np.append, theirs.identity, own.identity)
    code, size = distinct(*both)[0].astype(np.int64), len(theirs.spans.start)
    partner = look_up(code[:size], np.arange(size), code[size:])
    rows, partner = np.flatnonzero(partner >= 0), partner[partner >= 0]
    if len(rows) < _LEAST_COMPARED:
        return None
    apart = theirs.spans.end[partner] - own.spans.end[rows]
    shift = int(np.median(apart))
    scatter = float(np.median(np.abs(apart - shift)))
    # On one machine, only a collective that seems to end before it begins proves two clocks.
    is_impossible = theirs.spans.start[partner] > own.spans.end[rows]
    is_impossible |= own.spans.start[rows] > theirs.spans.end[partner]
    if is_impossible.mean() > 0.5:
        return shift
    is_clear = abs(shift) >= max(_LEAST_OVER_SCATTER * scatter, _LEAST_SHIFT_PS)
    return shift if is_clear and not is_same_machine else 0


def _align_starts(cores: list[Core]) -> None:
    """A core that starts a step late makes the others wait in that step, so the stall is its too."""
    leaders = list({core.capture: core for core in cores}.values())
    numbers = sorted_distinct(np.concatenate([core.step_numbers for core in leaders]))
    earliest = np.full(len(numbers), np.iinfo(np.int64).max)
    for core in leaders:
        rows = np.searchsorted(numbers, core.step_numbers)
        earliest[rows] = np.minimum(earliest[rows], core.summary.steps.start + core.offset)

    def stalls(core: Core) -> Ints:
        steps = core.summary.steps
        if len(steps) < 3:
            return np.zeros(len(steps), np.int64)
        start, rows = steps.start, np.searchsorted(numbers, core.step_numbers)
        late = start + core.offset - earliest[rows.clip(max=len(numbers) - 1)]
        room = np.append([0], (start[1:] - steps.end[:-1]) * (steps.stop[:-1] == start[1:]))
        stall = np.minimum(late - int(np.percentile(late, 25)), room)
        return np.where(stall > LEAST_STALL_SHARE * np.median(np.diff(start)), stall, 0)

    stalled = {core.capture for core in leaders if stalls(core).any()}
    for core in cores:
        if core.capture in stalled:
            _open_earlier(core, stalls(core))


def _open_earlier(core: Core, by: Ints) -> None:
    steps, idle = core.summary.steps, core.summary.idle
    moved_out = np.append(by[1:], [0])
    steps.period = np.where(steps.has_period, steps.period + by - moved_out, steps.period)
    steps.start = steps.start - by
    step, cause, time = idle.last_step, idle.cause, idle.time.copy()
    is_movable = flags(own not in (BETWEEN_OPS, HOST_WAIT) for own in idle.causes)[cause]
    is_movable &= idle.in_step
    taken = np.zeros(len(time), np.int64)
    rows = np.flatnonzero(is_movable & (moved_out[step] > 0))
    for row in rows[np.argsort(-time[rows], kind="stable")].tolist():
        taken[row] = min(time[row], moved_out[step[row]])
        moved_out[step[row]] -= taken[row]
    rows = np.flatnonzero(taken)
    core.summary.idle = replace(
        idle,
        last_step=np.append(step, step[rows] + 1),
        in_step=np.append(idle.in_step, idle.in_step[rows]),
        cause=np.append(cause, cause[rows]),
        time=np.append(time - taken, taken[rows]),
    )
