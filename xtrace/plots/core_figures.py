"""Where the steps and the cores spend their time, and how the cores differ."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from xtrace.base.arrays import Floats
from xtrace.base.wording import count, duration
from xtrace.plots import colours, style
from xtrace.plots.module_figures import NO_OPS, NO_STEPS, step_title
from xtrace.plots.style import Spec
from xtrace.reports import Breakdown, Matrix
from xtrace.reports.breakdown import HEAT_MAP_ROWS

if TYPE_CHECKING:
    import pandas as pd

_MOST_STEPS = 160
_MOST_CELLS = 4000
_SELF = " (self)"
_MOST_LABELLED_CORES = 12
_LEAST_FULL_COLOUR = (
    0.1  # of a core's compute; a smaller loss stays pale, even if it is the largest
)
_ROWS_FOR_NOISE = 8
_FULL_COLOUR_NOISE = 8  # where all cores differ, this many times the usual difference
# Clear in the middle, so that only a core that differs has a colour, on any background.
_SCALE = [
    [0, "rgba(79,131,232,0.6)"],
    [0.4, "rgba(79,131,232,0.16)"],
    [0.46, "rgba(128,140,160,0.12)"],
    [0.54, "rgba(128,140,160,0.12)"],
    [0.6, "rgba(235,75,65,0.18)"],
    [1, "rgba(235,75,65,0.8)"],
]


def steps(breakdown: Breakdown) -> Spec:
    table = breakdown.steps.to_pandas()
    if table.empty:
        return style.empty(NO_STEPS)
    table = table.assign(length=table.period_us.fillna(table.busy_us))
    table, stride = style.slowest_of_each(table, "length", _MOST_STEPS)
    parts = table.rename(columns={f"{part}_us": part for part in colours.ACTIVITIES})
    titles = [
        f"<b>Step {step}</b> of {style.text(series)}{'' if whole else ' (incomplete)'}<br>"
        + ("the last, so it has no period" if math.isnan(period) else f"period {duration(period)}")
        for step, series, whole, period in zip(
            table.step, table.series, table.complete, table.period_us, strict=True
        )
    ]
    opacity = [1 if whole else 0.45 for whole in table.complete]
    return _stacked(parts, "step", step_title(breakdown, stride), titles, opacity)


def cores(breakdown: Breakdown) -> Spec:
    names = {"busy_compute_us": "compute", "exposed_us": "communication", "idle_us": "idle"}
    table = breakdown.cores.to_pandas().rename(columns=names)
    if table.empty:
        return style.empty("No core ran an op.")
    table = table.iloc[style.telling_cores(table[list(colours.ACTIVITIES)].to_numpy().T)]
    titles = [
        f"<b>Core {core}</b> on {style.text(host)}"
        for core, host in zip(table.core, table.host, strict=True)
    ]
    figure = _stacked(table, "core", "core", titles, 1)
    title = style.core_title(len(table), len(breakdown.cores))
    title += f",{style.text(breakdown.in_steps)}" if breakdown.series else ""
    figure["layout"]["xaxis"] = style.core_axis(
        title, table.compute.to_numpy(), table.core.tolist()
    )
    return figure


def _stacked(table: pd.DataFrame, by: str, noun: str, titles: list[str], opacity: Any) -> Spec:
    parts = table[list(colours.ACTIVITIES)]
    scale, unit = style.unit(parts.sum(axis=1))
    numbers = list(map(str, table[by]))
    hover = [
        title
        + "".join(f"<br>{part} {duration(time)}" for part, time in zip(parts, row, strict=True))
        for title, row in zip(titles, parts.to_numpy().tolist(), strict=True)
    ]
    bars = [
        {
            "type": "bar",
            "name": part,
            "x": numbers,
            "y": (parts[part] / scale).tolist(),
            "customdata": numbers,
            "marker": {"color": colour, "opacity": opacity},
            "hoverinfo": "text",
            "hovertext": hover,
        }
        for part, colour in colours.ACTIVITIES.items()
    ]
    return style.figure(
        bars,
        barmode="stack",
        bargap=style.bar_gap(len(numbers)),
        showlegend=True,
        xaxis=style.number_axis(noun, len(numbers)),
        yaxis=style.time_axis(unit),
    )


def heat_map(breakdown: Breakdown, modules: int = HEAT_MAP_ROWS) -> Spec:
    if not breakdown.has_ops:
        return style.empty(NO_OPS)
    matrix = _thinned(breakdown.heat_map(max(modules, 1)))
    suffixes = [_SELF if row in matrix.own else "" for row in range(len(matrix.rows))]
    names = [
        (style.text(path, 70) or "All compute") + suffix
        for path, suffix in zip(matrix.rows, suffixes, strict=True)
    ]
    sums = [f", the sum of {len(paths)}" if len(paths) > 1 else "" for paths in matrix.members]
    cells = _cells(matrix, [f"<b>{name}</b>{how}" for name, how in zip(names, sums, strict=True)])
    cells["customdata"] = [paths[:1] for paths in matrix.members]
    if len(matrix.cores) <= _MOST_LABELLED_CORES:
        cells["text"] = [list(map(duration, row)) for row in matrix.time.tolist()]
        cells |= {"texttemplate": "%{text}", "textfont": {"size": 11, "color": colours.TEXT}}
    short = style.distinct_names(matrix.rows, 42)
    ticks = [
        f"{style.text(short[path])}{suffixes[row]} {style.swatch(path)}"
        for row, path in enumerate(matrix.rows[1:], 1)
    ]
    rows = style.axis(
        tickvals=list(range(len(names))),
        ticktext=["<b>All compute</b>", *ticks],
        autorange="reversed",
        showgrid=False,
        zeroline=False,
    )
    title = style.core_title(len(matrix.cores), len(breakdown.cores))
    if matrix.left_out:
        title += f" ({count(matrix.left_out, 'lighter module')} not shown)"
    columns = style.core_axis(title, matrix.time[0], matrix.cores, side="top")
    return style.figure([cells], xaxis=columns, yaxis=rows)


def step_heat_map(breakdown: Breakdown) -> Spec:
    most = max(min(120, _MOST_CELLS // 2 // min(len(breakdown.cores) or 1, style.MOST_CORES)), 1)
    matrix = breakdown.step_heat_map(most)
    if np.isnan(matrix.time).all():
        return style.empty("No step is complete." if matrix.rows else NO_STEPS)
    matrix = _thinned(matrix)
    across = style.core_title(len(matrix.cores), len(breakdown.cores))
    cells = _cells(matrix, [f"<b>Step {step}</b>" for step in matrix.rows])
    cells |= {"y": matrix.rows, "ygap": 2 if len(matrix.rows) <= 40 else 0}
    cells["colorbar"]["len"] = 110
    title = step_title(breakdown) + (" (a sample)" if matrix.left_out else "")
    return style.figure(
        [cells],
        xaxis=style.core_axis(across, np.nansum(matrix.time, axis=0), matrix.cores),
        yaxis=style.number_axis(title, len(matrix.rows), autorange="reversed"),
    )


def _thinned(matrix: Matrix) -> Matrix:
    kept = style.telling_cores(np.where(np.isnan(matrix.time), matrix.median[:, None], matrix.time))
    cores = [matrix.cores[column] for column in kept]
    return matrix._replace(cores=cores, time=matrix.time[:, kept], excess=matrix.excess[:, kept])


def _full_colour(lost: Floats, median: Floats) -> float:
    """The loss that gets the strongest red. None is larger."""
    usual = abs(lost[:_ROWS_FOR_NOISE])
    usual = usual[~np.isnan(usual)]
    noise = _FULL_COLOUR_NOISE * float(np.quantile(usual, 0.4)) if len(usual) else 0
    least = _LEAST_FULL_COLOUR * np.nan_to_num(median).max(initial=0)
    return float(max(np.nan_to_num(lost).max(initial=0), noise, least)) or 1


def _cells(matrix: Matrix, titles: list[str]) -> Spec:
    def hover(title: str, core: int, time: float, median: float) -> str:
        if math.isnan(time):
            return f"{title}<br>core {core}: no complete step"
        change = duration(time - median, signed=True)
        return f"{title}<br>core {core}: {duration(time)}<br>{change} against the median core"

    # By the time lost, not its share, so that the reddest cell is the one that costs most.
    lost = np.where(np.isnan(matrix.excess), np.nan, matrix.time - matrix.median[:, None])
    limit = _full_colour(lost, matrix.median)
    return {
        "type": "heatmap",
        "x": list(map(str, matrix.cores)),
        "z": (lost / limit).round(4).tolist(),
        "zmin": -1,
        "zmax": 1,
        "xgap": 2 if len(matrix.cores) <= _MOST_LABELLED_CORES else 1,
        "ygap": 2,
        "colorscale": _SCALE,
        "colorbar": {
            "thickness": 8,
            "len": 170,
            "lenmode": "pixels",
            "outlinewidth": 0,
            "y": 1,
            "yanchor": "top",
            "ypad": 0,
            "tickvals": [-1, 0, 1],
            "ticktext": [duration(-limit), "median", duration(limit, signed=True)],
        },
        "hoverinfo": "text",
        "hovertext": [
            [hover(title, core, time, median) for core, time in zip(matrix.cores, row, strict=True)]
            for title, row, median in zip(titles, matrix.time.tolist(), matrix.median, strict=True)
        ],
    }
