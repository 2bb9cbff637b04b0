"""What the filters and a search pick out of a timeline, and a window in which the rest fades."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xtrace.analysis.hierarchy import hierarchy
from xtrace.analysis.timeline import lanes, names, pixels
from xtrace.analysis.timeline.lanes import Lane
from xtrace.analysis.timeline.search_text import SearchText
from xtrace.analysis.timeline.store import Built
from xtrace.base.arrays import Flags, Ints, flags, ranges_of
from xtrace.base.interned import Interned
from xtrace.base.memo import remembered
from xtrace.hlo.scopes import PHASES, UNSCOPED
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View

_COLLECTIVE_WORDS = ("collective", "collectives", "communication")


class _Texts(NamedTuple):
    """Case-folded. The modules are those of the hierarchy, and the rest is by op."""

    modules: list[str]
    op: Interned[str]
    category: Interned[str]
    program: Interned[str]
    name: Interned[str]
    source: Interned[str]


@remembered
def texts(whole: View) -> _Texts:
    ops = whole.merged.ops
    columns = (ops.op, ops.category, ops.program.map(lambda key: key.label), ops.name, ops.source)
    by_op = (Interned(column.codes, _folded(column.values)) for column in columns)
    return _Texts(_folded(hierarchy(whole).paths), *by_op)


def _folded(names: Sequence[str]) -> list[str]:
    return [name.casefold() for name in names]


class Focus:
    """Which spans pass the view's filters and hold the searched text. The others fade."""

    def __init__(self, view: View, text: str = "", whole: View | None = None) -> None:
        """`whole` is the run without filters, whose tables of names all searches share."""
        self.view, self.text, self._whole = view, text.strip().casefold(), whole or view
        tree, ops = hierarchy(self._whole), view.merged.ops
        scope_of_op = tree.of_op * len(PHASES) + ops.phase_number
        selected = np.bincount(scope_of_op[view.op_mask], minlength=len(tree) * len(PHASES))
        # These two are lit, and the next two are what a search stops at.
        self.ops = view.op_mask
        self.scopes: Flags = tree.with_submodules(selected.reshape(-1, len(PHASES))).ravel() > 0
        self.named_ops = np.zeros(len(ops), bool)
        self.named_scopes = np.zeros(len(self.scopes), bool)
        self._passing_scopes = self.scopes  # whatever is searched
        self._named_steps: dict[Core, Flags] = {}
        self._search = SearchText.of(self.text)
        if not self.text:
            return
        scopes, by_name, by_program = self._find()
        if self._search.ends_number and not (scopes.any() or by_name.any() or by_program.any()):
            self._search = self._search._replace(ends_number=False)
            scopes, by_name, by_program = self._find()
        # A module matches once, at its outermost level that holds the text.
        above = np.vstack([scopes, np.zeros(len(PHASES), bool)])[tree.parent]
        self.named_scopes = (scopes & ~above).ravel() & self.scopes
        self.named_ops = by_name & self.ops
        self.scopes = self.scopes & scopes.ravel()
        self.ops = self.ops & (by_name | by_program | scopes.ravel()[scope_of_op])

    def _find(self) -> tuple[Flags, Flags, Flags]:
        """The modules by phase, the ops that match themselves, and the ops whose program does."""
        known, tree = texts(self._whole), hierarchy(self._whole)

        def holding(column: Interned[str]) -> Flags:
            return self._search.holding(column.values)[column.codes]

        scopes = np.repeat(self._search.holding(known.modules)[:, None], len(PHASES), axis=1)
        for phase, module in (self.text.partition(" ")[::2], self.text.rpartition(" ")[::-2]):
            if phase in PHASES:
                in_module = SearchText.of(module.strip()).holding(known.modules)
                scopes[:, PHASES.index(phase)] |= in_module
        in_scope = scopes[tree.of_op, self.view.merged.ops.phase_number]
        by_program = holding(known.program)
        # A full name repeats the module and the program, which are found as a whole.
        by_details = (holding(known.name) | holding(known.source)) & ~(in_scope | by_program)
        has_no_track = in_scope & (tree.of_op == tree.rows.get(UNSCOPED))
        by_name = holding(known.op) | holding(known.category) | by_details | has_no_track
        if self.text in _COLLECTIVE_WORDS:
            by_name |= self.view.merged.ops.is_collective
        return scopes, by_name, by_program

    def holding(self, names: Sequence[str]) -> Flags:
        folded = _folded(names)
        found = SearchText.of(self.text).holding(folded)
        return found if found.any() else self._search.holding(folded)

    @property
    def names_a_turn(self) -> bool:
        return self.text.partition(" ")[0] in ("layer", "turn") and self.text[-1].isdigit()

    def named_labels(self, lane: Lane) -> Flags:
        """For a lane with labels of its own. Only `layer 3` or `turn 3` finds one."""
        return flags(lane.kind == lanes.TURN and own == self.text for own in lane.labels or ())

    def exact_ops(self) -> Flags:
        """The ops whose name is the text and no more."""
        return texts(self._whole).op.equals(self.text)

    def named_keys(self, core: Core, kind: str) -> Flags:
        """For each key that the core's lanes of this kind can have, whether a search stops at it."""
        if kind == lanes.OP:
            return self.named_ops[core.op_rows]
        if kind == lanes.SCOPE:
            return self.named_scopes
        if kind == lanes.STEP:
            if core not in self._named_steps:
                labels = names.step_labels(self.view, core, np.arange(len(core.step_numbers)))
                self._named_steps[core] = self.holding(labels) & self.view.step_mask(core)
            return self._named_steps[core]
        if kind == lanes.PROGRAM:
            labels = [program.label for program in core.summary.launches.programs]
            found: Flags = self.holding(labels) & self._passing_programs(core)
            return found
        # Parts of these words would only get in the way of other searches.
        label = names.IDLE_LABEL if kind == lanes.IDLE else names.LOST_LABEL
        is_possible = kind == lanes.IDLE or core.summary.lost > 0
        return np.array([is_possible and f" {self.text} " in f" {label.casefold()} "])

    def light(self, built: Built, lane: Lane) -> pixels.Light | None:
        """None if nothing in the lane fades."""
        core, selection = built.group.core, self.view.selection
        if lane.labels is not None:
            return self.by_key(lane, self.named_labels(lane)) if self.names_a_turn else None
        if core is None:
            if not (self.text and built.host):
                return None
            return self.by_key(lane, self.holding(built.host.labels))
        if lane.kind not in (lanes.STEP, lanes.PROGRAM, lanes.OP, lanes.SCOPE):
            return None
        found_steps = self.named_keys(core, lanes.STEP) if self.text else np.zeros(0, bool)
        if lane.kind == lanes.STEP:
            return self.by_key(
                lane, found_steps if found_steps.any() else self.view.step_mask(core)
            )
        if lane.kind == lanes.PROGRAM:
            if not self.text:
                return None
            lit, passing = self.named_keys(core, lane.kind), self._passing_programs(core)
        elif not (self.text or selection.filters_ops or selection.filters_steps):
            return None
        elif lane.kind == lanes.OP:
            lit, passing = self.ops[core.op_rows], self.view.op_mask[core.op_rows]
        else:
            lit, passing = self.scopes, self._passing_scopes
        by_name = self.by_key(lane, lit, core)
        if not found_steps.any():
            return by_name
        by_step = _light(lane, passing, _rows_in_steps(lane, core, found_steps))
        return lambda low, high: by_name(low, high) | by_step(low, high)

    def by_key(self, lane: Lane, keys: Flags, core: Core | None = None) -> pixels.Light:
        """With a core, only in its selected steps."""
        if core is None or not self.view.selection.filters_steps:
            return _light(lane, keys, None)
        return _light(lane, keys, _rows_in_steps(lane, core, self.view.step_mask(core)))

    def _passing_programs(self, core: Core) -> Flags:
        return flags(map(self.view.selection.has_program, core.summary.launches.programs))


