"""The report's sections on ops, cores, collectives and idle time: the heaviest rows of each."""

from __future__ import annotations

from typing import Any

import pandas as pd

from xtrace.base.wording import clipped, count
from xtrace.exports.html import markup
from xtrace.exports.html.markup import bar, module, name, share, tail, text, time
from xtrace.plots import colours
from xtrace.plots.style import telling_cores
from xtrace.reports import Breakdown

_MOST_OPS, _MOST_COLLECTIVES, _MOST_CAUSES, _MOST_CORES = 25, 15, 15, 64
_LONGEST_WHAT = 60
_WAITS = {"transfer": colours.ACTIVITIES["communication"], "wait": colours.SLOWER}


def _top(table: pd.DataFrame, most: int) -> list[Any]:
    return list(table.head(most).itertuples())


def _rest(size: int, most: int, noun: str, which: str = "") -> str:
    words = f"{most} of {count(size, noun)}{which}. The csv and parquet exports have them all."
    return markup.remark(words) if size > most else ""


def ops(breakdown: Breakdown) -> str:
    table, basis = breakdown.heaviest_ops(_MOST_OPS).to_pandas(), breakdown.basis
    full = table.time_us.max()
    rows = [
        (
            name(
                tail(row.op), " · ".join(filter(None, (row.op, row.program, row.name, row.source)))
            ),
            name(_what(row), ", ".join(filter(None, (row.category, row.shape)))),
            module(row.module),
            f"{row.count:,}",
            time(row.time_us),
            share(row.time_share),
            bar({row.phase: row.time_us}, colours.PHASES, full),
        )
        for row in _top(
            table.fillna(dict.fromkeys(("name", "source", "kind", "shape"), "")), _MOST_OPS
        )
    ]
    head = ("Op", "What", "Module", "Count>", "Self>", "Share>", "")
    about = text(f"Self time {basis.phrase}")
    phases = [phase for phase in colours.PHASES if phase in set(table.phase[:_MOST_OPS])]
    body = markup.table(head, rows) + _rest(breakdown.op_count, _MOST_OPS, "op")
    return markup.section("Top ops", body, about, markup.legend(colours.PHASES, phases))


def _what(row: Any) -> str:
    """An op's kind and shape, such as `matmul bf16[8,512,4096]`."""
    return clipped(f"{row.kind or row.category} {row.shape}".rstrip(), _LONGEST_WHAT)


def cores(breakdown: Breakdown, scope: str) -> str:
    table = breakdown.cores.to_pandas()
    palette = {**colours.ACTIVITIES, "dropped": colours.SLOWER}
    full = (table.window_us + table.lost_us.fillna(0)).max()
    rows = []
    figures = table[["busy_compute_us", "exposed_us", "idle_us", "lost_us"]].to_numpy().T
    for row in _top(table.iloc[telling_cores(figures, _MOST_CORES)], _MOST_CORES):
        times = (row.busy_compute_us, row.exposed_us, row.idle_us, row.lost_us)
        rows.append(
            (
                str(row.core)
                if row.computed
                else f'{row.core} <span class="tag">copies only</span>',
                name(row.host, row.capture),
                name(row.device or row.kind.upper(), row.plane),
                *map(time, times[:3]),
                bar(dict(zip(palette, times, strict=True)), palette, full),
            )
        )
    head = ("Core", "Host", "Device", "Compute>", "Exposed comm.>", "Idle>", "")
    body = markup.table(head, rows) + _rest(
        len(table), _MOST_CORES, "core", ": the outliers and a sample"
    )
    keys = palette if table.lost_us.any() else colours.ACTIVITIES
    span = ", from each core's first op to its last"
    about = f"In total{text(breakdown.in_steps) or span}{scope}"
    return markup.section("Cores", body, about, markup.legend(palette, keys))


def collectives(breakdown: Breakdown, is_filtered: bool) -> str:
    table = breakdown.collectives.to_pandas()
    if table.empty:
        words = "No collective op passes the filter" if is_filtered else "There is no collective op"
        return markup.section("Collectives", markup.remark(f"{words}{breakdown.in_steps}."))
    table = table.sort_values("exposed_us", ascending=False, kind="stable")
    # Where the wait is unknown, the bar is the exposed time in one piece.
    table = table.assign(transfer_us=table.transfer_us.fillna(table.exposed_us))
    full = (table.transfer_us + table.wait_us.fillna(0)).max()
    rows = [
        (
            name(row.op, row.program),
            text(row.kind),
            module(row.module),
            f"{row.count:,}",
            *map(time, (row.exposed_us, row.wait_us, row.overlapped_us)),
            bar({"transfer": row.transfer_us, "wait": row.wait_us}, _WAITS, full),
        )
        for row in _top(table, _MOST_COLLECTIVES)
    ]
    head = ("Op", "Kind", "Module", "Count>", "Exposed>", "Wait>", "Overlapped>", "")
    body = markup.table(head, rows) + _rest(len(table), _MOST_COLLECTIVES, "collective")
    about = (
        f"In total{text(breakdown.in_steps)}, summed over cores. "
        "Wait is time spent on a slower core of the group"
    )
    return markup.section("Collectives", body, about, markup.legend(_WAITS))


def idle(breakdown: Breakdown, scope: str) -> str:
    table = breakdown.idle.to_pandas()
    if table.empty:
        words = f"No core was idle between its ops{breakdown.in_steps}."
        return markup.section("Idle time", markup.remark(words))
    rows = [
        (
            name(row.cause),
            text(row.kind),
            time(row.idle_us),
            time(row.per_step_us),
            share(row.share),
            bar({"idle": row.share}, colours.ACTIVITIES, 1),
        )
        for row in _top(table, _MOST_CAUSES)
    ]
    head = ("Cause", "Kind", "On all cores>", "Per core per step>", "Share>", "")
    body = markup.table(head, rows) + _rest(len(table), _MOST_CAUSES, "cause")
    about = f"By what the host was doing{text(breakdown.in_steps)}{scope}"
    return markup.section("Idle time", body, about)
