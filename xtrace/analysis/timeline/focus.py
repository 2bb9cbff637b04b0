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
from xtrace.base.arrays import Flags, Ints, ranges_of
from xtrace.base.interned import Interned
from xtrace.base.memo import remembered
from xtrace.hlo.scopes import PHASES, UNSCOPED
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View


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
        module, _, phase = self.text.rpartition(" ")
        if phase in PHASES:
            scopes[:, PHASES.index(phase)] |= SearchText.of(module.strip()).holding(known.modules)
        in_scope = scopes[tree.of_op, self.view.merged.ops.phase_number]
        by_program = holding(known.program)
        # A full name repeats the module and the program, which are found as a whole.
        by_details = (holding(known.name) | holding(known.source)) & ~(in_scope | by_program)
        has_no_track = in_scope & (tree.of_op == tree.rows.get(UNSCOPED))
        by_name = holding(known.op) | holding(known.category) | by_details | has_no_track
        return scopes, by_name, by_program

    def holding(self, names: Sequence[str]) -> Flags:
        folded = _folded(names)
        found = SearchText.of(self.text).holding(folded)
        return found if found.any() else self._search.holding(folded)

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
            labels = names.step_labels(self.view, core, np.arange(len(core.step_numbers)))
            return self.holding(labels) & self.view.step_mask(core)
        if kind == lanes.PROGRAM:
            programs = core.summary.launches.programs
            is_selected = np.array(list(map(self.view.selection.has_program, programs)), bool)
            found: Flags = self.holding([program.label for program in programs]) & is_selected
            return found
        # Parts of these words would only get in the way of other searches.
        label = names.IDLE_LABEL if kind == lanes.IDLE else names.LOST_LABEL
        is_possible = kind == lanes.IDLE or core.summary.lost > 0
        return np.array([is_possible and f" {self.text} " in f" {label.casefold()} "])

    def light(self, built: Built, lane: Lane) -> pixels.Light | None:
        """None if nothing in the lane fades."""
        core, selection = built.group.core, self.view.selection
        if core is None:
            if not (self.text and built.host):
                return None
            return self.by_key(lane, self.holding(built.host.labels))
        if lane.kind == lanes.STEP:
            return self.by_key(lane, self.view.step_mask(core))
        if lane.kind == lanes.PROGRAM and self.text:
            return self.by_key(lane, self.named_keys(core, lane.kind), core)
        if lane.kind not in (lanes.OP, lanes.SCOPE):
            return None
        if not (self.text or selection.filters_ops or selection.filters_steps):
            return None
        keys = self.ops[core.op_rows] if lane.kind == lanes.OP else self.scopes
        return self.by_key(lane, keys, core)

    def by_key(self, lane: Lane, keys: Flags, core: Core | None = None) -> pixels.Light:
        """With a core, only in its selected steps."""
        selected = None
        if core is not None and self.view.selection.filters_steps:
            selected = self._in_steps(lane, core)

        def light(low: int, high: int) -> Flags:
            lit = np.ones(high - low, bool) if keys.all() else keys.take(lane.key[low:high])
            if selected is not None:
                in_steps = np.zeros(high - low, bool)
                in_steps[ranges_of(*(rows.clip(low, high) - low for rows in selected))] = True
                lit &= in_steps
            return lit

        return light

    def _in_steps(self, lane: Lane, core: Core) -> list[Ints]:
        """Where the ranges of the lane's rows that are in the selected steps begin, and end."""
        steps, chosen = core.summary.steps, self.view.step_mask(core)
        if lane.kind in (lanes.OP, lanes.SCOPE):
            events = steps.events(chosen)
            return [np.searchsorted(lane.source, rows.astype(np.int32)) for rows in events]
        if lane.kind == lanes.PROGRAM:
            rows = np.flatnonzero(self.view.in_steps(core, core.summary.launch_step))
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
