"""The report's section on memory: the peak, live bytes along the schedule, and what holds them."""

from __future__ import annotations

import numpy as np

from xtrace import Trace
from xtrace.base.byte_sizes import size_text
from xtrace.exports.html import markup
from xtrace.exports.html.markup import text
from xtrace.plots import colours
from xtrace.plots.memory_figure import KIND_COLOURS, layer_colour
from xtrace.reports import Moment, Schedule
from xtrace.reports.document import (
    Fact,
    Facts,
    TextTable,
)
from xtrace.reports.memory_sections import moment_sections
from xtrace.reports.printers import html

_HEIGHT, _TOP = 170, 18  # pixels
_MARGIN = 7.5  # percent of the width


def section(trace: Trace, series: str) -> str:
    """`series` is the one that the rest of the page keeps to, if the run has others."""
    report = trace.memory_report()
    if report.peak is None:
        return markup.section("Memory", markup.remark(report.why_empty))
    facts = [fact for fact in report.facts if fact.label != "Trace"]
    if series:
        facts.insert(1, Fact("Series", f"The largest peak of all series, not only of {series}"))
    parts = [html.blocks([Facts(facts)])]
    if report.peak.kinds:
        parts += [_chart(report.schedule(), report.peak), _tables(report.peak)]
    parts += [markup.remark(note.message) for note in report.own_notes]
    return markup.section("Memory", "".join(parts), text(report.peak.headline))


def _chart(schedule: Schedule, peak: Moment) -> str:
    edges = np.repeat(np.append(schedule.points, schedule.end), 2)[1:-1]
    level, areas = np.zeros(len(schedule.points)), []
    for layer in schedule.layers:
        level = level + layer.bytes
        heights = np.repeat(_HEIGHT * (1 - level / peak.live_bytes), 2)
        is_corner = np.diff(heights, prepend=-1) != 0
        is_corner |= np.diff(heights, append=-1) != 0
        corners = zip(edges[is_corner].tolist(), heights[is_corner].tolist(), strict=True)
        outline = " ".join(f"{x},{y:.1f}" for x, y in corners)
        areas.append(
            f'<polygon points="0,{_HEIGHT} {outline} {schedule.end},{_HEIGHT}" '
            f'fill="{layer_colour(schedule, layer)}"><title>{text(layer.label)}</title></polygon>'
        )
    # Each area reaches down to the axis, so the highest is drawn first.
    stack = (
        f'<svg x="{_MARGIN}%" y="{_TOP}" width="{100 - _MARGIN}%" height="{_HEIGHT}" '
        f'viewBox="0 0 {schedule.end} {_HEIGHT}" preserveAspectRatio="none">'
        f"{''.join(reversed(areas))}</svg>"
    )
    grid = "".join(_grid_line(peak.live_bytes, part / 2) for part in range(3))
    x = f"{_MARGIN + (100 - _MARGIN) * (peak.point + 0.5) / schedule.end:.2f}%"
    mark = (
        f'<line x1="{x}" x2="{x}" y1="{_TOP - 4}" y2="{_TOP + _HEIGHT}" '
        f'style="stroke:{colours.SLOWER}"/>'
        f'<text x="{x}" y="{_TOP - 7}" text-anchor="middle">peak</text>'
    )
    key = "".join(
        f"<span>{markup.swatch(layer_colour(schedule, layer))}{text(markup.tail(layer.label))}</span>"
        for layer in reversed(schedule.layers)
    )
    return (
        f'<div class="scroll"><svg class="chart" width="100%" height="{_TOP + _HEIGHT + 8}" '
        f'role="img" aria-label="Live bytes along the schedule">{grid}{stack}{mark}</svg></div>'
        f'<p class="legend" style="flex-wrap:wrap">{key}</p>'
    )


def _grid_line(top: int, part: float) -> str:
    y = _TOP + _HEIGHT * (1 - part)
    return (
        f'<line x1="{_MARGIN}%" x2="100%" y1="{y}" y2="{y}"/>'
        f'<text x="{_MARGIN - 0.6}%" y="{y + 4}" text-anchor="end">{size_text(top * part)}</text>'
    )


def _tables(peak: Moment) -> str:
    colourings: dict[str, html.Colouring] = {
        "kinds": KIND_COLOURS.__getitem__,
        "modules": colours.module_colour,
    }
    return "".join(
        f"<h4>{text(own.title)}</h4>{html.blocks(tables, colourings.get(own.key))}"
        for own in moment_sections(peak)
        if (tables := [block for block in own.blocks if isinstance(block, TextTable)])
    )
