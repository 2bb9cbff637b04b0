"""The report's chart of steps: a stacked column for each."""

from __future__ import annotations

import math
from typing import Any

from xtrace.exports.html import markup
from xtrace.exports.html.markup import time
from xtrace.plots import colours
from xtrace.plots.style import slowest_of_each
from xtrace.reports import Breakdown

_MOST_COLUMNS = 300
_MOST_LABELS = 16
_HEIGHT, _TOP, _FOOT = 150, 10, 22  # pixels
_MARGIN, _WIDEST_COLUMN = 6.5, 9.0  # percent of the width


def section(breakdown: Breakdown, scope: str) -> str:
    table = breakdown.steps.to_pandas()
    if table.empty:
        words = "There is no step here. Steps come from step markers, or a program that repeats."
        return markup.section("Steps", markup.remark(words))
    about = f"Mean over cores{markup.text(breakdown.in_steps)}{scope}"
    if table.period_us.isna().any():
        about += ". The last step has no period, so no idle time"
    if not table.complete.all():
        about += ". Pale steps are incomplete"
    table = table.assign(height=table.busy_us + table.idle_us.fillna(0))
    table, stride = slowest_of_each(table, "height", _MOST_COLUMNS)
    if stride > 1:
        about += f". Each column is the slowest of {stride} steps"
    top = _round_up(float(table.height.max()))
    slot = (100 - _MARGIN) / len(table)
    every = math.ceil(100 / _MOST_LABELS / slot)
    marks = [_grid_line(top, part / 2) for part in range(3)]
    for position, row in enumerate(table.itertuples()):
        left = _MARGIN + position * slot
        marks.append(_column(row, left, slot, top))
        if position % every == 0:
            place = f'x="{left + slot / 2:.3f}%" y="{_TOP + _HEIGHT + 16}"'
            marks.append(f'<text {place} text-anchor="middle">{row.step}</text>')
    chart = (
        f'<div class="scroll"><svg class="chart" width="100%" height="{_TOP + _HEIGHT + _FOOT}" '
        f'role="img" aria-label="Time of each step">{"".join(marks)}</svg></div>'
    )
    return markup.section("Steps", chart, about, markup.legend(colours.ACTIVITIES))


def _round_up(value: float) -> float:
    if not value > 0:
        return 1.0
    unit = 10.0 ** math.floor(math.log10(value))
    return unit * next(n for n in (1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 8, 10, 12) if n * unit >= value)


def _grid_line(top: float, part: float) -> str:
    y = _TOP + _HEIGHT * (1 - part)
    return (
        f'<line x1="{_MARGIN}%" x2="100%" y1="{y}" y2="{y}"/>'
        f'<text x="{_MARGIN - 0.6}%" y="{y + 4}" text-anchor="end">{time(top * part)}</text>'
    )


def _column(row: Any, left: float, slot: float, top: float) -> str:
    times = {activity: getattr(row, f"{activity}_us") for activity in colours.ACTIVITIES}
    hint = f"step {row.step} of {markup.text(row.series)}: {time(row.period_us)}\n"
    hint += ", ".join(f"{activity} {time(value)}" for activity, value in times.items())
    width = min(0.76 * slot, _WIDEST_COLUMN)
    boxes, y = [], float(_TOP + _HEIGHT)
    for activity, value in times.items():
        if value > 0:
            height = _HEIGHT * value / top
            y -= height
            boxes.append(
                f'<rect x="{left + (slot - width) / 2:.3f}%" width="{width:.3f}%" y="{y:.2f}" '
                f'height="{height:.2f}" fill="{colours.ACTIVITIES[activity]}"/>'
            )
    pale = "" if row.complete else ' opacity="0.4"'
    return f"<g{pale}><title>{hint}</title>{''.join(boxes)}</g>"
