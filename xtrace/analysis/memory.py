"""What holds each program's memory at its peak: by module, and buffer by buffer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from xtrace.analysis.hierarchy import Hierarchy
from xtrace.analysis.peaks import peaks
from xtrace.base.arrays import flags, ints, ratio
from xtrace.base.interned import Interned
from xtrace.base.memo import remembered
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.hlo.buffers.contents import Buffer
from xtrace.hlo.buffers.footprint import Footprint
from xtrace.hlo.buffers.kinds import KINDS
from xtrace.hlo.buffers.replay import MAIN_MEMORY, ContradictionError, replay_of
from xtrace.hlo.identity import ProgramKey
from xtrace.store.merge.model import Merged
from xtrace.store.merge.programs import programs_of
from xtrace.store.merge.selection import Selection
from xtrace.store.merge.view import View


def footprint(merged: Merged, key: ProgramKey, space: int = MAIN_MEMORY) -> Footprint:
    """Of a program that has a peak. Raises `ContradictionError` only for another space."""
    return _footprint(merged, key, space)


@remembered
def _footprint(merged: Merged, key: ProgramKey, space: int) -> Footprint:
    programs = programs_of(merged)
    if (replay := replay_of(programs[key], space)) is None:
        raise ContradictionError("is missing")
    return Footprint(programs[key], replay, programs.names(key))


def is_selected(selection: Selection, buffer: Buffer) -> bool:
    return selection.has_module(buffer.module) and selection.has_phase(buffer.phase)


class Live:
    """The selected buffers of one program at one point of its schedule."""

    def __init__(self, key: ProgramKey, held: Footprint, point: int, selection: Selection) -> None:
        self.key = key
        self.all_bytes = int(held.replay.live_bytes[point])  # whatever the selection
        self.buffers = [each for each in held.live_at(point) if is_selected(selection, each)]

    def buffer_columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = {
            name: [getattr(buffer, name) for buffer in self.buffers] for name in Buffer._fields
        }
        columns["program"] = [self.key.label] * len(self.buffers)
        columns["peak_share"] = ratio(ints(columns["bytes"]), self.all_bytes)
        return columns

    def module_columns(self) -> dict[str, Any]:
        tree = Hierarchy(Interned.of(buffer.module for buffer in self.buffers))
        sizes = ints(buffer.bytes for buffer in self.buffers)
        total = tree.total(sizes)
        rows = tree.tree_order(np.arange(len(tree)), total)
        columns = {
            "program": [self.key.label] * len(rows),
            "module": tree.paths_of(rows),
            "depth": tree.depth[rows],
            "self_bytes": tree.own(sizes)[rows],
            "total_bytes": total[rows],
            "peak_share": ratio(total[rows], self.all_bytes),
            "padding_bytes": tree.total(ints(each.padding_bytes for each in self.buffers))[rows],
        }
        for kind in KINDS:
            is_of_kind = flags(buffer.kind == kind for buffer in self.buffers)
            columns[kind_column(kind)] = tree.total(np.where(is_of_kind, sizes, 0))[rows]
        return columns


def kind_column(kind: str) -> str:
    return f"{kind.replace('-', '_')}_bytes"


@remembered
def memory(view: View) -> Rows:
    return _joined("memory", [live.module_columns() for live in _at_peaks(view)])


@remembered
def buffers(view: View) -> Rows:
    return _joined("buffers", [live.buffer_columns() for live in _at_peaks(view)])


def _at_peaks(view: View) -> Iterator[Live]:
    for peak in peaks(view):
        held = footprint(view.merged, peak.program)
        yield Live(peak.program, held, held.replay.peak_point, view.selection)


def _joined(table: str, parts: Sequence[Mapping[str, Any]]) -> Rows:
    columns: dict[str, list[Any]] = defaultdict(list)
    for part in parts:
        for name, values in part.items():
            columns[name].extend(values)
    return Rows.of_columns(TABLES[table], columns)
