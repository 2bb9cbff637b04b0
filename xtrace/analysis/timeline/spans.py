"""The facts about one span of a timeline: an op, a module's pass, a step or an idle gap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xtrace.analysis import efficiency
from xtrace.analysis.hierarchy import hierarchy
from xtrace.analysis.timeline import lanes, store
from xtrace.analysis.timeline.lanes import Lane
from xtrace.analysis.timeline.names import Name, names
from xtrace.analysis.timeline.store import Built
from xtrace.analysis.tracks import Passes
from xtrace.base.arrays import Ints, ints, join, sum_by
from xtrace.base.intervals import Spans
from xtrace.hlo.scopes import PHASES
from xtrace.store.backends.model import Op, Timeline
from xtrace.store.merge import rescan
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View
from xtrace.store.reduce.core import charge_gaps

SAME_LENGTH = 0.01  # an op is drawn as long as it counts for if they differ by less than this


class Place(NamedTuple):
    group: str
    lane: int
    row: int


class Gap(NamedTuple):
    causes: list[tuple[str, int]]  # as in the table `idle`, the longest first
    after_op: str
    before_op: str


class WholePass(NamedTuple):
    start: int
    pieces: int
    stretches: int
    chosen: int  # from 1, among its stretches


class Span(NamedTuple):
    """Times are picoseconds. `all_*` are over the spans of the same name in the same group.

    For a module `row`, `start`, `length` and `pieces` are of a stretch, `all_*` of its passes of
    that phase, and the rest of one pass.
    """

    kind: str
    level: int
    core: int | None  # None on a host
    name: Name
    row: int  # of a stretch, that of its first piece
    start: int
    length: int  # in the clock of the timeline
    duration: int  # what it counts for
    all_count: int = 0
    all_total: int = 0
    self_time: int | None = None
    all_self: int | None = None
    all_share: float | None = None  # of the core's op self time
    step: int | None = None
    period: int | None = None  # of a step
    op_time: int | None = None  # this and the next two are of a pass
    all_op_time: int | None = None
    pieces: Spans | None = None
    whole_pass: WholePass | None = None
    gap: Gap | None = None
    op: Op | None = None
    peak_flops_share: float = np.nan
    peak_bandwidth_share: float = np.nan
    is_past_peak: bool = False  # then the share of that peak is NaN


def first_piece(lane: Lane, row: int) -> int:
    if lane.stretches is None:
        return row
    return int(lane.stretches().first_span[lane.stretches().of_span[row]])


def beside(built: Built, place: Place, forward: bool) -> Place:
    lane = built.by_position[place.lane]
    rows: Sequence[int] | Ints = range(len(lane.start))
    at = place.row
    if lane.stretches:
        rows, at = lane.stretches().first_span, int(lane.stretches().of_span[at])
    return place._replace(row=int(rows[min(max(at + (1 if forward else -1), 0), len(rows) - 1)]))


def span_at(whole: View, built: Built, position: int, row: int) -> Span:
    lane, core, timeline = built.by_position[position], built.group.core, built.timeline
    row = first_piece(lane, row)
    key, source = int(lane.key[row]), int(lane.source[row])
    duration = int(store.durations(built, lane, np.array(row)))
    [name], start = (
        names(whole, built, lane, ints([key])),
        int(lane.start[row]) + built.group.offset,
    )
    core_id = core.id if core else None
    span = Span(lane.kind, lane.level, core_id, name, row, start, duration, duration)
    if core is None or timeline is None:
        return _among_its_kind(span, built, key)
    if lane.kind == lanes.IDLE:
        return _gap(span, whole, core, timeline)
    if lane.kind == lanes.STEP:
        return _step(span, core, source)
    if lane.kind not in (lanes.OP, lanes.SCOPE):
        return _among_its_kind(span, built, key)
    span = span._replace(step=_step_number(core, core.summary.steps.of_events(ints([source]))))
    if lane.passes is not None:
        return _pass(span, whole, core, lane, lane.passes)
    return _op(span, whole, core, timeline, source)


def _step_number(core: Core, rows: Ints) -> int | None:
    return int(core.step_numbers[rows[0]]) if rows[0] >= 0 else None


def _among_its_kind(span: Span, built: Built, key: int) -> Span:
    same = [
        store.durations(built, lane, np.flatnonzero(lane.key == key))
        for lane in built.lanes
        if lane.kind == span.kind and (lane.labels is None or lane.level == span.level)
    ]
    return span._replace(all_count=len(join(same)), all_total=int(join(same).sum()))


def _step(span: Span, core: Core, row: int) -> Span:
    """Means over steps are for the reports to state, since they leave some steps out."""
    steps = core.summary.steps
    return span._replace(period=int(steps.period[row]) if steps.has_period[row] else None)


def _gap(span: Span, whole: View, core: Core, timeline: Timeline) -> Span:
    steps, start = core.summary.steps, ints([span.start - core.offset])
    host = rescan.host_of(whole.merged, core.capture)
    idle = charge_gaps(timeline, host, steps, Spans(start, start + span.length))
    times = sum_by(idle.cause, idle.time, len(idle.causes))
    longest = np.argsort(-times, kind="stable")[: np.count_nonzero(times)].tolist()
    following = int(np.searchsorted(timeline.start, start[0], "right"))
    last = int((timeline.start[:following] + timeline.span[:following]).argmax())
    gap = Gap(
        [(idle.causes[cause].name, int(times[cause])) for cause in longest],
        *(timeline.ops[timeline.op[event]].op for event in (last, following)),
    )
    step = Spans(steps.start, steps.stop - 1).holding(start)
    return span._replace(gap=gap, step=_step_number(core, step))


def _pass(span: Span, whole: View, core: Core, lane: Lane, passes: Passes) -> Span:
    assert lane.of_pass is not None and lane.stretches is not None
    key, own = lane.key[span.row], lane.of_pass[span.row]
    alike, stretches = lane.key[passes.first_span] == key, lane.stretches()
    stretch = stretches.of_span[span.row]
    rows = np.flatnonzero(stretches.of_span == stretch)
    is_of_pass = lane.of_pass[stretches.first_span] == own
    start, self_time = lane.start[rows] + core.offset, core.summary.op_times.self_time
    scope = hierarchy(whole).of_op * len(PHASES) + whole.merged.ops.phase_number
    all_op_time = int(passes.op_time[alike].sum())
    return span._replace(
        length=int(stretches.length[stretch]),
        whole_pass=WholePass(
            int(lane.start[passes.first_span[own]]) + core.offset,
            int(passes.pieces[own]),
            int(is_of_pass.sum()),
            int(is_of_pass[: stretch + 1].sum()),
        ),
        op_time=int(passes.op_time[own]),
        pieces=Spans(start, start + lane.length(rows)),
        all_count=int(alike.sum()),
        all_total=int(passes.length[alike].sum()),
        all_op_time=all_op_time,
        all_self=int(self_time[scope[core.op_rows] == key].sum()),
        all_share=all_op_time / max(int(self_time.sum()), 1),
    )


def _op(span: Span, whole: View, core: Core, timeline: Timeline, event: int) -> Span:
    times, key = core.summary.op_times, int(timeline.op[event])
    rates = efficiency.rates(
        whole, efficiency.work(whole).summed(lambda per_op: per_op[core.op_rows[[key]]])
    )
    return span._replace(
        length=int(timeline.span[event]),
        self_time=int(timeline.self_time[event]),
        all_count=max(round(times.executions[key] / timeline.ops[key].kernels), 1),
        all_total=int(times.total[key]),
        all_self=int(times.self_time[key]),
        all_share=int(times.self_time[key]) / max(int(times.self_time.sum()), 1),
        op=timeline.ops[key],
        peak_flops_share=float(rates["peak_flops_share"][0]),
        peak_bandwidth_share=float(rates["peak_bandwidth_share"][0]),
        is_past_peak=bool(rates["past_peak"][0]),
    )
