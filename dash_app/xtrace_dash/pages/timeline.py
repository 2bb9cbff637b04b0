"""The frame of the timeline. `assets/timeline*.js` fills it, a window at a time."""

from __future__ import annotations

import json
import uuid
from typing import Any

from dash import html

from xtrace.api.timelines import SAME_LENGTH, Group
from xtrace.base.arrays import PS_PER_US
from xtrace.base.wording import printable
from xtrace_dash import widgets
from xtrace_dash.library import Library
from xtrace_dash.pages.nothing import why_no_ops
from xtrace_dash.query import Query


def page(library: Library, query: Query) -> Any:
    run = library.run(query.run)
    trace, timelines = run.select(query.filters), run.timelines
    if run.summary(query.filters).capture.has_ops and (blank := why_no_ops(run, query.filters)):
        return blank
    extent, groups = timelines.extent(trace), timelines.groups(trace)
    if extent is None or not groups:
        return widgets.blank(
            "There is nothing to put on a timeline",
            "The capture has no device op, and no step or annotation on the host.",
            widgets.action("Open the overview", {"view": "overview"}),
        )
    frame = {
        "groups": list(map(_describe, groups)),
        "home": [time / PS_PER_US for time in extent],
        "whole": [time / PS_PER_US for time in timelines.extent() or extent],
        "bounds": [time / PS_PER_US for time in timelines.bounds()],
        "sameLength": SAME_LENGTH,
        "serial": uuid.uuid4().hex,  # tells the script that this is a new page, not a repaint
    }
    return html.Div(className="page-timeline", **widgets.data(timeline=json.dumps(frame)))


def _describe(group: Group) -> dict[str, Any]:
    about, is_core = printable(group.about), group.core is not None
    return {"id": group.id, "title": group.title, "about": about, "isCore": is_core}
