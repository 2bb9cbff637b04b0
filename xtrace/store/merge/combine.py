"""Joins reduced captures: one clock, one numbering of cores and steps, one table of ops."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np

from xtrace.base import limits
from xtrace.base.arrays import Codes, one_copy
from xtrace.base.notes import Note
from xtrace.base.wording import natural_key
from xtrace.hlo.identity import RunLabels
from xtrace.store.backends.model import SPARSE_CORE
from xtrace.store.merge.model import Core, Merged
from xtrace.store.merge.step_numbers import number_steps
from xtrace.store.reduce.model import CaptureSummary, CoreSummary
from xtrace.store.reduce.op_table import OpTable

_NO_CORE = -1
_UNALIGNED = Note(
    "unaligned-clocks",
    "Not every capture has its start time, so their clocks are not aligned on timelines.",
)


def combine(captures: list[CaptureSummary]) -> Merged:
    captures = sorted(captures, key=_place)
    offsets = _offsets(captures)
    labels = RunLabels(key for capture in captures for key in capture.programs)
    ops, run_rows = _all_ops(captures)
    ops = replace(ops, program=ops.program.map(labels.labelled))
    for capture in captures:
        _relabel(capture, labels)
    known_rows: dict[bytes, Codes] = {}  # most cores run the same ops, and share one array

    def as_core(core_id: int, index: int, summary: CoreSummary) -> Core:
        op_rows = one_copy(run_rows[index][summary.op_rows], known_rows)
        computed = not ops.is_copy[op_rows].all()
        host = captures[index].hostname
        return Core(core_id, index, host, offsets[index], summary, op_rows, computed)

    planes = [
        (index, summary)
        for index, capture in enumerate(captures)
        for summary in sorted(capture.cores, key=lambda core: core.device.ordinal or 0)
        if summary.device.kind != SPARSE_CORE
    ]
    global_ids = [summary.device.global_id for _, summary in planes if summary.has_ops]
    has_global_ids = None not in global_ids and 0 < len(global_ids) == len(set(global_ids))
    if len(captures) > 1:  # a process also lists the GPUs that its neighbours use
        planes.sort(key=lambda plane: not plane[1].has_ops)
    listed = [
        as_core(core_id, index, summary)
        for position, (index, summary) in enumerate(planes)
        if (core_id := summary.device.global_id if has_global_ids else position) is not None
    ]
    cores = sorted((core for core in listed if core.summary.has_ops), key=lambda core: core.id)
    number_steps(cores)

    owners = {(core.capture, core.summary.device.ordinal): core.id for core in listed}
    sparse = [
        as_core(owners.get((index, summary.device.ordinal), _NO_CORE), index, summary)
        for index, capture in enumerate(captures)
        for summary in capture.cores
        if summary.device.kind == SPARSE_CORE and summary.has_ops
    ]
    empty = [core for core in listed if not core.summary.has_ops]
    merged = Merged(captures, offsets, ops, cores, empty, sparse, has_global_ids, labels)
    if len(captures) > 1 and merged.has_times and not all(capture.start_ns for capture in captures):
        merged.notes.append(_UNALIGNED)
    if len(captures) > 1:
        from xtrace.store.merge.alignment import align

        align(merged)
    return merged


def _relabel(capture: CaptureSummary, labels: RunLabels) -> None:
    labelled = labels.labelled
    capture.peaks = {labelled(key): peak for key, peak in capture.peaks.items()}
    capture.assigned_devices = {labelled(k): ids for k, ids in capture.assigned_devices.items()}
    for core in capture.cores:
        core.launches.programs = list(map(labelled, core.launches.programs))


def _all_ops(captures: list[CaptureSummary]) -> tuple[OpTable, list[Codes]]:
    """The run's ops, and where each capture's are among them."""
    ops = captures[0].ops
    found = [np.arange(len(ops), dtype=np.int32)]
    waiting: list[OpTable] = []
    places, size = [0], 0
    for before, capture in pairwise(captures):
        if not capture.has_ops_of(before):
            waiting.append(capture.ops)
            size += len(waiting[-1])
        places.append(len(found) + len(waiting) - 1)
        # A union goes through all the ops so far, so the small tables of a dump wait for others.
        if waiting and (2 * size >= len(ops) or capture is captures[-1]):
            ops, rows = ops.union(waiting)
            found, waiting, size = found + rows, [], 0
    return ops, [found[place] for place in places]


def _place(capture: CaptureSummary) -> tuple[object, ...]:
    rank = capture.manifest.rank if capture.manifest else -1
    return rank, natural_key(capture.hostname), natural_key(capture.blob.name)


def _offsets(captures: list[CaptureSummary]) -> list[int]:
    origin = min((capture.start_ns for capture in captures if capture.start_ns), default=0)
    return [min(((c.start_ns or origin) - origin) * 1000, limits.MAX_TIME_PS) for c in captures]
