"""From the whole run to findings. A check is a function that yields them."""

from __future__ import annotations

from xtrace.base.memo import remembered
from xtrace.diagnosis.checks import cores, integrity, out_of_memory, scopes, speed
from xtrace.diagnosis.checks.finding import Finding, worst_first
from xtrace.store.merge.view import View

_ERRORS = (
    integrity.damaged_capture,
    integrity.dropped_events,
    cores.host_only,
    cores.missing_cores,
    cores.short_core,
)
_ERRORS_WITHOUT_TIMES = (integrity.damaged_capture, out_of_memory.refused_program)
_WARNINGS = (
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
    applicable = _WARNINGS if view.merged.has_times else ()
    return [*errors(view), *worst_first(found for check in applicable for found in check(view))]


@remembered
def errors(view: View) -> list[Finding]:
    """The findings that make the figures incomplete, which are quick to find."""
    applicable = _ERRORS if view.merged.has_times else _ERRORS_WITHOUT_TIMES
    return worst_first(finding for check in applicable for finding in check(view))
