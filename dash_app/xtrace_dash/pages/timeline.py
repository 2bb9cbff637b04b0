"""The frame of the timeline. `assets/timeline*.js` fills it, a window at a time."""

from __future__ import annotations

import json
import uuid
from typing import Any

from dash import html

from xtrace.analyses import timeline
from xtrace.arrays import PS_PER_US
from xtrace.merge.view import View
from xtrace.trace import view_of
from xtrace.wording import printable
from xtrace_dash import widgets
from xtrace_dash.library import Library
from xtrace_dash.pages.nothing import why_no_ops
from xtrace_dash.query import Query


def page(library: Library, query: Query) -> Any:
    run = library.run(query.run)
    view = view_of(run.select(query.filters))
    if view.merged.cores and (blank := why_no_ops(view)):
        return blank
    extent, groups = timeline.extent(view), timeline.groups(view).values()
    if extent is None or not groups:
        return widgets.blank(
            "There is nothing to put on a timeline",
            "The capture has no device op, and no step or annotation on the host.",
            widgets.action("Open the overview", {"view": "overview"}),
        )
    frame = {
        "groups": [_describe(view, group) for group in groups],
        "home": [time / PS_PER_US for time in extent],
        "whole": [time / PS_PER_US for time in timeline.extent(run.whole) or extent],
        "bounds": [time / PS_PER_US for time in timeline.bounds(run.whole)],
        "serial": uuid.uuid4().hex,  # tells the script that this is a new page, not a repaint
    }
    return html.Div(className="page-timeline", **widgets.data(timeline=json.dumps(frame)))


def _describe(view: View, group: timeline.Group) -> dict[str, Any]:
    host = printable(view.merged.captures[group.capture].hostname[:60])
    if group.core is None:
        return {"id": group.id, "title": "Host", "about": host, "isCore": False}
    device = group.core.summary.device
    about = printable(f"{device.model[:40] or device.kind.upper()} on {host}")
    return {"id": group.id, "title": f"Core {group.core.id}", "about": about, "isCore": True}
