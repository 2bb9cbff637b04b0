"""Why a view has no ops to show."""

from __future__ import annotations

from dash import html

from xtrace.arrays import join
from xtrace.merge.view import View
from xtrace.wording import ranges
from xtrace_dash import widgets


def why_no_ops(view: View) -> html.Div | None:
    merged, selection = view.merged, view.selection
    if not merged.cores:
        return widgets.blank(
            "No op ran on a device in this capture",
            "It holds only the host's activity, so there are no module or core times. "
            "The overview says why that happens and what to do.",
            widgets.action("Open the overview", {"view": "overview"}),
        )
    if view.times.op_times.any():
        return None
    reason = f"Nothing in this run has {selection.describe()}."
    if not view.cores:
        reason += f" Its cores are {ranges(core.id for core in merged.cores)}."
    elif selection.steps is not None and not any(view.step_mask(c).any() for c in view.cores):
        numbers = set(join([core.step_numbers for core in view.cores]).tolist())
        reason += f" Its steps are {ranges(numbers)}." if numbers else " No steps were found in it."
    return widgets.blank(
        "No op passes the filters", reason, widgets.action("Clear the filters", widgets.NO_FILTERS)
    )
