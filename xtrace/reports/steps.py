"""The step as reports state it: how long it is, what it consists of, and the pauses around it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from xtrace.analysis import idle
from xtrace.analysis.split import parts
from xtrace.analysis.steps import step_time
from xtrace.base.arrays import PS_PER_US
from xtrace.base.wording import count, duration, numbered
from xtrace.reports.heading import Fact, known
from xtrace.store.merge.view import View
from xtrace.store.reduce.idle import UNEXPLAINED
from xtrace.store.reduce.model import Cause, FoundBy, Series

_MOST_PAUSES = 3
_CAUSE_WORDS = {
    "compile": "while the host compiles",
    "transfer": "while the host reads from the device",
    "dispatch": "while the host dispatches",
    "infeed": "in ops that wait for the host, such as infeed",
    "device": "between the ops of a program",
    "unexplained": "with no annotation on the host to explain it",
}


@dataclass(frozen=True)
class Step:
    """Of one series. The three parts are means over the same steps, and sum to `mean_us`."""

    series: str
    source: str  # how its steps were found, in words
    count: int
    complete: int
    averaged: int  # the steps that the means are over
    mean_us: float  # NaN without a period, as are the median, p99 and idle time
    median_us: float
    p99_us: float
    compute_us: float
    communication_us: float
    idle_us: float

    @classmethod
    def of(cls, view: View) -> Step | None:
        if (time := step_time(view)) is None:
            return None
        times = (time.mean, time.median, time.p99, time.compute, time.communication, time.idle)
        counts = time.steps, time.complete, time.averaged
        return cls(time.series.name, _source(time.series), *counts, *(t / PS_PER_US for t in times))

    @property
    def has_period(self) -> bool:
        return not math.isnan(self.mean_us)

    def record(self) -> dict[str, Any]:
        return {k: known(v) if isinstance(v, float) else v for k, v in vars(self).items()}


def _source(series: Series) -> str:
    source = {
        FoundBy.MARKERS: "from the host's step markers",
        FoundBy.DEVICE_LINE: "from the device's step line",
        FoundBy.ANNOTATION: f"from the annotation {series.name}",
        FoundBy.REPETITION: f"inferred from repeated launches of {series.name}",
    }[series.found_by]
    return f"{source}, {series.repeats} to a step" if series.repeats > 1 else source


def describe_steps(view: View, with_median: bool = True) -> str:
    step = Step.of(view)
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


class Part(NamedTuple):
    name: str  # "compute", "communication" or "idle"
    label: str
    time_us: float
    share: float


class Split(NamedTuple):
    """The mean step, or without steps the time of all cores, as parts that add up to it."""

    is_per_step: bool
    length_us: float
    compute: Part
    communication: Part
    idle: Part  # NaN for a step without a period, whose length is then its busy time

    @classmethod
    def of(cls, view: View) -> Split | None:
        if (found := parts(view)) is None:
            return None
        (compute, communication, idle_us), length = found, found.length_us
        return cls(
            view.basis.is_per_step,
            length,
            Part("compute", "Compute", compute, compute / length),
            Part("communication", "Exposed communication", communication, communication / length),
            Part("idle", "Idle", idle_us, idle_us / length),
        )

    @property
    def parts(self) -> tuple[Part, Part, Part]:
        return self.compute, self.communication, self.idle

    @property
    def whole(self) -> str:
        """What the shares are of."""
        if not self.is_per_step:
            return "the cores' time"
        return "the step's busy time" if math.isnan(self.idle.time_us) else "the mean step"

    @property
    def fact(self) -> Fact:
        terms = [f"{duration(p.time_us)} {p.name}" for p in self.parts if p.time_us > 0]
        label = "Busy" if math.isnan(self.idle.time_us) else "Mean" if self.is_per_step else "Total"
        return Fact(label, f"{duration(self.length_us)} = {' + '.join(terms)}")

    def record(self) -> dict[str, Any]:
        times = {f"{part.name}_us": known(part.time_us) for part in self.parts}
        return {"per_step": self.is_per_step, "length_us": self.length_us, **times}


def cause_words(cause: Cause) -> str:
    return _CAUSE_WORDS.get(cause.kind, f"while the host is in {cause.name}")


class Pause(NamedTuple):
    cause: str
    time_us: float  # of all the pauses with this cause
    after_steps: list[int]
    text: str


def pauses(view: View) -> Iterator[Pause]:
    for cause, time, after in idle.pauses(view)[:_MOST_PAUSES]:
        length = duration(time / PS_PER_US)
        if len(after) > 1:
            length += f" in {count(len(after), 'pause')}"
        why = "for no known reason" if cause == UNEXPLAINED else cause_words(cause)
        when = numbered("step", after) if len(after) < 5 else f"step {after[0]} and others"
        yield Pause(cause.name, time / PS_PER_US, after, f"{length} {why}, after {when}")
