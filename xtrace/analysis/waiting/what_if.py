"""The steps of a series, replayed with ops made faster or with causes taken away."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import NamedTuple

import numpy as np

from xtrace.analysis.steps import step_time
from xtrace.analysis.waiting import edits, stretches
from xtrace.analysis.waiting.building import host_offset
from xtrace.analysis.waiting.events import time_saved
from xtrace.analysis.waiting.graph import COMPUTE, Graph
from xtrace.analysis.waiting.replay import Edit, replay, replayed_path
from xtrace.analysis.waiting.slow_steps import time_by_activity
from xtrace.analysis.waiting.windows import THOROUGH_SIZE, Part, basis_rows, sample, windows
from xtrace.base.arrays import PS_PER_US, Floats, Ints, flags, group_rows, join
from xtrace.base.errors import XtraceError
from xtrace.base.intervals import Spans
from xtrace.base.module_filter import ModuleFilter
from xtrace.base.wording import some
from xtrace.store.backends import host_roles
from xtrace.store.backends.model import Timeline
from xtrace.store.merge import rescan
from xtrace.store.merge.model import Core, Merged
from xtrace.store.merge.view import View
from xtrace.store.reduce.activity import ANNOTATION, PYTHON
from xtrace.store.reduce.model import Doing
from xtrace.store.reduce.origins import without_variant

CAUSES = ("straggler", "communication", "pauses", "host")


class Limit(NamedTuple):
    """A part of the replayed steps' critical path."""

    activity: str
    name: str
    time_us: float  # per step
    share: float


class Replayed(NamedTuple):
    baseline_us: float  # this and the next are medians
    step_us: float
    baseline_mean_us: float
    mean_us: float
    steps: int  # that were replayed
    limits: list[Limit]  # the largest first


def what_if(view: View, faster: Mapping[str, float], without: Sequence[str]) -> Replayed:
    merged, step = view.merged, step_time(view)
    merged.require_times("steps to replay")
    if step is None or not len(rows := basis_rows(view)):
        raise XtraceError(
            f"{merged.run or merged.captures[0].blob.name}: no complete step is selected, so there "
            "is none to replay. Record a few whole steps, or select others."
        )
    found, parts = windows(merged), sample(merged, rows, THOROUGH_SIZE)
    share = _shares(merged, faster)
    if "host" in without:
        share[merged.ops.waits_for_host] = 1
    changes = [_faster(merged, parts, share), edits.quicker_collectives(merged, share)]
    # The last two even out what the others leave.
    for cause in sorted(dict.fromkeys(without), key=lambda own: own in ("straggler", "pauses")):
        changes += _without(view, cause)
    result = replay(merged, parts, changes)
    before = found.length[result.rows].astype(float)
    after = before - result.saved
    lengths = found.length[rows] / PS_PER_US
    median, mean = float(np.percentile(lengths, 50)), float(lengths.mean())
    if not math.isnan(step.median_us) and view.selection.cores is None:
        median, mean = step.median_us, step.mean_us
    gain = max(_median(before, result.weight) - _median(after, result.weight), 0)
    return Replayed(
        baseline_us=median,
        step_us=max(median - gain / PS_PER_US, 0),
        baseline_mean_us=mean,
        mean_us=max(mean - result.mean_saving / PS_PER_US, 0),
        steps=len(result.rows),
        limits=_limits(merged, parts, result.graphs),
    )


def _median(values: Floats, weight: Floats) -> float:
    order = np.argsort(values)
    middles = np.cumsum(weight[order]) - weight[order] / 2
    return float(np.interp(weight.sum() / 2, middles, values[order]))


def _shares(merged: Merged, faster: Mapping[str, float]) -> Floats:
    """Of its time that each op loses. Of several patterns that find it, the fastest counts."""
    ops, share = merged.ops, np.zeros(len(merged.ops))
    for pattern, factor in faster.items():
        if isinstance(factor, bool) or not isinstance(factor, Real) or not float(factor) >= 1:
            raise XtraceError(
                f"{pattern} cannot be {factor!r} times as fast. Give a number from 1 up."
            )
        wanted = ModuleFilter.of(pattern, ops.module.values)
        is_found = ops.module.where(wanted.passes) | ops.op.where(re.compile(wanted.pattern).match)
        if not is_found.any():
            raise XtraceError(
                f"No module or op matches {pattern!r}. The tables `modules` and `ops` list them."
            )
        share[is_found] = np.maximum(share[is_found], 1 - 1 / factor)
    return share


