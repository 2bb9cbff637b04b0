"""What `assets/timeline*.js` draws, as JSON. Times are microseconds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from xtrace.api.timelines import IDLE_LANE, OP, SCOPE, Boxes, Built, Focus, Timelines
from xtrace.base.arrays import PS_PER_US, Array, Flags
from xtrace.base.wording import printable
from xtrace_dash.timeline_names import WindowNames

MOST_BYTES = 1_900_000
_MOST_CELLS = 55_000  # lanes times columns; what cannot fit the reply is not worth computing


class WindowRequest(NamedTuple):
    timelines: Timelines
    focus: Focus
    times: tuple[int, int]
    levels: int | None

    def reply(self, built: Sequence[Built], columns: int) -> bytes:
        """With fewer columns than were asked for, if that is what it takes to stay small."""
        columns = min(columns, _MOST_CELLS // max(sum(len(one.lanes) for one in built), 1))
        while True:
            reply = msgspec.json.encode(_drawn(self, built, max(columns, 1)))
            if len(reply) <= MOST_BYTES or columns <= 1:
                return reply
            columns = int(columns * 0.8 * MOST_BYTES / len(reply))


def _drawn(window: WindowRequest, built: Sequence[Built], columns: int) -> dict[str, Any]:
    timelines, focus, (begin, end), levels = window
    # Enough digits for a tenth of a column. The length of a single span is shown, and exact.
    decimals = min(max(1 - math.floor(math.log10((end - begin) / columns / PS_PER_US)), 0), 6)
    windows = [timelines.window(focus, one, (begin, end), columns, levels) for one in built]
    names = WindowNames(timelines, built, windows)
    groups = {}
    for one, lanes in zip(built, windows, strict=True):
        drawn = {}
        for position, boxes in lanes.items():
            lane = one.by_position[position]
            length = boxes.length / PS_PER_US
            drawn[position] = {
                "lane": position,
                "kind": lane.kind,
                "label": printable(lane.label[:60]),
                "level": lane.level,
                "start": ((boxes.start - begin) / PS_PER_US).round(decimals).tolist(),
                "length": np.where(boxes.spans == 1, length, length.round(decimals + 1)).tolist(),
                "name": names.of_boxes(one, position, boxes).tolist(),
                "row": boxes.row.tolist(),
                "spans": boxes.spans.tolist(),
                "fill": np.rint(100 * boxes.fill).astype(int).tolist(),
                "faded": np.flatnonzero(~boxes.is_lit).tolist(),
                **_exceptions(timelines, one, position, boxes),
            }
        groups[one.group.id] = {
            "idle": drawn.pop(IDLE_LANE, None),
            "lanes": list(drawn.values()),
            "depth": sum(lane.kind == SCOPE for lane in one.lanes),
            "leftOut": one.threads_left_out,
        }
    return {"origin": begin / PS_PER_US, "names": names.entries, "groups": groups}


def _exceptions(timelines: Timelines, built: Built, position: int, boxes: Boxes) -> dict[str, Any]:
    """What only some boxes have, each as a list of their positions and one of their values."""

    def of_some(is_listed: Flags, values: Array) -> list[Any]:
        return [np.flatnonzero(is_listed).tolist(), values[is_listed].tolist()]

    lane, is_single = built.by_position[position], boxes.spans == 1
    time = timelines.durations(built, position, boxes.row)
    is_outweighed = boxes.is_lit & (boxes.lit_fill < boxes.fill / 2)
    found = {
        "duration": of_some(is_single & (time != boxes.length), time / PS_PER_US),
        "lit": of_some(is_outweighed, (100 * boxes.lit_fill).round(2)),
    }
    if lane.passes is not None and lane.of_pass is not None:
        pieces = lane.passes.pieces[lane.of_pass[boxes.row]]
        found["pieces"] = of_some(is_single & (pieces > 1), pieces)
    if built.timeline and lane.kind == OP:
        uncut = built.timeline.span[lane.source[boxes.row]]
        found["uncut"] = of_some(is_single & (uncut != boxes.length), uncut / PS_PER_US)
    return found
