"""The modules whose own time changed most between two runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xtrace.base.wording import duration
from xtrace.plots import colours, style
from xtrace.plots.style import Spec

if TYPE_CHECKING:
    import pandas as pd


def changes(table: pd.DataFrame, modules: int = 20) -> Spec:
    """`table` is what `xtrace.diff` returns. Changes within the noise are grey."""
    shown = table[table.self_delta_us != 0].head(modules)
    if shown.empty:
        return style.empty("No module's time changed.")
    scale, unit = style.unit(shown.self_delta_us)
    rows = shown.to_dict("records")
    deltas = (shown.self_delta_us / scale).tolist()
    bar = {
        "type": "bar",
        "orientation": "h",
        "x": deltas,
        "y": list(range(len(rows))),
        "width": 0.68,
        "customdata": shown.module.tolist(),
        "marker": {"color": [_colour(row["self_delta_us"], row["self_noise_us"]) for row in rows]},
        "hoverinfo": "text",
        "hovertext": [
            f"<b>{style.text(row['module'])}</b><br>{duration(row['old_us'])} to "
            f"{duration(row['new_us'])} with submodules<br>{row['status']}, "
            f"noise of its self time {duration(row['self_noise_us'])}"
            for row in rows
        ],
    }
    short = style.distinct_names(shown.module, 28)
    ticks = [f"{style.text(short[path])} {style.swatch(path)}" for path in shown.module]
    # All on the right, in the margin if need be, so that none runs into a name or off the edge.
    labels = [
        {"x": max(delta, 0), "y": at, "text": duration(row["self_delta_us"], signed=True)}
        | {"xanchor": "left", "showarrow": False}
        for at, (delta, row) in enumerate(zip(deltas, rows, strict=True))
    ]
    extent = [min(*deltas, 0), max(*deltas, 0)]
    return style.figure(
        [bar],
        annotations=labels,
        margin={"l": 8, "r": 64, "t": 8, "b": 8},
        xaxis=style.time_axis(unit, range=extent, side="top") | {"nticks": 4},
        yaxis=style.axis(
            tickvals=bar["y"],
            ticktext=ticks,
            range=[max(len(rows), modules * 3 // 4) - 0.5, -0.5],
            showgrid=False,
            zeroline=False,
        ),
    )


def _colour(change: float, noise: float) -> str:
    if abs(change) <= noise:
        return colours.NEUTRAL
    return colours.SLOWER if change > 0 else colours.FASTER
