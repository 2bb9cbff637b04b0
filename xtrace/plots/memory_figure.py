"""Live bytes along a program's schedule, as stacked areas."""

from __future__ import annotations

from itertools import pairwise

from xtrace.base.byte_sizes import size_text, unit_for
from xtrace.plots import colours, style
from xtrace.plots.style import Spec
from xtrace.reports import Memory, Schedule
from xtrace.reports.memory_schedule import OTHER_MODULES, Layer

KIND_COLOURS = {
    "parameter": "#4f83e8",
    "optimizer-state": "#8fb4f5",
    "input": "#f0a03c",
    "argument": "#f3c98b",
    "output": "#e573a8",
    "constant": "#8a6d4b",
    "activation": colours.PHASES["forward"],
    "gradient": colours.PHASES["backward"],
    "temporary": colours.PHASES["other"],
}
_MOST_HOVERED = 5
_INSET = 0.001  # of the width of one point
_NEAR_CAPACITY = 2  # a capacity above this many peaks would flatten the figure


def layer_colour(schedule: Schedule, layer: Layer) -> str:
    if schedule.by == "kind":
        return KIND_COLOURS[layer.name]
    return "#8b95a7" if layer.name == OTHER_MODULES else colours.module_colour(layer.name)


def live_bytes(report: Memory, by: str = "module", chosen: int | None = None) -> Spec:
    """`chosen` is a point to mark besides the peak."""
    if report.peak is None:
        return style.empty(style.text(_first_sentence(report.why_empty), 200))
    schedule, peak = report.schedule(by), report.peak
    if not schedule.layers:
        return style.empty("No buffer passes the filter.")
    scale, unit = unit_for(peak.live_bytes)
    points = schedule.points.tolist()
    edges = [*points, schedule.end]  # the last point needs a width too
    names = style.distinct_names((layer.label for layer in schedule.layers), 30)
    areas = [
        {
            "type": "scatter",
            "name": style.text(names[layer.label]),
            "x": edges,
            "y": [*(layer.bytes / scale).tolist(), layer.bytes[-1] / scale],
            "mode": "lines",
            "stackgroup": "live",
            "line": {"shape": "hv", "width": 0},
            "fillcolor": layer_colour(schedule, layer),
            "hoverinfo": "skip",
        }
        for layer in schedule.layers
    ]
    # Plotly hovers the nearest point, so each bar has one just inside either edge.
    inside = [x for left, right in pairwise(edges) for x in (left + _INSET, right - _INSET)]
    rows = [row for row in range(len(points)) for _ in range(2)]
    hovers = [_hover(schedule, row) for row in range(len(points))]
    outline = {
        "type": "scatter",
        "name": "all",
        "x": inside,
        "y": (schedule.live_bytes[rows] / scale).tolist(),
        "mode": "lines",
        "line": {"shape": "hv", "width": 1, "color": colours.TEXT},
        "showlegend": False,
        "customdata": [str(points[row]) for row in rows],
        "hoverinfo": "text",
        "hovertext": [hovers[row] for row in rows],
    }
    shapes, labels = [_upright(peak.point, colours.SLOWER, "dot")], []
    labels.append(
        _label(f"peak {size_text(peak.live_bytes)}", peak.point, peak.live_bytes / scale, schedule)
    )
    if chosen is not None and chosen != peak.point:
        shapes.append(_upright(chosen, colours.ACTIVITIES["compute"], "solid"))
    top = peak.live_bytes
    if (capacity := report.capacity_bytes) and capacity <= _NEAR_CAPACITY * top:
        top, level = max(top, capacity), capacity / scale
        line = {"color": colours.SLOWER, "width": 1, "dash": "dash"}
        shapes.append(
            {
                "type": "line",
                "xref": "paper",
                "x0": 0,
                "x1": 1,
                "y0": level,
                "y1": level,
                "line": line,
            }
        )
        labels.append(_label(f"capacity {size_text(capacity)}", 0, level, schedule))
    title = {"text": "along the schedule", "standoff": 4, "font": {"size": 11}}
    return style.figure(
        [*areas, outline],
        xaxis=style.axis(
            title=title, range=[0, schedule.end], showgrid=False, showticklabels=False
        ),
        yaxis=style.axis(ticksuffix=f" {unit}", range=[0, 1.1 * (top or 1) / scale]),
        shapes=shapes,
        annotations=labels,
        showlegend=True,
        legend={"traceorder": "reversed", "itemclick": False, "itemdoubleclick": False},
        hovermode="x",
        hoverdistance=-1,
    )


def _first_sentence(text: str) -> str:
    return text.partition(". ")[0].removesuffix(".") + "."


def _upright(point: int, colour: str, dash: str) -> Spec:
    line, x = {"color": colour, "width": 1.5, "dash": dash}, point + 0.5
    return {"type": "line", "yref": "paper", "x0": x, "x1": x, "y0": 0, "y1": 1, "line": line}


def _label(text: str, point: int, level: float, schedule: Schedule) -> Spec:
    return {
        "text": text,
        "x": point + 0.5 if point else 0,
        "y": level,
        "xanchor": "left" if 2 * point < schedule.end else "right",
        "yanchor": "bottom",
        "showarrow": False,
        "font": {"color": colours.SLOWER},
    }


def _hover(schedule: Schedule, row: int) -> str:
    layers = sorted(schedule.layers, key=lambda layer: -layer.bytes[row])[:_MOST_HOVERED]
    at = f" at {style.text(schedule.ops[row], 50)}" if schedule.ops[row] else ""
    lines = [
        f"{size_text(int(layer.bytes[row]))} {style.text(layer.label, 50)}"
        for layer in layers
        if layer.bytes[row]
    ]
    return "<br>".join([f"<b>{size_text(int(schedule.live_bytes[row]))}</b>{at}", *lines])
