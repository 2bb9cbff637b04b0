"""The routes beside Dash's own: the list of runs, windows of the timeline, and tables as CSV."""

from __future__ import annotations

import math
import threading
from contextlib import suppress
from typing import Any

import msgspec
from flask import Blueprint, Response, request

from xtrace import XtraceError
from xtrace.api.timelines import Place, Viewport
from xtrace.base.arrays import PS_PER_US
from xtrace.base.filters import Filters
from xtrace.reports.printers.tabular import csv_chunks
from xtrace_dash import downloads, shell, timeline_details, timeline_replies
from xtrace_dash.library import Library
from xtrace_dash.query import Query
from xtrace_dash.run import Run

_MOST_GROUPS = 64
_MOST_COLUMNS = 4096
_LATEST_US = 4e12  # in picoseconds, differences of such times still fit in 64 bits


def blueprint(library: Library) -> Blueprint:
    routes = Blueprint("api", __name__, url_prefix="/api")

    def current() -> tuple[Run, Query]:
        query = Query.parse(request.args)
        return library.run(query.run), query

    def details(place: Place | None) -> dict[str, Any] | None:
        run, query = current()
        return place and timeline_details.details(run, query.filters, place)

    @routes.errorhandler(XtraceError)
    def explain(error: XtraceError) -> tuple[Response, int]:
        return _json({"error": error.message}), 400

    @routes.post("/prepare")
    def prepare() -> Response:
        """The page asks for this once it is drawn, so that it does not compete with the drawing."""
        with suppress(XtraceError):  # the page itself says why a run cannot be opened
            threading.Thread(target=_prepare, args=current()[:1], daemon=True).start()
        return _json({})

    @routes.get("/runs")
    def runs() -> Response:
        library.refresh()
        return _json(shell.run_list(library))

    @routes.get("/window")
    def window() -> Response:
        run, query = current()
        focus = run.focus(query.filters, request.args.get("q", ""))
        wanted, begin, end = _sight()
        columns = max(int(_number("columns", _MOST_COLUMNS)), 1)
        levels = int(_number("levels", 1000)) if request.args.get("levels") else None
        run.timelines.read_events()
        window = timeline_replies.WindowRequest(run.timelines, focus, (begin, end), levels)
        reply = window.reply(run.timelines.build(wanted), columns)
        return Response(reply, mimetype="application/json")

    @routes.get("/span")
    def span() -> Response:
        run, _ = current()
        place = _place()
        if "by" in request.args:
            place = run.timelines.beside(place, _number("by", 1) > 0)
        return _json(details(place))

    @routes.get("/linked")
    def linked() -> Response:
        """An address may be of another capture, so a span that is not there is no error."""
        run, _ = current()
        place = _place()
        return _json({"span": details(place if run.timelines.has(place) else None)})

    @routes.get("/gap")
    def gap() -> Response:
        groups, begin, end = _sight()
        return _json({"span": details(current()[0].timelines.longest_gap(groups[0], (begin, end)))})

    @routes.get("/match")
    def match() -> Response:
        run, query = current()
        focus = run.focus(query.filters, request.args.get("q", ""))
        after = _place() if request.args.get("group") else None
        sight = _sight() if "from" in request.args else None
        found = run.timelines.next_match(focus, after, "back" not in request.args, sight)
        if found:
            return _json({"span": details(found.place), "number": found.number, "of": found.of})
        anywhere = query.filters and run.timelines.next_match(
            run.focus(Filters(), focus.text), None, True
        )
        return _json({"span": None, "isFilteredOut": bool(anywhere)})

    @routes.get("/table/<name>.csv")
    def table(name: str) -> Response:
        query = Query.parse(request.args)
        rows, file = (
            downloads.table(library, query, name),
            downloads.file_name(library, query, name),
        )
        disposition = {"Content-Disposition": f'attachment; filename="{file}"'}
        return Response(csv_chunks(rows), mimetype="text/csv", headers=disposition)

    return routes


def _prepare(run: Run) -> None:
    with suppress(XtraceError):  # the view that needs the events says what went wrong
        run.timelines.prepare()


def _json(value: Any) -> Response:
    return Response(msgspec.json.encode(value), mimetype="application/json")


def _number(name: str, most: float) -> float:
    value = request.args.get(name, math.nan, type=float)
    if not math.isfinite(value):
        raise XtraceError(f"The request has no number for `{name}`. Reload the page.")
    return min(max(value, -most), most)


def _sight() -> Viewport:
    begin, end = (round(_number(name, _LATEST_US) * PS_PER_US) for name in ("from", "to"))
    if end <= begin:
        raise XtraceError("The window ends before it starts. Make `to` larger than `from`.")
    groups = list(dict.fromkeys(request.args.get("groups", "").split(",")))
    return Viewport(groups[:_MOST_GROUPS], begin, end)


def _place() -> Place:
    lane, row = (int(_number(name, 2**31)) for name in ("lane", "row"))
    return Place(request.args.get("group", ""), lane, row)
