"""The step, MFU and peak of many runs, one above the other."""

from __future__ import annotations

from typing import Any

from xtrace.base.byte_sizes import size_text
from xtrace.base.rows import Rows
from xtrace.base.wording import duration, percent
from xtrace.plots import colours, style
from xtrace.plots.style import Spec

_COLOURS = {"slower": colours.SLOWER, "faster": colours.FASTER}
_LINE = colours.ACTIVITIES["compute"]
_MOST_TICKS = 24
_GAP = 0.08


def runs(table: Rows) -> Spec:
    """A point is red or green where its figure moved beyond noise."""
    rows = table.records()
    scale, unit = style.unit(table["step_us"].tolist())
    size, size_unit = (2**30, "GiB") if table["peak_bytes"].max() >= 2**30 else (2**20, "MiB")
    by_step = [_COLOURS.get(row["status"], _LINE) for row in rows]
    by_peak = [_colour_of_growth(row["peak_delta_bytes"]) for row in rows]
    panels = [
        ("step_us", "median step", scale, f" {unit}", by_step),
        ("mfu", "MFU", 0.01, "%", by_step),
        ("peak_bytes", "peak", size, f" {size_unit}", by_peak),
    ]
    panels = [panel for panel in panels if any(row[panel[0]] is not None for row in rows)]
    if not panels:
        return style.empty("No run has a step or a peak.")
    data, axes, height = [], {}, (1 + _GAP) / len(panels)
    for at, (column, title, divisor, suffix, marks) in enumerate(panels):
        number = str(at + 1) if at else ""
        data.append(
            {
                "type": "scatter",
                "mode": "lines+markers",
                "x": list(range(len(rows))),
                "y": [row[column] and row[column] / divisor for row in rows],
                "yaxis": f"y{number}",
                "line": {"color": colours.NEUTRAL, "width": 1.5},
                "marker": {"color": marks, "size": [7 if m == _LINE else 11 for m in marks]},
                "cliponaxis": False,
                "hoverinfo": "text",
                "hovertext": list(map(_hover, rows)),
            }
        )
        domain = [max(1 - (at + 1) * height + _GAP, 0), 1 - at * height]
        axes[f"yaxis{number}"] = style.axis(
            title={"text": title}, ticksuffix=suffix, domain=domain, rangemode="tozero", nticks=5
        )
    ticks = list(range(0, len(rows), -(-len(rows) // _MOST_TICKS)))
    names = [style.text(rows[at]["run"], 32) for at in ticks]
    xaxis = style.axis(tickvals=ticks, ticktext=names, anchor=data[-1]["yaxis"], zeroline=False)
    return style.figure(data, xaxis=xaxis, margin={"l": 8, "r": 16, "t": 16, "b": 8}, **axes)


def _colour_of_growth(delta: int | None) -> str:
    return _LINE if not delta else colours.SLOWER if delta > 0 else colours.FASTER


def _hover(row: dict[str, Any]) -> str:
    step = f"step {duration(row['step_us'])}"
    if row["change"] is not None:
        step += f", {row['change']:+.1%} ({row['status'] or 'too few steps to tell'})"
    lines = [
        step,
        row["cause"] and f"{row['cause']} {duration(row['cause_delta_us'], signed=True)}",
        row["mfu"] is not None and f"MFU {percent(row['mfu'], 1)}",
        row["peak_bytes"] is not None and f"peak {size_text(row['peak_bytes'])}",
        row["setup"],
        row["errors"],
    ]
    texts = [style.text(line) for line in lines if line]
    return "<br>".join([f"<b>{style.text(row['run'])}</b>", *texts])
