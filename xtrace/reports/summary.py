"""The content of the summary: what was captured, why the step is slow, the tree, the findings."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xtrace import checks
from xtrace.analyses.breakdown import selected_share
from xtrace.analyses.census import census, whose_time
from xtrace.analyses.diff import has_steps
from xtrace.analyses.highlights import Highlight, highlights, highlights_title
from xtrace.analyses.modules import modules
from xtrace.analyses.steps import step_time
from xtrace.arrays import PS_PER_US
from xtrace.checks import framework
from xtrace.checks.finding import Finding
from xtrace.checks.notes import notes
from xtrace.merge.view import View
from xtrace.reduce.model import SELF
from xtrace.reports.tree import Row, Tree, fold
from xtrace.scopes import UNSCOPED
from xtrace.wording import count, duration, percent

_UNEVEN_SHARE = 0.1
_MOST_CATEGORIES = 3
_LEAST_CATEGORY_SHARE = 0.01


@dataclass(frozen=True)
class Summary:
    facts: list[tuple[str, str]]  # what was captured, as labelled lines
    highlights: list[Highlight]
    highlights_title: str
    modules: pd.DataFrame
    tree: Tree
    tree_title: str
    findings: list[Finding]
    notes: list[str]

    def one_line(self) -> str:
        facts = dict(self.facts)
        codes = ", ".join(dict.fromkeys(finding.code for finding in self.findings))
        parts = (
            facts["Trace"],
            facts["Cores"],
            facts.get("Filter"),
            f"findings: {codes or 'none'}",
        )
        return "; ".join(filter(None, parts))


def summarize(view: View, whole: View, depth: int | None, is_folded: bool) -> Summary:
    table, per_step = modules(view), has_steps(view)
    facts = capture_facts(whole)
    if view.merged.cores:
        facts.append(("Steps", describe_steps(view)))
    if filters := view.selection.describe():
        shown = selected_share(view, whole)
        facts.append(("Filter", f"{filters}: {percent(shown, 1)} of all op time"))
    column = "per_step_us" if per_step else "total_us"
    return Summary(
        facts,
        highlights(view),
        highlights_title(view),
        table,
        fold(table, column, _unscoped_rows(view, per_step), depth, is_folded),
        _tree_title(view, per_step),
        checks.findings(whole),
        notes(whole),
    )


def _tree_title(view: View, per_step: bool) -> str:
    if per_step:
        return f"Time {whose_time(view)} per step"
    return f"Total time on {count(len(view.cores), 'core')}"


def capture_facts(whole: View) -> list[tuple[str, str]]:
    merged = whole.merged
    hosts = len({capture.hostname for capture in merged.captures})
    parts = [
        merged.run or merged.captures[0].blob.name,
        framework.NAMES[framework.framework(whole)],
    ]
    if len(merged.captures) > 1:
        parts.append(f"{count(len(merged.captures), 'capture')} from {count(hosts, 'host')}")
    return [("Trace", ", ".join(filter(None, parts))), ("Cores", _describe_cores(whole))]


def _describe_cores(whole: View) -> str:
    tally, cores = census(whole), whole.merged.cores
    if not cores:
        return "none"
    devices = [core.summary.device for core in cores]
    unnamed = {"unknown": "unknown device"}
    models = {device.model or unnamed.get(device.kind, device.kind.upper()) for device in devices}
    model = ", ".join(sorted(models))
    if any(device.megacore for device in devices):
        model += f" ({count(len({core.device_id for core in cores}), 'megacore device')})"
    if tally.found is None:
        return f"{model}, not told apart"
    if tally.expected is None:
        return f"{tally.found} {model}; how many the job had is unknown"
    evidence = "as declared" if whole.merged.declared_cores else f"by {tally.evidence}"
    return f"{tally.found} of {tally.expected} {model}, {evidence}"


def describe_steps(view: View) -> str:
    time = step_time(view)
    if time is None:
        if any(len(core.step_numbers) for core in view.merged.cores):
            return "none selected"
        return "none found, so times are totals"
    source = f"{'inferred ' * time.method.startswith('repeated')}from {time.method}"
    if not time.complete:
        return f"{time.steps} {source}; none is known to be complete, so times are totals"
    cut = f" ({time.steps - time.complete} incomplete)" * (time.complete < time.steps)
    period = "no period" if math.isnan(time.median) else f"median {duration(time.median)}"
    if abs(time.mean - time.median) > _UNEVEN_SHARE * time.median:
        period += f" but mean {duration(time.mean)}"
    return f"{time.steps}{cut}, {period}, {source}"


def _unscoped_rows(view: View, per_step: bool) -> list[Row]:
    """What the time without a module consists of."""
    merged, times = view.merged, view.times
    if UNSCOPED not in merged.modules:
        return []
    shares: Counter[str] = Counter()
    shown: Counter[str] = Counter()
    for row in np.flatnonzero(merged.op_module == merged.modules.index(UNSCOPED)).tolist():
        category, self_time = merged.ops[row].category, times.op_times[row, SELF]
        shares[category] += self_time / (times.all_self_time or 1)
        shown[category] += (times.per_step[row] if per_step else self_time) / PS_PER_US
    top = [
        item for item in shares.most_common(_MOST_CATEGORIES) if item[1] >= _LEAST_CATEGORY_SHARE
    ]
    return [
        Row(category, (category == top[-1][0],), shown[category], share, (), is_category=True)
        for category, share in top
    ]
