"""One window of the timeline as a figure, aggregated to pixels like the dashboard's."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from xtrace import Trace, XtraceError
from xtrace.api.timelines import (
    HOST,
    IDLE_LANE,
    LOST,
    PATH,
    PROGRAM,
    SCOPE,
    STEP,
    TURN,
    Name,
    Timelines,
)
from xtrace.base.arrays import PS_PER_US
from xtrace.base.wording import count, duration, percent
from xtrace.plots import colours, style
from xtrace.plots.style import Spec

_MOST_CORES = 8
_MOST_BOXES = 30_000
_LANE_PIXELS = 18
_KIND_COLOURS = {
    STEP: "#9db4dc",
    PROGRAM: "#c3cad6",
    LOST: "#f08c86",
    TURN: "#b9d3c4",
    PATH: "#f5b56b",
}


def span_colour(kind: str, name: Name) -> str:
    if kind == HOST:
        return colours.module_colour(name.label.replace("/", " "))
    return _KIND_COLOURS.get(kind) or colours.module_colour(name.module.rpartition("/")[2])


def window(trace: Trace, start_us: float | None, end_us: float | None) -> Spec:
    timelines = Timelines(trace)
    extent = timelines.extent(trace)
    if extent is None:
        return style.empty("Nothing ran on the selected cores and steps.")
    begin = extent[0] if start_us is None else round(start_us * PS_PER_US)
    end = extent[1] if end_us is None else round(end_us * PS_PER_US)
    if end <= begin:
        raise XtraceError(
            f"The window ends before it starts. The ops run from {extent[0] / PS_PER_US:.0f} to "
            f"{extent[1] / PS_PER_US:.0f} us; give start_us and end_us within that."
        )
    groups = timelines.groups(trace)
    cores = [group for group in groups if group.core]
    shown = groups[: groups.index(cores[:_MOST_CORES][-1]) + 1] if cores else groups[:1]
    built, focus = timelines.build([group.id for group in shown]), timelines.focus(trace)
    columns = min(600, _MOST_BOXES // max(sum(len(one.lanes) for one in built), 1))
    scale, unit = style.unit([(end - begin) / PS_PER_US])
    bars: dict[str, list[Any]] = defaultdict(list)
    ticks: dict[float, str] = {}
    y = 0.0
    for one in built:
        for position, boxes in timelines.window(focus, one, (begin, end), columns, None).items():
            if position == IDLE_LANE:
                continue
            lane = one.lanes[position]
            if lane.level == 0:
                title = "" if position else f"<b>{one.group.title}</b>  "
                ticks[y] = title + style.text(lane.label, 24)
            names, named = timelines.names(one, position, boxes.row)
            times = timelines.durations(one, position, boxes.row)
            drawn_by = (boxes.start, boxes.length, boxes.spans, boxes.fill, boxes.is_lit)
            for start, length, spans, fill, is_lit, own, time in zip(
                *(column.tolist() for column in (*drawn_by, named, times)), strict=True
            ):
                name = names[own]
                left, right = max(start, begin), min(start + length, end)
                seen = (right - left) / (end - begin)
                about = duration(length / PS_PER_US)
                if spans == 1:
                    whole = "its pass lasts " if lane.kind == SCOPE else ""
                    about = whole + duration(time / PS_PER_US)
                else:
                    about = f"and others: {count(spans, 'span')} cover {percent(fill)} of {about}"
                bars["base"].append(left / PS_PER_US / scale)
                bars["x"].append((right - left) / PS_PER_US / scale)
                bars["y"].append(y)
                bars["text"].append(style.text(name.label, 40) if seen > 0.025 else "")
                lines = (
                    f"<b>{style.text(name.label)}</b>",
                    style.text(name.module),
                    name.phase,
                    style.text(about),
                )
                bars["hovertext"].append("<br>".join(filter(None, lines)))
                bars["color"].append(span_colour(lane.kind, name))
                bars["opacity"].append(round(0.35 + 0.65 * fill, 2) if is_lit else 0.12)
            y += 1
        y += 0.6
    marker = {"color": bars.pop("color", []), "opacity": bars.pop("opacity", [])}
    drawn = {
        **bars,
        "type": "bar",
        "orientation": "h",
        "width": 0.92,
        "marker": marker | {"line": {"width": 0}},
        "hoverinfo": "text",
        "textposition": "inside",
        "insidetextanchor": "start",
        "textangle": 0,
        "textfont": {"color": colours.INK, "size": 10},
    }
    left_out = f"The first {_MOST_CORES} of {len(cores)} cores" if cores[_MOST_CORES:] else ""
    limits = [time / PS_PER_US / scale for time in (begin, end)]
    return style.figure(
        [drawn],
        height=round(70 + _LANE_PIXELS * y),
        barmode="overlay",
        uniformtext={"minsize": 9, "mode": "hide"},
        xaxis=style.time_axis(
            unit, range=limits, side="top", fixedrange=False, title={"text": left_out}
        ),
        yaxis=style.axis(
            tickvals=list(ticks),
            ticktext=list(ticks.values()),
            range=[y - 1, -0.6],
            showgrid=False,
            zeroline=False,
        ),
    )
