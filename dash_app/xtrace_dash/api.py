"""The routes beside Dash's own: windows of the timeline, and tables as CSV."""

from __future__ import annotations

import math
import threading
from contextlib import suppress
from typing import Any

import msgspec
from flask import Blueprint, Response, request

import xtrace
from xtrace.analyses import breakdown, spans, timeline
from xtrace.arrays import PS_PER_US
from xtrace.errors import XtraceError
from xtrace.reports.tabular import csv_chunks
from xtrace.trace import view_of
from xtrace_dash import timeline_replies
from xtrace_dash.library import Library, Run
from xtrace_dash.query import Query

_MOST_GROUPS = 64
_MOST_COLUMNS = 4096
_LATEST_US = 4e12  # in picoseconds, differences of such times still fit in 64 bits


def blueprint(library: Library) -> Blueprint:
    routes = Blueprint("api", __name__, url_prefix="/api")

    def current() -> tuple[Run, Query]:
        query = Query.parse(request.args)
        return library.run(query.run), query

    @routes.errorhandler(XtraceError)
    def explain(error: XtraceError) -> tuple[Response, int]:
        return _json({"error": str(error)}), 400

    @routes.post("/prepare")
    def prepare() -> Response:
        """The page asks for this once it is drawn, so that it does not compete with the drawing."""
        threading.Thread(target=_prepare, args=current()[:1], daemon=True).start()
        return _json({})

    @routes.get("/window")
    def window() -> Response:
        run, query = current()
        focus = run.focus(query.filters, request.args.get("q", ""))
        begin, end = (round(_number(name, _LATEST_US) * PS_PER_US) for name in ("from", "to"))
        if end <= begin:
            raise XtraceError("The window ends before it starts. Make `to` larger than `from`.")
        columns = max(int(_number("columns", _MOST_COLUMNS)), 1)
        levels = int(_number("levels", 1000)) if request.args.get("levels") else None
        wanted = list(dict.fromkeys(request.args.get("groups", "").split(",")))[:_MOST_GROUPS]
        run.read_events()
        built = run.lanes.get([_group(run, name) for name in wanted])
        reply = timeline_replies.window(focus, built, begin, end, columns, levels)
        return Response(reply, mimetype="application/json")

    @routes.get("/span")
    def span() -> Response:
        run, _ = current()
        return _json(timeline_replies.details(run, _place(run)))

    @routes.get("/match")
    def match() -> Response:
        run, query = current()
        focus = run.focus(query.filters, request.args.get("q", ""))
        after = _place(run) if request.args.get("group") else None
        run.read_events()
        found = spans.next_match(run.lanes, focus, after, "back" not in request.args)
        if found is None:
            return _json({"span": None})
        details = timeline_replies.details(run, found.place)
        return _json({"span": details, "number": found.number, "of": found.of})

    @routes.get("/table/<name>.csv")
    def table(name: str) -> Response:
        run, query = current()
        trace = run.select(query.filters)
        if name == "diff":
            base = library.base_of(query.run, query.base)
            if not base:
                raise XtraceError("There is no run to compare with. Start with --compare PATH.")
            rows = xtrace.diff(library.run(base).select(query.filters), trace)
        elif name == "module_ops":
            rows = run.within(query.filters, query.node).ops()
        elif name == "source_lines":
            rows = breakdown.source_lines(view_of(run.within(query.filters, query.node)))
            rows = rows.drop(columns="time")
        else:
            rows = trace.table(name)
        disposition = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
        return Response(csv_chunks(rows), mimetype="text/csv", headers=disposition)

    return routes


def _prepare(run: Run) -> None:
    with suppress(XtraceError):  # the view that needs the events says what went wrong
        run.prepare()


def _json(value: Any) -> Response:
    return Response(msgspec.json.encode(value), mimetype="application/json")


def _number(name: str, most: float) -> float:
    value = request.args.get(name, math.nan, type=float)
    if not math.isfinite(value):
        raise XtraceError(f"The request has no number for `{name}`. Reload the page.")
    return min(max(value, -most), most)


def _group(run: Run, name: str) -> timeline.Group:
    if name not in timeline.groups(run.whole):
        raise XtraceError(f"This run has no timeline {name!r}. Reload the page.")
    return timeline.groups(run.whole)[name]


def _place(run: Run) -> spans.Place:
    [built] = run.lanes.get([_group(run, request.args.get("group", ""))])
    lane, row = (int(_number(name, 2**31)) for name in ("lane", "row"))
    if not (0 <= lane < len(built.lanes) and 0 <= row < len(built.lanes[lane].start)):
        raise XtraceError("This run has no such span. Reload the page.")
    return spans.Place(built.group.id, lane, row)
