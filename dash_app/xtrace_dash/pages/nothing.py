"""Why a view has no ops to show."""

from __future__ import annotations

from dash import html

from xtrace.base.filters import Filters
from xtrace_dash import widgets
from xtrace_dash.run import Run


def why_no_ops(run: Run, filters: Filters) -> html.Div | None:
    if not run.summary(filters).capture.has_ops:
        return widgets.blank(
            "No op ran on a device in this capture",
            "It holds only the host's activity, so there are no module or core times. "
            "The overview says why that happens and what to do.",
            widgets.action("Open the overview", {"view": "overview"}),
        )
    breakdown = run.select(filters).breakdown()
    if breakdown.has_ops:
        return None
    clear = widgets.action("Clear the filters", widgets.NO_FILTERS)
    return widgets.blank("No op passes the filters", breakdown.why_empty, clear)
