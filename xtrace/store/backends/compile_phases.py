"""What the compiler's own events say of each compile: its program, its phases and its passes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xtrace.base import intervals
from xtrace.base.arrays import flags
from xtrace.base.intervals import Spans
from xtrace.inputs.readers.model import Events

_PIPELINE = re.compile(r".* \(([\w.<>-]+)\)")
_OPTIMIZING = re.compile(r".*(RunHloPasses|run hlo passes|OptimizeHloModule)")
_GENERATING = re.compile(r".*(RunBackend|run backend)")
_PASS = re.compile(r"[a-z][\w-]*")


class Phases(NamedTuple):
    """Of one run of the backend. Times are 0, and names empty, where no event tells."""

    start: int
    end: int
    program: str = ""
    optimize: int = 0
    codegen: int = 0
    slowest_pass: str = ""
    pass_time: int = 0


def find_phases(compiles: Spans, threads: Sequence[Events], labels: Sequence[str]) -> list[Phases]:
    """`threads` are those that ran the compiler, each with all its events in time order."""
    found = []
    for start, end in zip(compiles.start.tolist(), compiles.end.tolist(), strict=True):
        parts = [t.take(np.arange(*np.searchsorted(t.start, (start, end)))) for t in threads]
        found.append(_phases(start, end, [part for part in parts if len(part)], labels))
    return found


def _phases(start: int, end: int, threads: list[Events], labels: Sequence[str]) -> Phases:
    if not threads:
        return Phases(start, end)
    events = Events.join(threads)
    kinds, kind = np.unique(events.kind, return_inverse=True)
    names = [labels[row][:200] for row in kinds.tolist()]

    def covered(*patterns: re.Pattern[str]) -> Spans:
        chosen = flags(any(p.match(name) for p in patterns) for name in names)[kind]
        return Spans(events.start[chosen], (events.start + events.duration)[chosen]).union()

    generating, optimizing = covered(_GENERATING), covered(_OPTIMIZING, _PIPELINE)
    optimize = optimizing.end - optimizing.start - generating.overlap(*optimizing)
    self_time = np.concatenate([intervals.self_times(t.start, t.duration) for t in threads])
    is_optimizing = optimizing.holding(events.start) >= 0
    programs: Counter[str] = Counter()
    passes: Counter[str] = Counter()
    for name, time in zip(
        names, np.bincount(kind, self_time * is_optimizing).tolist(), strict=True
    ):
        if pipeline := _PIPELINE.fullmatch(name):
            programs[pipeline[1]] += 1
        elif time and _PASS.fullmatch(name):
            passes[name] += int(time)
    return Phases(
        start,
        end,
        programs.most_common(1)[0][0] if programs else "",
        int(optimize.sum()),
        int((generating.end - generating.start).sum()),
        *(passes.most_common(1)[0] if passes else ("", 0)),
    )
