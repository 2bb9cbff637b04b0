"""What holds the memory: along the schedule, and at its peak or at a chosen point."""

from __future__ import annotations

from typing import Any

import numpy as np
from dash import html

from xtrace import XtraceError
from xtrace.base import tables
from xtrace.base.byte_sizes import parse_size, size_text
from xtrace.base.wording import percent, printable
from xtrace.plots import colours, memory_figure
from xtrace.reports import Memory, Moment
from xtrace.reports.document import compose
from xtrace.reports.memory_checkpoints import checkpoints_section
from xtrace.reports.memory_tree import main_kind
from xtrace_dash import cards, grids, widgets
from xtrace_dash.grids import Column
from xtrace_dash.library import Library
from xtrace_dash.query import Query, position
from xtrace_dash.run import Run

_MOST_BUFFERS = 500
_MOST_PROGRAMS = 6
_BUFFER_COLUMNS = (
    Column("bytes", "Size", "size", 78),
    Column("shape", "Shape", "shape", 120),
    Column("kind", "Kind", "text", 112),
    Column("module", "Module", "module", 130),
    Column("padding_bytes", "Padding", "size", 74, "The part that only fills a TPU's tiles"),
    Column("what", "Op or argument", "op", 130),
    Column("source", "Source", "source", 120),
)


def page(library: Library, query: Query) -> Any:
    run = library.run(query.run)
    try:
        capacity = parse_size(query.capacity) if query.capacity else None
    except XtraceError as error:
        return widgets.failure(error.message, {"capacity": ""}, "Clear the capacity")
    report = run.select(query.filters).memory_report(capacity=capacity)
    is_part = bool(query.filters.module or query.filters.phase)
    is_by_time = bool(query.filters.core or query.filters.step or query.filters.series)
    if report.peak is None:
        device = [html.P(printable(text)) for label, text in report.figures if label == "Device"]
        return widgets.blank("What holds the memory is unknown", report.why_empty, *device)
    moment, by = moment_of(report, query), "kind" if query.stack == "kind" else "module"
    is_peak = moment.point == report.peak.point
    where = "at the peak" if is_peak else f"at {printable(moment.op)}"
    tools = [
        widgets.chip(f"By {name}", {"stack": value}, name == by)
        for name, value in (("module", ""), ("kind", "kind"))
    ]
    if not is_peak:
        tools.insert(0, widgets.action("Back to the peak", {"at": ""}, className="button small"))
    chart = widgets.card(
        "Live bytes",
        widgets.graph(memory_figure.live_bytes(report, by, moment.point), "at"),
        widgets.hint(
            "on one device",
            "only the buffers that pass the filter" if is_part else "",
            "core, step and series only choose the program" if is_by_time else "",
            "click a point to see what is live there",
        ),
        *tools,
        area="schedule",
    )
    hint = f"{size_text(moment.live_bytes)} {where}"
    if is_part:
        hint = f"{size_text(moment.selected_bytes)} of {hint}"
    return html.Div(
        [
            *_programs(run, query, report),
            html.Div(_tiles(report, report.peak, is_part), className="tiles"),
            html.P(printable(report.peak.headline), className="headline"),
            html.Div([chart, widgets.card("Kinds", _kinds(moment), hint)], className="row upper"),
            html.Div(
                [_modules(run, query, moment, hint), _buffers(moment, where)], className="row lower"
            ),
            *(cards.card(own) for own in compose(checkpoints_section(report.checkpoints))),
            html.Div(_remarks(report), className="remarks"),
        ],
        className="page-memory",
    )


def moment_of(report: Memory, query: Query) -> Moment:
    """A point that was chosen in another program or run may not exist in this one."""
    point = position(query.at)
    return report.at(point if point is not None and point < report.points else None)


