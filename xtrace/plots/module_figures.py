"""The module tree as an icicle, and the selected ops' time by core and by step."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from xtrace.base.rows import Rows
from xtrace.base.wording import duration, percent
from xtrace.plots import colours, style
from xtrace.plots.style import Spec
from xtrace.reports import Breakdown
from xtrace.reports.loops import ByTurn

_MOST_BOXES = 400
_MOST_STEPS = 120
_LEAST_SHARE_OF_A_LEVEL = 0.02
_LEAST_SHARE_OF_A_BOX = 0.005
_SHARE_FOR_A_LABEL = 0.036
_SHARE_FOR_TWO_LINES = 0.1
_LETTERS_ACROSS = 76
_CROWDED_LEVELS = 6
# Tells communication from compute in a module whose own colour is near it.
_HATCH = {"shape": "/", "size": 5, "solidity": 0.15, "fillmode": "overlay", "fgcolor": "#fff"}
_OUTLINE = "#2563eb"
NO_OPS = "No op passes the filters."
NO_STEPS = "No steps were found."


def icicle(breakdown: Breakdown, module: str = "", levels: int = 5) -> Spec:
    """Opens at `module`, or at its parent if it has no submodules, and outlines it."""
    table = breakdown.modules.only(["module", "depth", "time_us", "time_share"])
    if not len(table):
        return style.empty(breakdown.why_empty)
    paths = table["module"].tolist()
    top = module if any(p.startswith(f"{module}/") for p in paths) else module.rpartition("/")[0]
    if top not in paths:
        top = ""
    is_near = [f"{p}/".startswith(f"{top}/") or top.startswith(f"{p}/") for p in paths]
    near = table.take(np.array(is_near)) if top else table
    levels = _useful_levels(near, top, levels - bool(top))
    size = float(near["time_us"][near["module"] == top if top else near["depth"] == 0].sum())
    # Drawing spends its time on measuring boxes and labels, so it gets none that cannot be seen.
    is_seen = (near["time_us"] >= _LEAST_SHARE_OF_A_BOX * size) | (near["module"] == module)
    is_seen &= near["depth"] <= (top.count("/") if top else -1) + levels
    # Thousands of equally small modules are shown all the same.
    shown = heaviest(near.take(is_seen) if is_seen.any() else near, _MOST_BOXES)
    names, times, shares = (
        shown[column].tolist() for column in ("module", "time_us", "time_share")
    )
    has_one_root = not top and (shown["depth"] == 0).sum() == 1
    if not has_one_root:
        whole = breakdown.totals
        names, times, shares = ["", *names], [whole.time_us, *times], [whole.share, *shares]
    ids = {path: str(row) for row, path in enumerate(names)}
    # What is left out stays in its parent's remainder, so every box keeps its true size.
    inside: dict[str, float] = defaultdict(float)
    for path, time in zip(names, times, strict=True):
        if path:
            inside[path.rpartition("/")[0]] += time
    basis = style.text(breakdown.basis.phrase)
    levels += not has_one_root
    trace = {
        "type": "icicle",
        "ids": list(ids.values()),
        "parents": [ids.get(path.rpartition("/")[0], "") if path else "" for path in names],
        "labels": [
            _label(path, _LETTERS_ACROSS // levels) if time >= _SHARE_FOR_A_LABEL * size else " "
            for path, time in zip(names, times, strict=True)
        ],
        "values": [max(time - inside[path], 0) for path, time in zip(names, times, strict=True)],
        "text": [
            _amount(time, share, levels) if time >= _SHARE_FOR_TWO_LINES * size else ""
            for time, share in zip(times, shares, strict=True)
        ],
        "hovertext": [
            f"<b>{style.text(path) or 'All modules'}</b><br>{duration(time)} {basis}"
            f"<br>{style.text(percent(share, 1))} of {style.text(breakdown.share_base)}"
            for path, time, share in zip(names, times, shares, strict=True)
        ],
        "customdata": names,
        "level": ids.get(top, ""),
        "maxdepth": levels,
        "branchvalues": "remainder",
        "hoverinfo": "text",
        "textinfo": "label+text",
        "textposition": "middle left",
        "textfont": {"color": colours.INK, "size": 11},
        "marker": {
            "colors": list(map(colours.module_colour, names)),
            "line": {
                "color": [_OUTLINE if path == module != top else colours.CLEAR for path in names],
                "width": 3,
            },
        },
        "leaf": {"opacity": 1},
        "tiling": {"pad": 1},
        "pathbar": {"visible": bool(top), "thickness": 20, "textfont": {"color": colours.INK}},
    }
    margin = {"l": 0, "r": 0, "t": 26 if top else 0, "b": 0}
    return style.figure([trace], margin=margin, uniformtext={"minsize": 8, "mode": "hide"})


def heaviest(table: Rows, most: int) -> Rows:
    """At most so many modules, with their ancestors among them and in the same order."""
    order = np.lexsort((table["depth"], -table["time_us"]))
    return table.take(np.sort(order[:most]))


def _amount(time: float, share: float, levels: int) -> str:
    if levels >= _CROWDED_LEVELS:
        return duration(time)
    return f"{duration(time)} · {style.text(percent(share))}"


def _label(path: str, most: int) -> str:
    """Cut to the width of a box. Siblings tend to differ at the end, so that stays."""
    name = path.rpartition("/")[2] or "All"
    return style.text(name if len(name) <= most else f"{name[: most - 6]}…{name[-5:]}")


def _useful_levels(shown: Rows, top: str, most: int) -> int:
    """Leaves no room for levels that hold only slivers."""
    above = top.count("/") if top else -1
    below = np.bincount(shown["depth"], shown["time_us"])[above + 1 :]
    useful = int((below >= _LEAST_SHARE_OF_A_LEVEL * below.max(initial=0)).sum())
    return max(min(useful, most), 1)


def by_core(breakdown: Breakdown, colour: str = colours.ACTIVITIES["compute"]) -> Spec:
    if not breakdown.has_ops:
        return style.empty(NO_OPS)
    rows = breakdown.by_core
    kept = style.telling_cores(np.array([rows[name] for name in rows.names[1:]]))
    table = {name.removesuffix("_time_us"): rows[name][kept] for name in rows.names}
    scale, unit = style.unit(table["compute"] + table["communication"] + table["host_wait"])
    cores, basis = list(map(str, table["core"])), style.text(breakdown.basis.of_one_core)
    bars = [
        {
            "type": "bar",
            "name": part,
            "x": cores,
            "y": (table[part] / scale).tolist(),
            "customdata": cores,
            "marker": {"color": fill} | ({} if part == "compute" else {"pattern": _HATCH}),
            "hoverinfo": "text",
            "hovertext": [
                f"<b>Core {core}</b><br>{duration(time)} of {part} {basis}"
                for core, time in zip(cores, table[part], strict=True)
            ],
        }
        for part, fill in (
            ("compute", colour),
            ("communication", colours.ACTIVITIES["communication"]),
            ("host_wait", colours.ACTIVITIES["idle"]),
        )
        if np.nansum(table[part])
    ]
    unknown = [
        {"x": row, "y": 0, "yanchor": "bottom", "text": "n/a", "showarrow": False}
        for row, is_unknown in enumerate(np.isnan(table["compute"] + table["communication"]))
        if is_unknown
    ]
    return style.figure(
        bars,
        barmode="stack",
        bargap=style.bar_gap(len(cores)),
        showlegend=bool(np.nansum(table["communication"])),
        annotations=unknown,
        xaxis=style.core_axis(
            style.core_title(len(cores), len(rows)), table["compute"], table["core"].tolist()
        ),
        yaxis=style.time_axis(unit),
    )


def by_step(breakdown: Breakdown, colour: str = colours.ACTIVITIES["compute"]) -> Spec:
    table, stride = style.slowest_of_each(breakdown.by_step.to_pandas(), "time_us", _MOST_STEPS)
    if table.empty:
        return style.empty(NO_STEPS)
    scale, unit = style.unit(table.time_us)
    steps = list(map(str, table.step))
    bar = {
        "type": "bar",
        "x": steps,
        "y": (table.time_us / scale).tolist(),
        "customdata": steps,
        "marker": {"color": colour, "opacity": [1 if whole else 0.4 for whole in table.complete]},
        "hoverinfo": "text",
        "hovertext": [
            f"<b>Step {step}</b>{'' if whole else ' (incomplete)'}<br>{duration(time)} per core"
            for step, time, whole in zip(steps, table.time_us, table.complete, strict=True)
        ],
    }
    return style.figure(
        [bar],
        bargap=style.bar_gap(len(steps)),
        xaxis=style.number_axis(
            step_title(breakdown, stride), 2 * len(steps) if len(steps) > 8 else 1
        ),
        yaxis=style.time_axis(unit),
    )


def by_turn(turns: ByTurn, colour: str = colours.ACTIVITIES["compute"]) -> Spec:
    scale, unit = style.unit(turns.times_us)
    numbers = list(map(str, range(len(turns.times_us))))
    bar = {
        "type": "bar",
        "x": numbers,
        "y": [time / scale for time in turns.times_us],
        "customdata": numbers,
        "marker": {"color": colour},
        "hoverinfo": "text",
        "hovertext": [
            f"<b>{turns.noun.title()} {number}</b><br>{duration(time)}"
            for number, time in enumerate(turns.times_us)
        ],
    }
    return style.figure(
        [bar],
        bargap=style.bar_gap(len(numbers)),
        xaxis=style.number_axis(turns.noun, 2 * len(numbers) if len(numbers) > 8 else 1),
        yaxis=style.time_axis(unit),
    )


def step_title(breakdown: Breakdown, stride: int = 1) -> str:
    noun = f"{style.text(breakdown.series)} step".lstrip()
    return noun if stride == 1 else f"{noun} (the slowest of every {stride})"
