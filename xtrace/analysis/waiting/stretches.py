"""Critical paths as plain columns, whichever graphs they came from."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from xtrace.analysis.waiting.graph import COMMUNICATION, COMPUTE, GAP, HOST, PACE, Graph
from xtrace.analysis.waiting.paths import Path, measured_path
from xtrace.analysis.waiting.windows import Part, windows
from xtrace.base.arrays import Flags, Floats, Ints, ints, join
from xtrace.base.interned import Interned
from xtrace.store.merge.model import Merged
from xtrace.store.reduce.activity import ANNOTATION, UNEXPLAINED
from xtrace.store.reduce.model import Cause, Doing

# Each stands for the device's own work, so that every stretch has a doing.
COMPUTING = Doing(Cause("compute", "compute"))
COMMUNICATING = Doing(Cause("communication", "communication"))
_OWN_ACTIVITIES = ("compute", "communication", "compile", "unknown")


class Stretches(NamedTuple):
    """By step and time."""

    step: Ints  # a row of the windows
    start: Ints  # in the run's clock
    length: Ints
    core: Ints  # a position among the run's; for the host, that of its first core
    doing: Interned[Doing]
    op: Ints  # of communication, or else -1
    is_on_host: Flags


def activity_of(doing: Doing) -> str:
    return doing.cause.kind if doing.cause.kind in _OWN_ACTIVITIES else "host"


def name_of(doing: Doing, spanning: frozenset[str]) -> str:
    """An annotation around whole steps says less than the function under it."""
    if doing.cause.kind == ANNOTATION and doing.annotation in spanning:
        return doing.function or doing.cause.name
    return "no annotation" if doing.cause == UNEXPLAINED else doing.cause.name


def spanning_annotations(merged: Merged) -> frozenset[str]:
    return frozenset(name for core in merged.cores for name in core.summary.launching_annotations)


def measured(merged: Merged, graphs: Iterable[tuple[Graph, Ints]]) -> Stretches:
    """Each graph comes with the steps that are wanted of it."""
    found = windows(merged)
    return joined(
        merged,
        (
            (graph, rows, measured_path(graph, found.start[rows], found.stop[rows]))
            for graph, rows in graphs
        ),
    )


def of_sample(merged: Merged, parts: Sequence[Part]) -> tuple[Stretches, Floats]:
    """Also gives each step of the run its weight in the sample."""
    weight = np.zeros(len(windows(merged).number))
    for part in parts:
        weight[part.rows] = part.weight
    return measured(merged, (part[:2] for part in parts)), weight


def joined(merged: Merged, paths: Iterable[tuple[Graph, Ints, Path]]) -> Stretches:
    position = {core: row for row, core in enumerate(merged.cores)}
    doings, parts = {COMPUTING: COMPUTE, COMMUNICATING: COMMUNICATION}, []
    for graph, rows, path in paths:
        known = ints(doings.setdefault(doing, len(doings)) for doing in graph.doings)
        kinds = np.where(path.kind == PACE, HOST, path.kind)
        is_away = (kinds == HOST) | (kinds == GAP)
        start, end = (np.round(times).astype(np.int64) for times in (path.start, path.end))
        parts.append(
            (
                rows[path.step],
                start + graph.origin,
                end - start,
                ints(map(position.__getitem__, graph.cores))[path.lane],
                np.where(is_away, known[path.what * is_away], path.kind),
                np.where(path.kind == COMMUNICATION, path.what, -1),
                kinds,
            )
        )
    step, start, length, core, doing, op, kind = (join([p[n] for p in parts]) for n in range(7))
    named = Interned(doing.astype(np.int32), list(doings))
    return Stretches(step, start, length, core, named, op, kind == HOST)
