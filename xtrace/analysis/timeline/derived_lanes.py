"""The lanes that no event stands for: the turns of loops, and the critical path."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from xtrace.analysis.loops import LoopId, find_loops, kind_of
from xtrace.analysis.timeline.lanes import PATH, TURN, Lane, labelled_lane
from xtrace.analysis.waiting import stretches
from xtrace.analysis.waiting.stretches import Stretches
from xtrace.analysis.waiting.windows import covering, drawn_rows
from xtrace.base.arrays import Ints, ints, join
from xtrace.base.interned import Interned
from xtrace.base.intervals import Spans
from xtrace.base.memo import remembered
from xtrace.store.backends.model import Timeline
from xtrace.store.merge.model import Core, Merged
from xtrace.store.merge.view import View
from xtrace.store.reduce.turns import find_turns

_MOST_DEPTH = 2


def turn_lanes(whole: View, core: Core, timeline: Timeline) -> Iterator[Lane]:
    """One for each depth of loops. A scan over layers goes by its layers, in both passes."""
    listed = {loop.id: loop for loop in find_loops(whole) if loop.is_listed}
    by_depth: dict[int, list[tuple[Ints, Ints, Interned[str]]]] = defaultdict(list)
    for turns in find_turns(timeline):
        program = whole.merged.ops.program[core.op_rows[timeline.op[turns.events[0]]]]
        loop = listed.get(LoopId(program, turns.key[1]))
        if loop and len(loop.id.loops) <= _MOST_DEPTH:
            kind, start = kind_of(whole, loop), timeline.start[turns.events]
            end = np.maximum.reduceat(start + timeline.span[turns.events], turns.first)
            names = Interned.of(
                f"layer {kind.layer(turn, loop.most)}" if kind.has_layers else f"turn {turn}"
                for turn in range(loop.most)
            )
            by_depth[len(loop.id.loops)].append((start[turns.first], end, names.take(turns.number)))
    for level, depth in enumerate(sorted(by_depth)):
        starts, ends, labels = zip(*by_depth[depth], strict=True)
        order = np.argsort(join(starts), kind="stable")
        spans = Spans(join(starts)[order], join(ends)[order])
        yield labelled_lane(
            TURN, "Loops", level, spans, labels[0].followed_by(*labels[1:]).take(order)
        )


def path_lanes(merged: Merged, capture: int, core: Core | None) -> Iterator[Lane]:
    """The stretches of the critical path on this core, or without one on this host."""
    path = _path(merged)
    if core:
        is_own = ~path.is_on_host & (path.core == merged.cores.index(core))
    else:
        is_own = path.is_on_host & (ints(c.capture for c in merged.cores)[path.core] == capture)
    if not len(rows := np.flatnonzero(is_own)):
        return
    rows = rows[np.argsort(path.start[rows], kind="stable")]
    spanning = stretches.spanning_annotations(merged)
    names = path.doing.take(rows).map(lambda doing: stretches.name_of(doing, spanning))
    start, end = path.start[rows], (path.start + path.length)[rows]
    opens = np.append(True, (start[1:] != end[:-1]) | (np.diff(names.codes) != 0))
    spans = Spans(start[opens], end[np.append(opens[1:], True)]).shifted(-merged.offsets[capture])
    yield labelled_lane(PATH, "Critical", 0, spans, names.take(np.flatnonzero(opens)))


@remembered
def _path(merged: Merged) -> Stretches:
    return stretches.measured(merged, covering(merged, drawn_rows(merged)))
