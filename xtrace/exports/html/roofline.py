"""The report's roofline. Each point leads to its module's row in the tree."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from xtrace.exports.html import markup
from xtrace.exports.html.markup import text
from xtrace.plots import colours
from xtrace.plots.roofline_figure import along, diameter
from xtrace.reports.roofline import Point, Roofline
from xtrace.reports.utilization import amount

_WIDTH, _HEIGHT, _LEFT, _FOOT = 1100, 340, 84, 36


def section(chart: Roofline, anchors: Mapping[str, str]) -> str:
    if not chart.points:
        return ""
    marks = [*_grid(chart), *_roofs(chart)]
    marks += [_point(chart, point, anchors.get(point.module, "modules")) for point in chart.points]
    drawing = (
        f'<div class="scroll"><svg class="chart" viewBox="0 0 {_WIDTH} {_HEIGHT + _FOOT}" '
        f'role="img" aria-label="Roofline of the modules">{"".join(marks)}</svg></div>'
    )
    return markup.section("Roofline", drawing, text(f"Each module's own ops; {chart.hint}"))


def _x(chart: Roofline, intensity: float) -> float:
    return round(_LEFT + (_WIDTH - _LEFT) * along(intensity, chart.intensities), 1)


def _y(chart: Roofline, rate: float) -> float:
    return round(_HEIGHT * (1 - along(rate, chart.rates)), 1)


def _ticks(limits: tuple[float, float]) -> list[float]:
    low, high = limits
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    steps = (1,) if high > 30 * low else (1, 2, 5)
    return [
        tick for power in powers for step in steps if low <= (tick := step * 10.0**power) <= high
    ]


def _grid(chart: Roofline) -> Iterator[str]:
    for rate in _ticks(chart.rates):
        y = _y(chart, rate)
        yield f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{y}" y2="{y}"/>'
        yield f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{amount(rate, "FLOP/s")}</text>'
    for intensity in _ticks(chart.intensities):
        x = _x(chart, intensity)
        yield f'<line x1="{x}" x2="{x}" y1="0" y2="{_HEIGHT}"/>'
        yield f'<text x="{x}" y="{_HEIGHT + 14}" text-anchor="middle">{intensity:g}</text>'
    place = f'x="{(_LEFT + _WIDTH) / 2}" y="{_HEIGHT + _FOOT - 4}" text-anchor="middle"'
    yield f"<text {place}>FLOPs per byte of HBM traffic</text>"


def _roofs(chart: Roofline) -> Iterator[str]:
    for roof in chart.roofs:
        corners = " ".join(f"{_x(chart, x)},{_y(chart, y)}" for x, y in roof.corners)
        # The inner svg cuts off what lies below the axis.
        yield f'<svg height="{_HEIGHT}"><polyline class="roof" points="{corners}"/></svg>'
        y = max(_y(chart, roof.corners[-1][1]) + 4, 10)
        yield f'<text x="{_LEFT + 6}" y="{y}">{text(roof.label)}</text>'


def _point(chart: Roofline, point: Point, anchor: str) -> str:
    intensity, rate = chart.place(point)
    place = f'cx="{_x(chart, intensity)}" cy="{_y(chart, rate)}"'
    radius = diameter(point, chart.points[0].time_us) / 2
    kind = "point past-peak" if point.is_past_peak else "point"
    title = "\n".join(map(text, [point.module, *point.lines]))
    return (
        f'<a href="#{anchor}"><circle class="{kind}" {place} r="{radius:.1f}" '
        f'fill="{colours.module_colour(point.module)}"><title>{title}</title></circle></a>'
    )