def _programs(run: Run, query: Query, report: Memory) -> list[html.Div]:
    """All that have a peak, whatever the filter on programs. The largest needs no filter."""
    peaks = report.programs
    if query.filters.program:
        peaks = run.select(query.filters._replace(program="")).memory_report().programs
    chips = [
        widgets.chip(
            printable(f"{peak.program.label} {size_text(peak.peak_bytes)}"),
            {"program": peak.program.label if rank else "", "at": ""},
            peak.program.label == report.program,
        )
        for rank, peak in enumerate(peaks)
        if rank < _MOST_PROGRAMS or peak.program.label == report.program
    ]
    rest = [f"and {len(peaks) - len(chips):,} smaller"] if len(peaks) > len(chips) else []
    return [html.Div(["Programs", *chips, *rest], className="programs")] if peaks[1:] else []


def _tiles(report: Memory, peak: Moment, is_part: bool) -> list[html.Div]:
    tone = "bad" if report.fits is False else ""
    whole = ", all buffers" if is_part else ""
    tiles = [
        widgets.tile(
            f"Peak{whole}",
            size_text(peak.live_bytes),
            f"per device, of {report.program}",
            tone=tone,
        ),
        widgets.tile(
            f"Allocated{whole}", size_text(report.allocated_bytes), "with the gaps between buffers"
        ),
    ]
    if report.fits is None:
        tiles.append(
            widgets.tile("Fits", "unknown", "type one device's memory into Capacity above")
        )
    else:
        verdict, tone = ("yes", "good") if report.fits else ("no", "bad")
        tiles.append(widgets.tile("Fits", verdict, report.capacity_text, tone=tone))
    if report.device_peak_bytes is not None:
        used = size_text(report.device_peak_bytes)
        tiles.append(widgets.tile(f"Device{whole}", used, "measured, on the fullest core"))
    if report.has_tiles:
        where = "at the peak, of the buffers that pass the filter" if is_part else "at the peak"
        tiles.append(widgets.tile("Tile padding", size_text(peak.padding_bytes), where))
    return tiles


def _row(label: Any, size: int, share: float, colour: str, about: str) -> html.Div:
    cells = [
        html.Span(label, className="name", title=printable(about)),
        widgets.meter(share, colour),
        html.Span(size_text(size), className="number"),
        html.Span(percent(share, 1), className="number"),
    ]
    return html.Div(cells, className="held")


def _kinds(moment: Moment) -> Any:
    rows = []
    for kind in moment.main_kinds:
        colour = memory_figure.KIND_COLOURS[kind.kind]
        label = [widgets.swatch(colour), kind.label]
        rows.append(_row(label, kind.bytes, kind.share, colour, kind.label))
    return rows or widgets.note("No buffer passes the filter.")


def _modules(run: Run, query: Query, moment: Moment, hint: str) -> html.Section:
    rows = []
    for row in moment.tree:
        node = row.node
        colour, about = colours.module_colour(node.path), f"{node.path}: mostly {main_kind(node)}"
        indent = html.Span(style={"paddingLeft": 11 * len(row.is_last)})
        name = widgets.action(
            printable(row.label), run.link_to(query.filters, node.path), className="pointer"
        )
        label = [indent, widgets.swatch(colour), name]
        rows.append(_row(label, int(node.total), node.share, colour, about))
    return widgets.card("Modules", rows, hint, widgets.csv("live_modules"), area="live-modules")


def _buffers(moment: Moment, where: str) -> html.Section:
    table = moment.buffers.head(_MOST_BUFFERS)
    what = np.where(table["path"].astype(bool), table["path"], table["op"])
    table = table.with_column(tables.Column("what", "text", "Its argument or op"), what)
    columns = [c for c in _BUFFER_COLUMNS if c.field != "padding_bytes" or moment.padding_bytes]
    hint = f"live {where}"
    if len(table) < len(moment.buffers):
        hint += f"; the largest {len(table):,} of {len(moment.buffers):,}"
    grid = grids.grid("buffers-table", table, columns)
    return widgets.card("Buffers", grid, hint, widgets.csv("live_buffers"), area="flush")


def _remarks(report: Memory) -> list[html.P]:
    """What no tile holds."""
    remarks = [fact for fact in report.figures if fact.label in ("Device", "Also")]
    return [
        html.P([html.B(f"{lead} "), printable(text)], className="aside")
        for lead, text in (*remarks, *(("Note", note.message) for note in report.own_notes))
    ]
