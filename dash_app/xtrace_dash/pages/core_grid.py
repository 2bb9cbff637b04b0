"""Every core that the job had, by host. A missing one is a hole."""

from __future__ import annotations

import math
from typing import Any

from dash import html

from xtrace.base.wording import count, numbered, percent, printable
from xtrace.reports import Capture, Slot
from xtrace_dash import widgets

_MOST_CELLS = 2048
_MOST_LARGE_CELLS = 32
_FEW_HOSTS = 4
_STATES = {
    "ran": "ran ops",
    "straggler": "the others wait for it",
    "dropped": "events were dropped",
    "copies": "only copied",
    "missing": "not in the trace",
}
_WORDS = {"straggler": "slow", "dropped": "dropped", "copies": "copies", "missing": "missing"}


def core_grid(hosts: dict[str | None, list[Slot]], capture: Capture) -> list[Any]:
    total = sum(map(len, hosts.values()))
    room, rows = _MOST_CELLS, []
    # Among many hosts, those with something wrong come first, so that no hole is out of sight.
    is_fine = {host: all(slot.state == "ran" for slot in own) for host, own in hosts.items()}
    for host in sorted(hosts, key=lambda host: is_fine[host] and len(hosts) > _FEW_HOSTS):
        shown = hosts[host][: min(room, _MOST_CELLS // 2)]
        room -= len(shown)
        if shown:
            name = "no capture" if host is None else printable(host)
            label = html.Span(name, className="host absent" if host is None else "host", title=name)
            rows.append(html.Div([label, html.Div(list(map(_cell, shown)))], className="host-row"))
    states = {slot.state for slots in hosts.values() for slot in slots}
    legend: list[Any] = [
        html.Span([html.Span(className=f"core key {state}"), meaning])
        for state, meaning in _STATES.items()
        if state in states and states != {"ran"}
    ]
    if left_out := total - (_MOST_CELLS - room):
        legend.append(html.Span(f"{count(left_out, 'more core')} not drawn."))
    if capture.absent_ranks:
        legend.append(html.Span(f"No capture of {numbered('rank', capture.absent_ranks)}."))
    if capture.cores_found is None:
        legend.append(html.Span("Ops name no device, so the cores cannot be told apart."))
    elif capture.cores_expected is None:
        legend.append(html.Span("How many cores the job had is unknown, so none shows as missing."))
    size = "large" if total <= _MOST_LARGE_CELLS else "small"
    return [html.Div(rows, className=f"core-grid {size}"), html.Div(legend, className="legend")]


def _cell(slot: Slot) -> Any:
    number = "?" if slot.core is None else str(slot.core)
    parts = [html.B(number), html.Span(_WORDS.get(slot.state) or percent(slot.busy))]
    title = f"Core {number}: {_STATES[slot.state]}"
    if slot.state == "missing":
        return html.Div(parts, className="core missing", title=title)
    return widgets.action(
        parts,
        {"core": number},
        className=f"core {slot.state}",
        title=f"{title}, busy {percent(slot.busy)}. Click to filter.",
        style={"--busy": "0%" if math.isnan(slot.busy) else f"{100 * slot.busy:.0f}%"},
    )