def _light(lane: Lane, keys: Flags, row_ranges: list[Ints] | None) -> pixels.Light:
    def light(low: int, high: int) -> Flags:
        lit = np.ones(high - low, bool) if keys.all() else keys.take(lane.key[low:high])
        if row_ranges is not None:
            in_ranges = np.zeros(high - low, bool)
            in_ranges[ranges_of(*(rows.clip(low, high) - low for rows in row_ranges))] = True
            lit &= in_ranges
        return lit

    return light


def _rows_in_steps(lane: Lane, core: Core, chosen: Flags) -> list[Ints]:
    """Where the ranges of the lane's rows that are in the chosen steps begin, and end."""
    steps = core.summary.steps
    if lane.kind in (lanes.OP, lanes.SCOPE):
        events = steps.events(chosen)
        return [np.searchsorted(lane.source, rows.astype(np.int32)) for rows in events]
    if lane.kind == lanes.PROGRAM:
        rows = np.flatnonzero(np.append(chosen, False)[core.summary.launch_step])
        return [rows, rows + 1]
    return [np.searchsorted(lane.start, times[chosen]) for times in (steps.start, steps.stop)]


def window(
    focus: Focus, built: Built, begin: int, end: int, columns: int, levels: int | None = None
) -> dict[int, pixels.Boxes]:
    """The boxes of a group's lanes, by position, with module tracks down to `levels` deep.

    Times are in the run's clock.
    """
    offset, found = built.group.offset, {}
    for position, lane in built.by_position.items():
        if lane.kind == lanes.IDLE:
            found[position] = pixels.wide(lane, begin - offset, end - offset, columns)
        elif lane.kind != lanes.SCOPE or levels is None or lane.level < levels:
            light = focus.light(built, lane)
            found[position] = pixels.boxes(lane, begin - offset, end - offset, columns, light)
    return {at: boxes._replace(start=boxes.start + offset) for at, boxes in found.items()}
