"""Each loop's turns and their times, and the layers of a scan."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xtrace.base.arrays import Floats, join
from xtrace.base.memo import remembered
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.hlo.identity import ProgramKey
from xtrace.hlo.naming.named import Named
from xtrace.hlo.naming.stack_paths import common_start
from xtrace.hlo.scopes.model import BACKWARD, FORWARD, OTHER, RECOMPUTE, UNSCOPED
from xtrace.store.backends.model import Timeline
from xtrace.store.merge import rescan
from xtrace.store.merge.model import Core, Merged
from xtrace.store.merge.programs import programs_of
from xtrace.store.merge.view import View
from xtrace.store.reduce.loops import MOST_LISTED_TURNS, LoopTimes, tally_loops

_LAYER_WORDS = re.compile("layer|block", re.IGNORECASE)
_NUMBERED_LAYER = re.compile(r"(layers?|blocks?|/h)[_./]?\d+/", re.IGNORECASE)
_LEAST_PASS_SHARE = 0.2  # of the backward pass, which may hold some ops with forward names
Place = tuple[str, str]  # a module and a phase


class LoopId(NamedTuple):
    program: ProgramKey
    loops: tuple[str, ...]  # those around it, and last itself


@dataclass(eq=False)
class Loop:
    """Over the selected cores and steps. Times are those of the selected ops, by turn."""

    id: LoopId
    runs: int = 0
    turns: int = 0  # in all runs
    fewest: int = 2**62
    most: int = 0
    runs_per_step: float = 0
    before: float = 0  # from the start of its launch to its own, in all runs
    before_per_step: float = 0
    total: dict[Place, Floats] = field(default_factory=dict)
    per_step: dict[Place, Floats] = field(default_factory=dict)  # empty outside the basis' steps
    by_phase: Counter[str] = field(default_factory=Counter)  # whatever the filters

    @property
    def op(self) -> str:
        return self.id.loops[-1]

    @property
    def is_listed(self) -> bool:
        """Whether its turns are few enough to be told apart."""
        return self.most <= MOST_LISTED_TURNS


class Kind(NamedTuple):
    named: Named
    is_scan: bool
    has_layers: bool

    def layer(self, turn: int, turns: int) -> int | None:
        """The index into the scanned axis."""
        if not self.is_scan:
            return None
        return turns - 1 - turn if self.named.phase in (BACKWARD, RECOMPUTE) else turn


def time_of(by_place: dict[Place, Floats]) -> float:
    return float(sum(times.sum() for times in by_place.values()))


@remembered
def find_loops(view: View) -> list[Loop]:
    """Those with selected ops, the longest in a step first."""
    found: dict[LoopId, Loop] = {}
    for core, is_averaged, times in _tallies(view):
        key = LoopId(view.merged.ops.program[core.op_rows[times.ops[0]]], times.loops)
        loop = found.setdefault(key, Loop(key))
        loop.runs, loop.turns = loop.runs + times.runs, loop.turns + times.turns
        loop.fewest, loop.most = min(loop.fewest, times.fewest), max(loop.most, times.most)
        averaged = view.basis.averaged
        weight = 1 / averaged[core].sum() / len(averaged) if is_averaged else 0
        loop.runs_per_step += weight * times.runs
        loop.before += times.before
        loop.before_per_step += weight * times.before
        for row, time in zip(core.op_rows[times.ops].tolist(), times.time.T, strict=True):
            loop.by_phase[view.merged.ops.phase[row]] += int(time.sum())
            for place, share in _selected_places(view, row):
                _add(loop.total, place, share * time)
                if weight:
                    _add(loop.per_step, place, share * weight * time)
    kept = (loop for loop in found.values() if loop.total)
    return sorted(kept, key=lambda loop: (-time_of(loop.per_step), -time_of(loop.total), loop.op))


def _tallies(view: View) -> Iterator[tuple[Core, bool, LoopTimes]]:
    """Also tells whether each is of the steps that the means are over."""
    averaged = view.basis.averaged
    cores = [core for core in view.cores if any(core.summary.loops.values())]
    if not view.selection.filters_steps:
        for core in cores:
            for series, own in core.summary.loops.items():
                is_averaged = series == view.basis.series and core in averaged
                yield from ((core, is_averaged, times) for times in own)
        return

    def job(core: Core) -> Callable[[Timeline], list[list[LoopTimes]]]:
        selected = view.step_mask(core)
        inside = averaged.get(core, np.zeros(len(selected), bool))
        return partial(
            tally_loops, list(map(core.summary.steps.events, (selected & ~inside, inside)))
        )

    for core, (others, counted) in rescan.each_timeline(view.merged, cores, job):
        yield from ((core, False, times) for times in others)
        yield from ((core, True, times) for times in counted)


@remembered
def _selected_places(view: View, row: int) -> list[tuple[Place, float]]:
    ops, has_module = view.merged.ops, view.selection.has_module
    parts = (ops.parts[row] or ((ops.module[row], 1.0),)) if view.op_mask[row] else ()
    return [((module, ops.phase[row]), share) for module, share in parts if has_module(module)]


def _add(sums: dict[Place, Floats], place: Place, times: Floats) -> None:
    known = sums.get(place, np.zeros(0))
    if len(known) < len(times):
        known = sums[place] = np.append(known, np.zeros(len(times) - len(known)))
    known[: len(times)] += times


def kind_of(view: View, loop: Loop) -> Kind:
    turns = loop.most if loop.fewest == loop.most else None
    named, is_scan, has_layers = _stated_kind(view.merged, loop.id, turns)
    # A loop over whole training steps, or over microbatches, has both passes.
    trains = loop.by_phase[FORWARD] > _LEAST_PASS_SHARE * loop.by_phase[BACKWARD] > 0
    if (
        named.phase == OTHER and not trains
    ):  # the compiler drops the name of a loop that it rewrites
        named = named._replace(
            phase=next((p for p in (BACKWARD, FORWARD) if loop.by_phase[p]), OTHER)
        )
    if named.module == UNSCOPED and not named.source:
        scoped = [tuple(module.split("/")) for module, _ in loop.total if module != UNSCOPED]
        named = named._replace(module="/".join(common_start(scoped)) if scoped else "")
    named = named._replace(module=named.module or UNSCOPED)
    return Kind(named, is_scan, has_layers and not trains)


@remembered
def _stated_kind(merged: Merged, key: LoopId, turns: int | None) -> Kind:
    programs, ops = programs_of(merged), merged.ops
    if key.program in programs and (loop := programs[key.program].instruction(key.loops[-1])):
        from xtrace.hlo.cost.loops import trip_count
        from xtrace.hlo.scans import scan_of

        turns = trip_count(loop) or turns
        scan = scan_of(programs[key.program], loop, turns) if turns else (False, False)
        return Kind(programs.names(key.program).of(loop), *scan)
    is_own = ops.program.equals(key.program)
    for row in np.flatnonzero(is_own & ops.op.equals(key.loops[-1]))[:1].tolist():
        inner = ops.name.take(np.flatnonzero(is_own)).values
        inside = [name.partition("while/body")[2] for name in inner if "while/body" in name]
        # Without the program, only the names tell. Layers with numbers of their own are not scanned.
        has_layers = any(map(_LAYER_WORDS.search, [ops.module[row], *inside]))
        has_layers &= not any(map(_NUMBERED_LAYER.search, inside))
        named = Named(ops.module[row], ops.phase[row], ops.source[row])
        return Kind(named, bool(turns), bool(turns) and has_layers)
    return Kind(Named(), False, False)


def on_basis(view: View, loop: Loop) -> dict[Place, Floats]:
    if view.basis.is_per_step:
        return loop.per_step
    return {place: times / view.divisor for place, times in loop.total.items()}


@remembered
def layer_times(view: View) -> dict[tuple[str, int], dict[Place, Floats]]:
    """For the scans over layers, by their module and their length: the time of each layer."""
    found: dict[tuple[str, int], dict[Place, Floats]] = defaultdict(dict)
    counted: list[LoopId] = []
    for loop in sorted(find_loops(view), key=lambda loop: len(loop.id.loops)):
        is_inner = any(LoopId(loop.id.program, loop.id.loops[: len(k.loops)]) == k for k in counted)
        if is_inner or not loop.is_listed or loop.most < 2 or not on_basis(view, loop):
            continue
        if (kind := kind_of(view, loop)).has_layers:
            counted.append(loop.id)
            for place, times in on_basis(view, loop).items():
                whole = np.append(times, np.zeros(loop.most - len(times)))
                in_order = whole if kind.layer(0, loop.most) == 0 else whole[::-1]
                _add(found[kind.named.module, loop.most], place, in_order)
    return dict(found)


def loops(view: View) -> Rows:
    return Rows.of_records(TABLES["loops"], [_record(view, loop) for loop in find_loops(view)])


def _record(view: View, loop: Loop) -> dict[str, Any]:
    kind, per_step = kind_of(view, loop), time_of(loop.per_step)
    turns = loop.turns / loop.runs
    if loop.runs_per_step and loop.fewest == loop.most:
        turn = per_step / loop.runs_per_step / turns
    else:
        turn = time_of(loop.total) / loop.turns
    before = (
        loop.before_per_step / loop.runs_per_step if loop.runs_per_step else loop.before / loop.runs
    )
    return {
        "before": before if len(loop.id.loops) == 1 else np.nan,
        "program": loop.id.program.label,
        "op": loop.op,
        "module": kind.named.module,
        "phase": kind.named.phase,
        "turns": turns,
        "turn": turn,
        "per_step": per_step if view.basis.is_per_step else np.nan,
        "total": time_of(loop.total),
        "count": loop.runs,
        "fewest_turns": loop.fewest,
        "most_turns": loop.most,
        "inside": loop.id.loops[-2] if len(loop.id.loops) > 1 else None,
        "over_layers": kind.has_layers,
        "source": kind.named.source,
    }


def turns(view: View) -> Rows:
    records = [record for loop in find_loops(view) for record in _turn_records(view, loop)]
    return Rows.of_records(TABLES["turns"], records)


def _turn_records(view: View, loop: Loop) -> Iterator[dict[str, Any]]:
    kind, rows = kind_of(view, loop), loop.most if loop.is_listed else 1

    def padded(times: Floats) -> list[float]:
        if not loop.is_listed:
            return [float(times.sum())]
        return [*times.tolist(), *[0.0] * (rows - len(times))]

    places = sorted(loop.total, key=lambda place: -loop.total[place].sum())
    totals = [padded(loop.total[place]) for place in places]
    means = [padded(loop.per_step.get(place, join([], float))) for place in places]
    for turn in range(rows):
        for (module, phase), total, mean in zip(places, totals, means, strict=True):
            if total[turn]:
                yield {
                    "program": loop.id.program.label,
                    "op": loop.op,
                    "turn": turn if loop.is_listed else None,
                    "layer": kind.layer(turn, rows) if loop.is_listed else None,
                    "module": module,
                    "phase": phase,
                    "per_step": mean[turn] if view.basis.is_per_step else np.nan,
                    "total": total[turn],
                }
