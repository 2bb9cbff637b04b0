"""The step as reports state it: how long it is, and what it consists of."""

from __future__ import annotations

import math

from xtrace.analysis.split import Split
from xtrace.analysis.steps import step_time
from xtrace.base.wording import duration
from xtrace.reports.document import Fact
from xtrace.store.merge.view import View
from xtrace.store.reduce.model import Cause

_CAUSE_WORDS = {
    "compile": "while the host compiles",
    "transfer": "while the host reads from the device",
    "upload": "while arrays are copied to the device",
    "collection": "while Python collects garbage",
    "dispatch": "while the host dispatches",
    "infeed": "in ops that wait for the host, such as infeed",
    "device": "between the ops of a program",
    "unexplained": "with no annotation on the host to explain it",
}


def describe_steps(view: View, with_median: bool = True) -> str:
    step = step_time(view)
    if step is None:
        return "none selected" if view.merged.series else "none found, so times are totals"
    steps = f"{step.count} of {step.series}" if len(view.merged.series) > 1 else str(step.count)
    if not step.averaged:
        return f"{steps} {step.source}; none is known to be complete, so times are totals"
    parts = [steps, step.source]
    if step.complete < step.count:
        parts[0] += f" ({step.count - step.complete} incomplete)"
    if with_median:
        parts.insert(1, f"median {duration(step.median_us)}" if step.has_period else "no period")
    return ", ".join(parts)


def split_fact(split: Split) -> Fact:
    terms = [f"{duration(part.time_us)} {part.name}" for part in split.parts if part.time_us > 0]
    label = "Busy" if math.isnan(split.idle_us) else "Mean" if split.is_per_step else "Total"
    return Fact(label, f"{duration(split.length_us)} = {' + '.join(terms)}")


def cause_words(cause: Cause) -> str:
    return _CAUSE_WORDS.get(cause.kind, f"while the host is in {cause.name}")
