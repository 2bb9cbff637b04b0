"""Walks through what a search finds. A module is found once for each stretch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from xtrace.analysis.timeline import lanes, store
from xtrace.analysis.timeline.focus import Focus
from xtrace.analysis.timeline.spans import Place, first_piece
from xtrace.analysis.timeline.store import Built, Group, LaneStore
from xtrace.base.arrays import Array, Flags, Ints, join

_KINDS = (lanes.OP, lanes.SCOPE, lanes.PROGRAM, lanes.STEP, lanes.LOST, lanes.IDLE)


class SearchMatch(NamedTuple):
    place: Place
    number: int  # from 1, among those of its group
    of: int


class Viewport(NamedTuple):
    """What the user sees: groups from the top, and times of the run's clock."""

    groups: Sequence[str]
    begin: int
    end: int


class _Found(NamedTuple):
    """The matches of one group by time, in the run's clock."""

    built: Built
    start: Ints
    end: Ints
    lane: Ints
    row: Ints

    def match(self, at: int) -> SearchMatch:
        place = Place(self.built.group.id, int(self.lane[at]), int(self.row[at]))
        return SearchMatch(place, int(at) + 1, len(self.start))


def next_match(
    lane_store: LaneStore, focus: Focus, after: Place | None, forward: bool
) -> SearchMatch | None:
    """Walks a group's matches by time, then goes on to the next group, and around."""
    groups = _around(focus, after.group if after else "", forward)
    if after and groups and groups[0].id == after.group:
        for found in _in_groups(lane_store, focus, groups[:1]):
            lane = found.built.by_position[after.lane]
            row = first_piece(lane, after.row)
            time = lane.start[row] + found.built.group.offset
            tied = (found.start == time) & (
                (found.lane < after.lane)
                | ((found.lane == after.lane) & (found.row < row + forward))
            )
            at = int(((found.start < time) | tied).sum()) - (not forward)
            if 0 <= at < len(found.start):
                return found.match(at)
        groups = [*groups[1:], groups[0]]
    for found in _in_groups(lane_store, focus, groups):
        return found.match(0 if forward else len(found.start) - 1)
    return None


def match_in_sight(
    lane_store: LaneStore, focus: Focus, sight: Viewport, forward: bool
) -> SearchMatch | None:
    """The first match in sight. If there is none, the nearest in the direction of the search."""
    known = store.groups(focus.view)
    seen = [known[group] for group in sight.groups if group in known]
    for found in _in_groups(lane_store, focus, seen):
        is_seen = (found.start < sight.end) & (found.end > sight.begin)
        for is_better in (_is_exact(focus, found), found.start >= sight.begin):
            is_seen = is_seen & is_better if (is_seen & is_better).any() else is_seen
        if is_seen.any():
            return found.match(np.flatnonzero(is_seen)[0 if forward else -1])
    others = _around(focus, seen[0].id if seen else "", forward)
    for found in _in_groups(lane_store, focus, [*seen, *(g for g in others if g not in seen)]):
        later = int(np.searchsorted(found.start, sight.begin if forward else sight.end))
        return found.match(min(later, len(found.start) - 1) if forward else max(later - 1, 0))
    return None


def _around(focus: Focus, first: str, forward: bool) -> list[Group]:
    order = list(store.groups(focus.view).values())[:: 1 if forward else -1]
    at = next((at for at, group in enumerate(order) if group.id == first), 0)
    return [*order[at:], *order[:at]]


def _in_groups(lane_store: LaneStore, focus: Focus, groups: Sequence[Group]) -> Iterator[_Found]:
    """The groups with any match. The lanes of a core that can have none are not built."""
    for group in groups if focus.text else ():
        core = group.core
        keys = {kind: focus.named_keys(core, kind) for kind in _KINDS} if core else {}
        if core and not focus.names_a_turn and not any(own.any() for own in keys.values()):
            continue
        [built] = lane_store.get([group])
        if built.host:
            keys[lanes.HOST] = focus.holding(built.host.labels)
        if len((found := _in_group(focus, built, keys)).start):
            yield found


def _in_group(focus: Focus, built: Built, keys: dict[str, Flags]) -> _Found:
    parts = []
    for position, lane in sorted(built.by_position.items()):
        named = keys[lane.kind] if lane.labels is None else focus.named_labels(lane)
        is_match = focus.by_key(lane, named, built.group.core)(0, len(lane.start))
        if lane.stretches is None:
            rows: Array = np.flatnonzero(is_match)
            length = lane.length(rows)
        else:
            stretches = lane.stretches()
            is_match = is_match[stretches.first_span]
            rows, length = stretches.first_span[is_match], stretches.length[is_match]
        start = lane.start[rows] + built.group.offset
        parts.append((start, start + length, np.full(len(rows), position), rows))
    columns = [join([part[column] for part in parts]) for column in range(4)]
    by_time = np.argsort(columns[0], kind="stable")
    return _Found(built, *(column[by_time] for column in columns))


def _is_exact(focus: Focus, found: _Found) -> Flags:
    is_exact, core = np.zeros(len(found.row), bool), found.built.group.core
    if core is None:
        return is_exact
    exact_ops = focus.exact_ops()[core.op_rows]
    for position, lane in enumerate(found.built.lanes):
        if lane.kind == lanes.OP:
            own = found.lane == position
            is_exact[own] = exact_ops[lane.key[found.row[own]]]
    return is_exact
