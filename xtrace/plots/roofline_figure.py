"""FLOP/s against FLOPs per byte, under the roofs that the core's peaks make."""

from __future__ import annotations

import math

from xtrace.plots import colours, style
from xtrace.plots.style import Spec
from xtrace.reports.roofline import Point, Roof, Roofline

_LEAST_PIXELS, _MOST_PIXELS = 5, 36


def diameter(point: Point, longest_us: float) -> float:
    """In pixels. The area follows the time."""
    return max(_MOST_PIXELS * math.sqrt(point.time_us / longest_us), _LEAST_PIXELS)


def roofline(chart: Roofline) -> Spec:
    points = chart.points
    if not points:
        return style.empty(chart.hint)
    markers = {
        "type": "scatter",
        "mode": "markers",
        "x": [point.intensity for point in points],
        "y": [point.flops_per_s for point in points],
        "customdata": [[p.module, p.op, p.program] if p.op else p.module for p in points],
        "hovertext": list(map(_hover, points)),
        "hoverinfo": "text",
        "marker": {
            "size": [diameter(point, points[0].time_us) for point in points],
            "color": [colours.module_colour(point.module) for point in points],
            "symbol": ["x-open" if point.is_past_peak else "circle" for point in points],
            "opacity": 0.85,
            "line": {"width": 1, "color": colours.TEXT},
        },
    }
    return style.figure(
        [*map(_line, chart.roofs), markers],
        xaxis=_log_axis("FLOPs per byte of HBM traffic", chart.intensities, "~g"),
        yaxis=_log_axis("FLOP/s", chart.rates, "~s"),
        annotations=[_label(chart, roof) for roof in chart.roofs],
    )


def _hover(point: Point) -> str:
    names = [f"<b>{style.text(point.op or point.module)}</b>"]
    if point.op:
        names.append(style.text(point.module))
    return "<br>".join([*names, *point.lines])


def _line(roof: Roof) -> Spec:
    x, y = zip(*roof.corners, strict=True)
    line = {"color": colours.TEXT, "width": 1.5}
    return {"type": "scatter", "mode": "lines", "x": x, "y": y, "line": line, "hoverinfo": "skip"}


def _label(chart: Roofline, roof: Roof) -> Spec:
    """At the roof's height on the left, where no point can be."""
    x, y = map(math.log10, (chart.intensities[0], min(roof.corners[-1][1], chart.rates[1])))
    place = {"x": x, "y": y, "xanchor": "left", "yanchor": "top"}
    return {"text": roof.label, "showarrow": False, **place}


def _log_axis(title: str, limits: tuple[float, float], tick_format: str) -> Spec:
    return style.axis(
        type="log",
        range=list(map(math.log10, limits)),
        dtick=1 if limits[1] > 30 * limits[0] else "D2",
        title={"text": title, "standoff": 4, "font": {"size": 11}},
        tickformat=tick_format,
    )
