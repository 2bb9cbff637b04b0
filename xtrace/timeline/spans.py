"""Single spans of a timeline: the facts about one, and the next one that a search finds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace.analyses import efficiency
from xtrace.analyses.hierarchy import hierarchy
from xtrace.arrays import Flags, Ints, join
from xtrace.backends.model import Op
from xtrace.merge.view import View
from xtrace.scopes import PHASES
from xtrace.timeline import lanes, store
from xtrace.timeline.lanes import Lane
from xtrace.timeline.store import Built, Focus, LaneStore


class Place(NamedTuple):
    group: str
    lane: int
    row: int


class Match(NamedTuple):
    place: Place
    number: int  # from 1, among those of its group
    of: int


class Span(NamedTuple):
    """Times are picoseconds. `all_*` are over the spans of the same name in the same group."""

    kind: str
    level: int
    core: int | None  # None on a host
    name: store.Name
    start: int
    length: int
    duration: int  # what it counts for
    all_count: int
    all_total: int
    self_time: int | None = None
    all_self: int | None = None
    all_share: float | None = None  # of the core's op self time
    step: int | None = None
    phase: str = ""
    op: Op | None = None
    peak_flops_share: float = np.nan
    peak_bandwidth_share: float = np.nan
    is_past_peak: bool = False  # then the share of that peak is NaN


def span_at(whole: View, built: Built, position: int, row: int) -> Span:
    lane, core = built.lanes[position], built.group.core
    key, source = int(lane.key[row]), int(lane.source[row])
    length = int(lane.length(np.array(row)))
    name = store.name(whole, built, lane, key)
    start, core_id = int(lane.start[row]) + built.group.offset, core.id if core else None
    span = Span(lane.kind, lane.level, core_id, name, start, length, length, 1, 0)
    if core is None or built.timeline is None or lane.kind not in (lanes.OP, lanes.SCOPE):
        same = [
            other.length(np.flatnonzero((other.key == key) | (lane.kind == lanes.STEP)))
            for other in built.lanes
            if other.kind == lane.kind
        ]
        return span._replace(all_count=len(join(same)), all_total=int(join(same).sum()))
    times = core.summary.op_times
    step = int(core.summary.steps.of_events(np.array([source]))[0])
    span = span._replace(step=int(core.step_numbers[step]) if step >= 0 else None)
    everything = max(int(times.self_time.sum()), 1)
    if lane.kind == lanes.SCOPE:
        module, phase = divmod(key, len(PHASES))
        tree, per_op = hierarchy(whole), np.zeros(len(whole.merged.ops), np.int64)
        np.add.at(per_op, core.op_rows, times.self_time)
        total = int(tree.total(per_op)[module])
        return span._replace(
            phase=PHASES[phase],
            all_count=int((lane.key // len(PHASES) == module).sum()),
            all_total=total,
            all_self=int(tree.own(per_op)[module]),
            all_share=total / everything,
        )
    rates = efficiency.rates(
        whole, efficiency.work(whole).summed(lambda per_op: per_op[core.op_rows[[key]]])
    )
    return span._replace(
        length=int(built.timeline.span[source]),
        duration=int(built.timeline.duration[source]),
        self_time=int(built.timeline.self_time[source]),
        all_count=int(times.executions[key]),
        all_total=int(times.total[key]),
        all_self=int(times.self_time[key]),
        all_share=int(times.self_time[key]) / everything,
        phase=built.timeline.ops[key].phase,
        op=built.timeline.ops[key],
        peak_flops_share=float(rates["peak_flops_share"][0]),
        peak_bandwidth_share=float(rates["peak_bandwidth_share"][0]),
        is_past_peak=bool(rates["past_peak"][0]),
    )


def next_match(
    lane_store: LaneStore, focus: Focus, after: Place | None, forward: bool
) -> Match | None:
    """Walks a group's matches by time, then goes on to the next group, and around."""
    order = list(store.groups(focus.view).values())[:: 1 if forward else -1]
    ids = [group.id for group in order]
    at = ids.index(after.group) if after and after.group in ids else 0
    for turn, group in enumerate([*order[at:], *order[: at + 1]]):
        if group.core and not focus.ops[group.core.op_rows].any():
            continue
        [built] = lane_store.get([group])
        rows = [_matches(focus, built, lane) for lane in built.lanes]
        start = join([lane.start[own] for lane, own in zip(built.lanes, rows, strict=True)])
        position = np.repeat(np.arange(len(rows)), [len(own) for own in rows])
        by_time = np.argsort(start, kind="stable")
        number = 0 if forward else len(start) - 1
        if turn == 0 and after and after.group == group.id:
            time = built.lanes[after.lane].start[after.row]
            tied = (start == time) & (
                (position < after.lane)
                | ((position == after.lane) & (join(rows) < after.row + forward))
            )
            number = int(((start < time) | tied).sum()) - (not forward)
        if 0 <= number < len(start):
            found = by_time[number]
            place = Place(group.id, int(position[found]), int(join(rows)[found]))
            return Match(place, number + 1, len(start))
    return None


def _matches(focus: Focus, built: Built, lane: Lane) -> Ints:
    """A module matches once, at its outermost level that holds the text."""
    core = built.group.core
    keys: Flags
    if core is None and built.host:
        keys = focus.holding(built.host.labels)
    elif core and lane.kind == lanes.OP:
        keys = (focus.named_ops & focus.ops)[core.op_rows]
    elif lane.kind == lanes.SCOPE:
        named = focus.named_modules
        outermost = named & ~np.append(named, False)[hierarchy(focus.view).parent]
        keys = np.repeat(outermost, len(PHASES)) & focus.scopes
    else:
        return np.empty(0, np.int64)
    return np.flatnonzero(focus.by_key(lane, keys, core)(0, len(lane.start)))
