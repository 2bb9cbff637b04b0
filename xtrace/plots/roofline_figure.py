"""FLOP/s against FLOPs per byte, under the roofs that the core's peaks make."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from xtrace.base.wording import count, duration
from xtrace.plots import colours, style
from xtrace.plots.style import Spec
from xtrace.reports.roofline import Point, Roof, Roofline

_LEAST_PIXELS, _MOST_PIXELS = 5, 36
_WIDTH, _HEIGHT = 540, 270  # of the axes on a laptop's dashboard, to tell what would overlap
_MOST_LABELS, _LONGEST_LABEL = 8, 26
_LETTER_PIXELS, _LINE_PIXELS = 6.2, 14
_MOST_LISTED = 3


def diameter(point: Point, longest_us: float) -> float:
    """In pixels. The area follows the time."""
    return max(_MOST_PIXELS * math.sqrt(point.time_us / longest_us), _LEAST_PIXELS)


class _Disc(NamedTuple):
    """A point in pixels, with the shorter ones whose middles lie within it."""

    point: Point
    x: float
    y: float
    radius: float
    covered: list[Point]


def roofline(chart: Roofline) -> Spec:
    if not chart.points:
        return style.empty(chart.hint)
    discs = _discs(chart)
    hovered = _markers(chart, [disc.point for disc in discs])
    traces = [hovered | {"hovertext": list(map(_hover, discs)), "hoverinfo": "text"}]
    if len(discs) < len(chart.points):
        # Plotly hovers the smallest of overlapping points, so unseen copies of the longest do it.
        traces = [traces[0] | {"opacity": 0}, _markers(chart, chart.points) | {"hoverinfo": "skip"}]
    return style.figure(
        [*map(_line, chart.roofs), *traces],
        xaxis=_log_axis("FLOPs per byte of HBM traffic", chart.intensities, "~g"),
        yaxis=_log_axis("FLOP/s", chart.rates, "~s"),
        annotations=[*(_label(chart, roof) for roof in chart.roofs), *_names(chart, discs)],
    )


def along(value: float, limits: tuple[float, float]) -> float:
    """From 0 to 1 on a logarithmic axis."""
    return math.log(value / limits[0]) / math.log(limits[1] / limits[0])


def _discs(chart: Roofline) -> list[_Disc]:
    discs: list[_Disc] = []
    for point in chart.points:
        intensity, rate = chart.place(point)
        x, y = _WIDTH * along(intensity, chart.intensities), _HEIGHT * along(rate, chart.rates)
        if above := next((d for d in discs if math.hypot(d.x - x, d.y - y) < d.radius), None):
            above.covered.append(point)
        else:
            discs.append(_Disc(point, x, y, diameter(point, chart.points[0].time_us) / 2, []))
    return discs


def _markers(chart: Roofline, points: list[Point]) -> Spec:
    return {
        "type": "scatter",
        "mode": "markers",
        "x": [chart.place(point)[0] for point in points],
        "y": [chart.place(point)[1] for point in points],
        "customdata": [[p.module, p.op, p.program] if p.op else p.module for p in points],
        "marker": {
            "size": [diameter(point, chart.points[0].time_us) for point in points],
            "color": [colours.module_colour(point.module) for point in points],
            "symbol": [_symbol(chart, point) for point in points],
            "opacity": 0.85,
            "line": {"width": 1, "color": colours.TEXT},
        },
    }


def _symbol(chart: Roofline, point: Point) -> str:
    return "x-open" if point.is_past_peak else "diamond" if chart.is_beyond(point) else "circle"


def _hover(disc: _Disc) -> str:
    point, covered = disc.point, disc.covered
    lines = [f"<b>{style.text(point.op or point.module)}</b>"]
    lines += [style.text(point.module)] if point.op else []
    lines += point.lines
    if covered:
        time = duration(sum(other.time_us for other in covered))
        lines.append(f"<br>Also here: {count(len(covered), 'shorter point')} with {time}")
        lines += [style.text(other.op or other.module, 60) for other in covered[:_MOST_LISTED]]
    return "<br>".join(lines)


def _names(chart: Roofline, discs: list[_Disc]) -> Iterator[Spec]:
    """Beside the longest points, on a side where they cover no other name and none of those."""
    named = discs[:_MOST_LABELS]
    short = style.distinct_names((d.point.op or d.point.module for d in named), _LONGEST_LABEL)
    taken = [(d.x - d.radius, d.x + d.radius, d.y, d.radius) for d in named]
    for point, x, y, radius, covered in named:
        text = short[point.op or point.module] + (f" +{len(covered)}" if covered else "")
        above = radius + _LINE_PIXELS / 2
        for rise, (side, anchor) in product((0, above, -above), ((1, "left"), (-1, "right"))):
            near = x + side * (radius + 1)
            left, right = sorted((near, near + side * _LETTER_PIXELS * len(text)))
            is_free = not any(
                begin < right and left < end and abs(y + rise - level) < reach + _LINE_PIXELS / 2
                for begin, end, level, reach in taken
            )
            if is_free and left >= 0 and right <= _WIDTH:
                taken.append((left, right, y + rise, _LINE_PIXELS / 2))
                place = dict(zip("xy", map(math.log10, chart.place(point)), strict=True))
                beside = {"xanchor": anchor, "xshift": side * radius, "yshift": rise}
                yield {"text": style.text(text), "showarrow": False, **place, **beside}
                break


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
