"""Sorts what the host does into topics, each of which one change would mend."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Container, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xtrace.analysis.waiting.stretches import spanning_annotations
from xtrace.base.arrays import MISSING, Floats, Ints, flags, weigh
from xtrace.diagnosis.causes.callers import Caller, caller_of, first_line, is_eager_op
from xtrace.diagnosis.checks.speed import tracing_annotations
from xtrace.hlo.identity import ProgramKey
from xtrace.store.merge.programs import programs_of
from xtrace.store.merge.view import View
from xtrace.store.reduce import activity
from xtrace.store.reduce.model import Doing
from xtrace.store.reduce.origins import without_variant

# WORK is a span or a function of the user's. SILENCE has no event, and GAP not even a host.
WORK, LAUNCHING, NNX, READING, UPLOADING, COLLECTING, TRACING, SILENCE, GAP, OTHER = range(10)
MANY_LAUNCHES, MANY_UPLOADS, SOME_EAGER = 10, 3, 2  # per step
EAGER_US = 100  # of Python, for each eager op
_MOST_SMALL_PROGRAMS, _LEAST_AGREEING = 32, 3
_LEAST_LOOP_SHARE = 0.2  # of the device's time, that a function launches
_LAUNCHING_FRAME = re.compile(
    r"^jaxlib\.|block_until_ready|^try_to_block |StepTraceAnnotation|\(profiler\.py:"
    r"|[(/](api_util|dispatch|partial_eval|pjit|pxla|traceback_util)\.py"
)
_TRACING_FRAME = re.compile(r"\(torch/(nn/|autograd/|optim/|_tensor\.py)")
_NNX_FRAME = re.compile(
    r"\((compilation|graphlib|extract)\.py:|^\w*(flatten|split|merge)\w* \(graph\.py:|\(flax/nnx/"
)
_TOPICS = {
    activity.DISPATCH: LAUNCHING,
    activity.READ: READING,
    activity.UPLOAD: UPLOADING,
    activity.UNEXPLAINED: SILENCE,
}


class Topic(NamedTuple):
    kind: int
    name: str = ""  # of WORK


class Loop:
    """The launches and reads of the mean step on one core, and who makes them."""

    def __init__(self, view: View) -> None:
        self.view, merged = view, view.merged
        self.core = next(iter(view.basis.averaged), None) or merged.cores[0]
        own, self.host = self.core.summary, merged.captures[self.core.capture].host
        self._chosen = view.basis.averaged.get(self.core, np.ones(len(own.steps), bool))
        self._steps = max(int(self._chosen.sum()), 1)
        rows = np.flatnonzero(np.append(self._chosen, not len(own.steps))[own.launch_step])
        self._program, self._issued = own.launches.program[rows], own.issued[rows]
        self._time = (own.launches.end - own.launches.start)[rows]
        self.launches = len(rows) / self._steps
        self._spanning, self._traced = spanning_annotations(merged), tracing_annotations(view)
        self._looping = {
            _function(doing)
            for doing, time in self._by_doing(self._time).items()
            if doing.function and time >= _LEAST_LOOP_SHARE * self._time.sum() and not self.is_eager
        }

    @cached_property
    def main(self) -> ProgramKey | None:
        """The program with most of the time."""
        if not len(self._program):
            return None
        return self.core.summary.launches.programs[np.bincount(self._program, self._time).argmax()]

    @cached_property
    def is_eager(self) -> bool:
        """Whether no few launches of a step hold most of its work, or even those are single ops."""
        program = programs_of(self.view.merged).get(self.main) if self.main else None
        if len(self.small_programs) > 1 and program and program.frames and is_eager_op(program):
            return True
        longest = np.sort(self._time)[-2 * self._steps :]
        return bool(self.launches >= MANY_LAUNCHES and 2 * longest.sum() < self._time.sum())

    @cached_property
    def caller(self) -> Caller:
        program = programs_of(self.view.merged).get(self.main) if self.main else None
        return caller_of(program) if program else Caller()

    @cached_property
    def argument_count(self) -> int:
        program = programs_of(self.view.merged).get(self.main) if self.main else None
        return len(program.entry.parameters) if program and program.entry else 0

    @cached_property
    def small_programs(self) -> list[str]:
        """Beside the main one, the most launched first."""
        programs = self.core.summary.launches.programs
        counts = Counter(programs[row].name for row in self._program.tolist())
        return [name for name, _ in counts.most_common() if self.main and name != self.main.name]

    @cached_property
    def eager_launches(self) -> float:
        """Per step, beside the main program."""
        keys, programs = self.core.summary.launches.programs, programs_of(self.view.merged)
        counts = Counter(keys[row] for row in self._program.tolist() if keys[row] != self.main)
        known = ((programs.get(key), n) for key, n in counts.most_common(_MOST_SMALL_PROGRAMS))
        return sum(n for own, n in known if own and own.frames and is_eager_op(own)) / self._steps

    @cached_property
    def small_source(self) -> str:
        """The line of most small launches. An eager op keeps its first caller's, so several must agree."""
        keys, programs = self.core.summary.launches.programs, programs_of(self.view.merged)
        counts = Counter(keys[row] for row in self._program.tolist() if keys[row] != self.main)
        by_line: dict[str, list[int]] = defaultdict(list)
        for key, launches in counts.most_common(_MOST_SMALL_PROGRAMS):
            if program := programs.get(key):
                by_line[first_line(program)].append(launches)
        line, own = max(by_line.items(), key=lambda item: sum(item[1]), default=("", []))
        return line if len(own) >= _LEAST_AGREEING and 2 * sum(own) > counts.total() else ""

    @cached_property
    def launches_by_doing(self) -> dict[Doing, float]:
        return self._by_doing(np.ones(len(self._time)) / self._steps)

    def makes_eager_ops(self, doings: Mapping[Doing, float]) -> bool:
        """For a function that was sampled too seldom to count its launches. Times are per step."""
        calls_jax = any(d.cause == activity.DISPATCH or "(jax/" in d.library for d in doings)
        calls_jax &= not any(_LAUNCHING_FRAME.search(doing.library) for doing in doings)
        is_brief = sum(doings.values()) < 2 * EAGER_US * self.eager_launches
        return calls_jax and is_brief and self.eager_launches >= SOME_EAGER

    def launches_of(self, names: Container[str]) -> float:
        is_named = flags(key.name in names for key in self.core.summary.launches.programs)
        return int(is_named[self._program].sum()) / self._steps

    def launches_in(self, doings: Container[Doing]) -> float:
        return sum(n for doing, n in self.launches_by_doing.items() if doing in doings)

    @cached_property
    def reads_by_doing(self) -> dict[Doing, float]:
        """Per step. A host that runs ahead reads outside the step's own time, so all count."""
        doings, steps = self.host.activity.doings, max(len(self.core.summary.steps), 1)
        counts = np.bincount(self.host.activity.doing[1:-1], minlength=len(doings)).tolist()
        return {
            d: n / steps for d, n in zip(doings, counts, strict=True) if d.cause == activity.READ
        }

    @cached_property
    def uploads_per_step(self) -> float:
        doings = self.host.activity.doings
        spans = self.host.activity.spans(flags(d.cause == activity.UPLOAD for d in doings)).union()
        return len(spans.start) / max(len(self.core.summary.steps), 1)

    @cached_property
    def waits_per_step(self) -> float:
        """Those of the user's own. A launch may wait too, for a full queue or on a CPU for itself."""
        own = self.host.activity
        in_launch = flags(doing.cause == activity.DISPATCH for doing in own.doings)
        waits = np.count_nonzero(~in_launch[own.at(self.host.waits.end - 1)])
        return waits / max(len(self.core.summary.steps), 1)

    @cached_property
    def has_names(self) -> bool:
        """Whether the capture would show a function of the user's."""
        return any(doing.function for doing in self.host.activity.doings)

    def _by_doing(self, amounts: Floats | Ints) -> dict[Doing, float]:
        known, doings = self._issued != MISSING, self.host.activity.doings
        sums = weigh(self.host.activity.at(self._issued[known] - 1), amounts[known], len(doings))
        return {doings[row]: float(sums[row]) for row in np.flatnonzero(sums).tolist()}

    @cached_property
    def _launching(self) -> set[str]:
        calling = (doing for doing in self.host.activity.doings if doing.cause == activity.DISPATCH)
        return {_function(doing) for doing in (*self.launches_by_doing, *calling) if doing.function}

    def topic(self, doing: Doing) -> Topic:
        if doing.cause.kind in ("compute", "communication", "compile"):
            return Topic(OTHER)
        if doing.cause.kind == "unknown":
            return Topic(GAP)
        if doing.cause == activity.COLLECTION:
            return Topic(COLLECTING)
        is_traced = doing.annotation in self._traced or _TRACING_FRAME.search(doing.library)
        if is_traced and doing.cause != activity.READ:
            return Topic(TRACING)
        if _NNX_FRAME.search(doing.library):
            return Topic(NNX)
        annotation, function = without_variant(doing.annotation), _function(doing)
        if doing.annotation in self._spanning or annotation in self.view.merged.series:
            annotation = ""
        is_launching = function in self._launching or _LAUNCHING_FRAME.search(doing.library)
        if self.is_eager and is_launching and doing.cause != activity.READ:
            return Topic(LAUNCHING)
        if self.is_eager and doing.cause == activity.READ and not annotation:
            return Topic(READING)
        if annotation or (function and function not in self._looping):
            return Topic(WORK, annotation or function)
        if doing.cause in _TOPICS:
            return Topic(_TOPICS[doing.cause])
        if _LAUNCHING_FRAME.search(doing.library):
            return Topic(LAUNCHING)
        name = doing.function or doing.library
        return Topic(WORK, name) if name else Topic(SILENCE)


def _function(doing: Doing) -> str:
    """Without its line, of which samples give several."""
    return doing.function.rpartition(":")[0]
