"""The summary's headline figures as a flat dict, for a logger of scalars."""

from __future__ import annotations

import math

from xtrace.analysis.census import census
from xtrace.analysis.peaks import largest_peak
from xtrace.analysis.split import step_split
from xtrace.analysis.steps import step_time, tokens_per_s
from xtrace.base.arrays import PS_PER_US
from xtrace.diagnosis import checks
from xtrace.reports.utilization import Utilization
from xtrace.store.merge.view import View


def metrics(view: View, whole: View) -> dict[str, float]:
    """What is unknown has no key, since a logger would plot a zero and refuse a None."""
    step, split, peak, cores = step_time(view), step_split(view), largest_peak(view), census(whole)
    severities = [finding.severity for finding in checks.findings(whole)]
    figures: dict[str, float | None] = {}
    if step:
        figures |= {
            "steps": step.count,
            "step_us": step.median_us,
            "step_mean_us": step.mean_us,
            "step_p99_us": step.p99_us,
            "tokens_per_s": tokens_per_s(view),
        }
    if split and split.is_per_step:
        for part in split.parts:
            figures[f"{part.name}_us"] = part.time_us
            figures[f"{part.name}_share"] = part.share if view.basis.has_period else None
        figures["op_time_us"] = view.op_time.sum() / PS_PER_US
    if use := Utilization.of(view, split):
        figures |= {
            "flops_per_step": use.flops_per_step,
            "flops_per_s": use.flops_per_s,
            "peak_flops_share": use.peak_share,
            "mfu": use.model_share,
        }
    figures |= {
        "peak_bytes": peak.peak_bytes if peak else None,
        "cores_found": cores.found,
        "cores_expected": cores.expected,
        "errors": severities.count("error"),
        "warnings": severities.count("warning"),
    }
    return {
        key: value if isinstance(value, int) else float(value)
        for key, value in figures.items()
        if value is not None and math.isfinite(value)
    }
