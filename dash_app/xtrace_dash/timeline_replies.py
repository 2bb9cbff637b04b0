"""What `assets/timeline*.js` draws, as JSON. Times are microseconds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from xtrace import timeline
from xtrace.arrays import PS_PER_US
from xtrace.plots.timeline_figure import span_colour
from xtrace.reports import subtree_pattern
from xtrace.timeline import Built, Focus, Name, Place, Timelines
from xtrace.wording import duration, percent, printable, shorten

MOST_BYTES = 1_900_000
_MOST_CELLS = 100_000  # lanes times columns; what cannot fit the reply is not worth computing
_KINDS = {
    timeline.STEP: "Step",
    timeline.PROGRAM: "Program launch",
    timeline.SCOPE: "Module",
    timeline.OP: "Op",
    timeline.LOST: "Dropped events",
    timeline.HOST: "Host",
}


class Window(NamedTuple):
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


def _drawn(window: Window, built: Sequence[Built], columns: int) -> dict[str, Any]:
    timelines, focus, (begin, end), levels = window
    names: dict[tuple[str, Name], int] = {}
    # Enough digits for a tenth of a column, and three for any length.
    decimals = min(max(1 - math.floor(math.log10((end - begin) / columns / PS_PER_US)), 0), 6)
    groups = {}
    for one in built:
        drawn = []
        for position, boxes in timelines.window(focus, one, (begin, end), columns, levels).items():
            lane = one.lanes[position]
            keys, key_of_box = np.unique(lane.key[boxes.row], return_inverse=True)
            named = (timelines.name(one, position, key) for key in keys.tolist())
            rows = np.array(
                [names.setdefault((lane.kind, name), len(names)) for name in named], int
            )
            drawn.append(
                {
                    "lane": position,
                    "kind": lane.kind,
                    "label": printable(lane.label[:60]),
                    "level": lane.level,
                    "start": ((boxes.start - begin) / PS_PER_US).round(decimals).tolist(),
                    "length": (boxes.length / PS_PER_US).round(max(decimals, 3)).tolist(),
                    "name": rows[key_of_box].tolist(),
                    "row": boxes.row.tolist(),
                    "spans": boxes.spans.tolist(),
                    "fill": np.rint(100 * boxes.fill).astype(int).tolist(),
                    "faded": np.flatnonzero(~boxes.is_lit).tolist(),
                }
            )
        depth = sum(lane.kind == timeline.SCOPE for lane in one.lanes)
        groups[one.group.id] = {"lanes": drawn, "depth": depth, "leftOut": one.threads_left_out}
    listed = [
        [_short(name.label), _short(name.module), span_colour(kind, name), name.is_collective]
        for kind, name in names
    ]
    return {"origin": begin / PS_PER_US, "names": listed, "groups": groups}


def _short(name: str) -> str:
    return shorten(printable(name), 100)


def details(timelines: Timelines, place: Place) -> dict[str, Any]:
    span = timelines.span(place)
    op = span.op

    def time(picoseconds: int | None) -> str:
        return "" if picoseconds is None else duration(picoseconds / PS_PER_US)

    def share(value: float | None) -> str:
        return "" if value is None or math.isnan(value) else percent(value, 1)

    this = {
        "Start": f"{span.start / PS_PER_US:,.3f} us",
        "Duration": time(span.duration),
        "Self": time(span.self_time),
        "Step": "" if span.step is None else str(span.step),
        "Phase": span.phase,
    }
    every = {
        "Count": f"{span.all_count:,}",
        "Total": time(span.all_total),
        "Self": time(span.all_self),
        "Mean": time(span.all_total // max(span.all_count, 1)),
        "Share of op time": share(span.all_share),
    }
    about = {"Module": f"{span.name.module} (inferred)" if op and op.inferred else span.name.module}
    rates = {}
    if op:
        about |= {"Category": op.category, "Program": op.program.label}
        about |= {"Source": op.source, "Full name": op.name}
        rates = {
            "Peak FLOP/s": share(span.peak_flops_share),
            "Peak HBM": share(span.peak_bandwidth_share),
            "Past a peak": "cached, or cost or peak is wrong" if span.is_past_peak else "",
        }
    where = "this host" if span.core is None else f"core {span.core}"
    sections = {"This one": this, f"All on {where}": every, "Efficiency": rates, "Where": about}
    return {
        **place._asdict(),
        "kind": _KINDS[span.kind],
        "level": span.level if span.kind == timeline.SCOPE else None,
        "title": printable((op.op if op else span.name.label)[:500]),
        "op": {"op": op.op, "op_program": op.program.label} if op else None,
        "colour": span_colour(span.kind, span.name),
        "module": span.name.module,
        "pattern": subtree_pattern(span.name.module),
        "start": span.start / PS_PER_US,
        "length": span.length / PS_PER_US,
        "sections": [
            [title, [[label, printable(text[:1000])] for label, text in facts.items() if text]]
            for title, facts in sections.items()
            if any(facts.values())
        ],
    }
