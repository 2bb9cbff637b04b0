"""The changes to an address that lead to a place on the timeline."""

from __future__ import annotations

from xtrace.base.arrays import PS_PER_US
from xtrace.base.filters import Filters
from xtrace.reports import Finding
from xtrace_dash.run import Run

_MARGIN = 0.03  # of the window, on each side


def to_place(
    text: str, times_us: tuple[float, float] | None = None, top: str = ""
) -> dict[str, str]:
    """Searches for `text` and chooses its first match there. `top` is the first group in view."""
    window = ""
    if times_us:
        margin = _MARGIN * (times_us[1] - times_us[0])
        window = f"{times_us[0] - margin:.3f},{times_us[1] + margin:.3f}"
    span = "match" if text else ""
    place = {"t": window, "top": top, "folded": "", "q": text, "span": span, "away": ""}
    return {"view": "timeline", **place}


def to_idle_time(run: Run, filters: Filters, cause: str) -> dict[str, str] | None:
    """Chooses the longest gap of a step that is typical of this cause, below the host's lanes."""
    step = run.timelines.idle_step(run.select(filters), cause)
    if step is None:
        return None
    place = to_place("", (step.begin / PS_PER_US, step.end / PS_PER_US), f"host-{step.capture}")
    return place | {"span": f"gap,core-{step.core}"}


def to_slow_step(run: Run, step: int, top: str) -> dict[str, str]:
    """On all cores and hosts, since its critical path may lead over any."""
    begin, end = run.timelines.step_times(step)
    return {"core": "", "step": ""} | to_place("", (begin / PS_PER_US, end / PS_PER_US), top)


def to_finding(finding: Finding) -> dict[str, str] | None:
    """Without the filters, since a finding is of the whole run and they could hide its place."""
    if finding.spot is None:
        return None
    capture, core, times, text = finding.spot
    top = f"host-{capture}" if core is None else f"core-{core}"
    times_us = (times[0] / PS_PER_US, times[1] / PS_PER_US) if times else None
    return Filters()._asdict() | to_place(text, times_us, top)
