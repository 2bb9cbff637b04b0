"""What the figures share. A figure is built as a plain dict, which costs no validation."""

from __future__ import annotations

import html
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from xtrace.base.arrays import Array, Ints
from xtrace.base.wording import clipped, printable, shorten, time_unit
from xtrace.plots import colours

if TYPE_CHECKING:
    import pandas as pd

Spec = dict[str, Any]

_FONT = "Inter, system-ui, -apple-system, 'Segoe UI', Roboto, 'Helvetica Neue', Arial, sans-serif"
_MOST_TICKS = 16
MOST_CORES = 48  # side by side in one chart


def text(name: str, most: int = 110) -> str:
    """A name from a capture, which Plotly would otherwise read as HTML or TeX."""
    return html.escape(shorten(printable(name), most), quote=False).replace("$", "&#36;")


def distinct_names(paths: Iterable[str], most: int) -> dict[str, str]:
    """Shortens each path. Those that would then look alike keep the level at which they part."""
    alike: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        alike[shorten(path, most)].add(path)
    names = {}
    for short, group in alike.items():
        columns = zip(*(path.split("/") for path in group), strict=False)
        shared = len(list(takewhile(lambda level: len(set(level)) == 1, columns)))
        for path in group:
            levels = path.split("/")[shared:]
            if len(group) == 1 or len(levels) < 2:
                names[path] = short
            else:
                head = f"…/{clipped(levels[0], most * 2 // 3)}/"
                names[path] = head + shorten("/".join(levels[1:]), most - len(head))
    return names


def swatch(module: str) -> str:
    return f'<span style="color:{colours.module_colour(module)}">■</span>'


def unit(microseconds: Iterable[float]) -> tuple[float, str]:
    """The divisor and the unit that suit the largest of these."""
    largest = max((abs(value) for value in microseconds if not math.isnan(value)), default=0)
    return time_unit(largest)


def axis(**options: Any) -> Spec:
    return {
        "gridcolor": colours.GRID,
        "zerolinecolor": colours.GRID,
        "automargin": True,
        "ticks": "",
        "fixedrange": True,
        "ticklabelstandoff": 4,
        **options,
    }


def time_axis(unit_name: str, **options: Any) -> Spec:
    return axis(ticksuffix=f" {unit_name}", nticks=7, exponentformat="none", **options)


def number_axis(noun: str, size: int, **options: Any) -> Spec:
    """Cores or steps, side by side whatever their numbers."""
    title = {"text": noun, "standoff": 4, "font": {"size": 11}}
    stride = 1 if size <= _MOST_TICKS else -(-2 * size // _MOST_TICKS)
    return axis(type="category", title=title, showgrid=False, dtick=stride, **options)


def slowest_of_each(table: pd.DataFrame, column: str, most: int) -> tuple[pd.DataFrame, int]:
    """Thin a table of steps so that no spike is lost. Also says of how many each row is one."""
    stride = max(-(-len(table) // most), 1)
    if stride == 1:
        return table, 1
    kept = table[column].fillna(0).groupby(np.arange(len(table)) // stride).idxmax()
    return table.loc[kept.to_numpy()], stride


def telling_cores(times: Array, most: int = MOST_CORES) -> Ints:
    """Of many cores, the positions of those furthest from the median and of an even sample.

    `times` has a column for each core, and a row for each figure in which one may stand out.
    """
    times = np.nan_to_num(np.atleast_2d(times))
    if times.shape[1] <= most:
        return np.arange(times.shape[1])
    distance = abs(times - np.median(times, axis=1, keepdims=True)).max(axis=0)
    order = np.argsort(-distance, kind="stable")
    furthest = order[: min(most // 2, np.count_nonzero(distance))]
    others = np.sort(order[len(furthest) :])
    sample = np.linspace(0, len(others) - 1, most - len(furthest)).round().astype(int)
    return np.sort(np.concatenate([furthest, others[sample]]))


def core_title(shown: int, cores: int) -> str:
    return "core" if shown == cores else f"{shown} of {cores:,} cores: the outliers and a sample"


def core_axis(title: str, times: Array, cores: Sequence[int], **options: Any) -> Spec:
    """Where not every core has a label, the one with most time keeps its own."""
    found = number_axis(title, len(cores), **options)
    if (stride := found["dtick"]) > 1:
        longest = int(np.nan_to_num(times).argmax())
        # On an axis of categories, Plotly takes a number for a name before a position.
        found["tickvals"] = list(map(str, cores[longest % stride :: stride]))
    return found


def bar_gap(bars: int) -> float:
    """Keeps a few bars from growing as wide as the figure, and many from vanishing."""
    return 0.7 if bars <= 2 else 0.45 if bars <= 6 else 0.25 if bars <= 80 else 0


def figure(data: list[Spec], **layout: Any) -> Spec:
    shared = {
        "template": {"layout": {"title": {"x": 0}}},
        "paper_bgcolor": colours.CLEAR,
        "plot_bgcolor": colours.CLEAR,
        "font": {"family": _FONT, "size": 11, "color": colours.TEXT},
        "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
        "showlegend": False,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "hovermode": "closest",
        "hoverlabel": {
            "bgcolor": "#1d2533",
            "bordercolor": "#3a465a",
            "align": "left",
            "font": {"family": _FONT, "size": 12, "color": "#f2f5fa"},
        },
    }
    return {"data": data, "layout": shared | layout}


def empty(reason: str) -> Spec:
    """A figure that says why it has nothing to show."""
    note = {
        "text": reason,
        "showarrow": False,
        "xref": "paper",
        "yref": "paper",
        "x": 0.5,
        "y": 0.5,
    }
    hidden = {"visible": False, "fixedrange": True}
    return figure([], annotations=[note], xaxis=hidden, yaxis=hidden)
