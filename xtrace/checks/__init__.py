"""From the whole run to findings. A check is a function that yields them."""

from __future__ import annotations

from xtrace.checks import cores, integrity, out_of_memory, scopes, speed
from xtrace.checks.finding import Finding, worst_first
from xtrace.merge.view import View, remembered

_CHECKS = (
    integrity.damaged_capture,
    integrity.dropped_events,
    cores.host_only,
    cores.missing_cores,
    cores.short_core,
    scopes.no_scopes,
    speed.straggler,
    speed.host_stall,
    speed.input_bound,
    speed.recompile,
    speed.unmatched_transfer,
)


@remembered
def findings(view: View) -> list[Finding]:
    """`view` has no filters: a selection cannot make a bad capture good."""
    without_times = (integrity.damaged_capture, out_of_memory.refused_program)
    applicable = _CHECKS if view.merged.has_times else without_times
    return worst_first(finding for check in applicable for finding in check(view))