def _faster(merged: Merged, parts: Sequence[Part], share: Floats) -> Edit:
    share = share * ~merged.ops.is_collective
    graphs = list({id(part.graph): part.graph for part in parts}.values())
    saved = {id(graph): np.zeros(len(graph.length)) for graph in graphs}
    asked: dict[Core, list[tuple[Graph, Ints]]] = defaultdict(list)
    for graph in graphs if share.any() else ():
        rows = np.flatnonzero(graph.edges.kind == COMPUTE)
        for own in (rows[each] for each in group_rows(graph.edges.lane[rows])):
            asked[graph.cores[graph.edges.lane[own[0]]]].append((graph, own))

    def job(core: Core) -> Callable[[Timeline], Floats]:
        start = join([graph.edges.start[rows] for graph, rows in asked[core]])
        end = join([graph.edges.end[rows] for graph, rows in asked[core]])
        return partial(time_saved, Spans(start, end).shifted(-core.offset), share[core.op_rows])

    for core, times in rescan.each_timeline(merged, list(asked), job):
        for graph, rows in asked[core]:
            saved[id(graph)][rows], times = times[: len(rows)], times[len(rows) :]
    return lambda graph, length: edits.less(length, saved[id(graph)])


def _without(view: View, cause: str) -> list[Edit]:
    merged = view.merged
    if cause == "straggler":
        return [edits.without_late_cores(merged), edits.without_late_hosts(merged)]
    if cause == "communication":
        return [edits.without_communication]
    if cause == "host":
        return [edits.without_doings(merged, lambda _: True)]
    if cause == "pauses":
        found = windows(merged)
        typical = np.flatnonzero((found.series == view.basis.series) & ~found.is_slow)
        return [edits.without_pauses(merged, sample(merged, typical, THOROUGH_SIZE)[0].graph)]
    doings = {doing for capture in merged.captures for doing in capture.host.activity.doings}

    def is_named(doing: Doing) -> bool:
        return cause in _names(doing)

    if any(is_named(doing) and not _may_hold_others(doing, cause) for doing in doings):
        return [edits.without_doings(merged, is_named)]
    return [lambda graph, length: edits.without_spans(_spans(merged, graph, cause))(graph, length)]


def _names(doing: Doing) -> tuple[str, ...]:
    function = doing.function.partition(" (")[0]
    short = function.rpartition(".")[2]
    return doing.cause.name, doing.function, function, short, doing.library.partition(" (")[0]


def _may_hold_others(doing: Doing, name: str) -> bool:
    """Only the innermost annotation is kept, so one around others needs the host's events."""
    return doing.cause.kind == ANNOTATION and doing.cause.name == name


def _spans(merged: Merged, graph: Graph, name: str) -> dict[int, Spans]:
    found = {}
    for capture in dict.fromkeys(core.capture for core in graph.cores):
        host = rescan.host_of(merged, capture)
        is_named = flags(name in (label, without_variant(label)) for label in host.labels)
        rows = is_named[host.label] & (host.role != host_roles.STEP)
        if rows.any():
            spans = Spans(host.start[rows], host.end[rows]).union()
            found[capture] = spans.shifted(host_offset(merged, capture))
    doings = [doing for capture in merged.captures for doing in capture.host.activity.doings]
    known = sorted({d.cause.name for d in doings if d.cause.kind in (ANNOTATION, PYTHON)})
    if not found and name not in known:
        spans_text = f", or a span of the host: {some(known, 8)}" if known else ""
        raise XtraceError(
            f"The run has no {name!r} to do without. Use {', '.join(CAUSES)}{spans_text}."
        )
    return found


def _limits(merged: Merged, parts: Sequence[Part], graphs: Sequence[Graph]) -> list[Limit]:
    weight, paths = np.zeros(len(windows(merged).number)), []
    for part, graph in zip(parts, graphs, strict=True):
        weight[part.rows] = part.weight
        paths.append((graph, part.rows, replayed_path(merged, part, graph)))
    times = time_by_activity(merged, stretches.joined(merged, paths), weight)
    whole = sum(times.values())
    found = [Limit(*key, time / PS_PER_US, time / whole) for key, time in times.items() if time > 0]
    return sorted(found, key=lambda limit: -limit.time_us)
