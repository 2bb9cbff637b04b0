"""The modules whose own time changed most between two runs."""

from __future__ import annotations

import pandas as pd

from xtrace.plots import colours, style
from xtrace.plots.style import Spec
from xtrace.wording import duration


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
        "text": [duration(row["self_delta_us"], signed=True) for row in rows],
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "text",
        "hovertext": [
            f"<b>{style.text(row['module'])}</b><br>{duration(row['old_us'])} to "
            f"{duration(row['new_us'])} with submodules<br>{row['status']}, "
            f"noise of its self time {duration(row['self_noise_us'])}"
            for row in rows
        ],
    }
    short = style.distinct_names(shown.module, 34)
    ticks = [f"{style.text(short[path])} {style.swatch(path)}" for path in shown.module]
    low, high = min(*deltas, 0), max(*deltas, 0)
    room = 0.3 * (high - low)  # for the labels
    return style.figure(
        [bar],
        xaxis=style.time_axis(
            unit, range=[low - room * (low < 0), high + room * (high > 0)], side="top"
        ),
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
