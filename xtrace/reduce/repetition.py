"""Infers steps from how a core's launches repeat."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from xtrace.arrays import Ints, ints, sum_by
from xtrace.backends.model import Launches, Op
from xtrace.programs.identity import ProgramKey

_LEAST_MAIN_SHARE = 0.01
_LEAST_REGULAR_SHARE = 0.8
_LONGEST_LEAD = 4096
# By its launches alone, an update every k-th time cannot be told from an evaluation or a log.
_UPDATE = re.compile(r"update|apply_(grad|upd)|optim|opt_step|adam|sgd", re.IGNORECASE)
_NO_UPDATE = re.compile(r"eval|metric|dynamic_update|cache", re.IGNORECASE)


class Cycle(NamedTuple):
    first: Ints  # the launch that opens each step
    length: int  # launches in a typical step
    method: str


def find_cycle(launches: Launches, ops: Sequence[Op]) -> Cycle | None:
    """One step per launch of the heaviest program that repeats, with what comes around it."""
    if len(launches) < 2:
        return None
    names = [label.name for label in launches.programs]
    modules: dict[ProgramKey, set[str]] = defaultdict(set)
    for op in ops if len(names) > 1 else ():
        modules[op.program].add(op.module)
    # One function compiled for several shapes is one program here, unless that breaks a pattern.
    functions = [(n, frozenset(modules[p])) for n, p in zip(names, launches.programs, strict=True)]
    choices = [_anchors(launches, keys) for keys in (functions, launches.programs)]
    found = [choice for choice in choices if choice] or [
        c for c in [_anchors(launches, names)] if c
    ]
    if not found:
        return None
    identity, anchors = next((choice for choice in found if _is_regular(choice[1])), found[0])
    main = int(launches.program[anchors[0]])
    method = f"repeated launches of {names[main]}"

    def is_update(program: int) -> bool:
        words = (names[program], *modules[launches.programs[program]])
        return any(_UPDATE.search(word) and not _NO_UPDATE.search(word) for word in words)

    for program in () if is_update(main) else filter(is_update, range(len(names))):
        if every := _accumulation(anchors, np.flatnonzero(launches.program == program)):
            anchors, method = every[0], f"{method}, {every[1]} to a step"
            break
    # Launches that come before the anchor in every cycle, such as input preparation, open the step.
    lead, longest = 0, min(int(anchors[0]), int(np.diff(anchors).min()) - 1, _LONGEST_LEAD)
    while (
        lead < longest and (identity[anchors - lead - 1] == identity[anchors[0] - lead - 1]).all()
    ):
        lead += 1
    return Cycle(anchors - lead, int(np.median(np.diff(anchors))), method)


def _anchors(launches: Launches, keys: Sequence[Hashable]) -> tuple[Ints, Ints] | None:
    """With programs of equal key as one: each launch's identity, and the heaviest's launches."""
    rows = {key: row for row, key in enumerate(dict.fromkeys(keys))}
    identity = ints(map(rows.__getitem__, keys))[launches.program]
    time = launches.end - launches.start
    repeats = np.bincount(identity, minlength=len(rows)) > 1
    weight = np.where(repeats, sum_by(identity, time, len(rows)) + 1, 0)
    if weight.max() <= _LEAST_MAIN_SHARE * time.sum():
        return None
    return identity, np.flatnonzero(identity == weight.argmax())


def _is_regular(anchors: Ints) -> bool:
    between = np.diff(anchors)
    return bool(np.bincount(between).max() >= _LEAST_REGULAR_SHARE * len(between))


def _accumulation(anchors: Ints, updates: Ints) -> tuple[Ints, int] | None:
    """If an update follows every k-th anchor: the anchors that begin such a group, and k."""
    before = np.searchsorted(anchors, updates)
    between = np.diff(before)
    if not len(between) or not between.min() == between.max() > 1:
        return None
    size = int(between[0])
    firsts = anchors[int(before[0]) % size :: size]
    spans_the_capture = before[0] <= size and len(anchors) - before[-1] <= size
    return (firsts, size) if spans_the_capture and len(firsts) > 1 else None
