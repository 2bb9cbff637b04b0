"""How a core's launches repeat: which programs are one, and which keep step with others."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from xtrace.base.arrays import Flags, Ints, distinct, flags, sum_by
from xtrace.base.interned import Interned
from xtrace.hlo.identity import ProgramKey
from xtrace.hlo.scopes.model import BACKWARD
from xtrace.store.backends.model import Launches, Op
from xtrace.store.reduce.origins import without_variant

_USUALLY = 0.8
_LEAST_CYCLES = 3
_MOST_EAGER_OPS = 3
_SCOPE = re.compile(r"(^|/)(?!jit\()[^/]+/")
_LEAST_EAGER_RUN, _LEAST_EAGER_FUNCTIONS = 10, 3
# By its launches alone, an update every k-th time cannot be told from an evaluation or a log.
_UPDATE = re.compile(r"update|apply_(grad|upd)|optim|opt_step|adam|sgd", re.IGNORECASE)
_NO_UPDATE = re.compile(r"eval|metric|dynamic_update|cache", re.IGNORECASE)


class Functions:
    """The launches by function. One function compiled for several shapes counts as one."""

    def __init__(self, launches: Launches, ops: Sequence[Op]) -> None:
        programs = launches.programs
        modules: dict[ProgramKey, set[str]] = defaultdict(set)
        differentiate: set[ProgramKey] = set()
        for op in ops if len(programs) > 1 else ():
            modules[op.program].add(op.module)
            if op.phase == BACKWARD:
                differentiate.add(op.program)
        self.name = Interned(launches.program, programs).map(lambda p: without_variant(p.name))
        # Lambdas share a name, so only their modules tell them apart.
        functions = Interned.of((without_variant(p.name), frozenset(modules[p])) for p in programs)
        self.identity = _identity(launches, functions.codes[launches.program].astype(np.int64))
        if np.bincount(self.identity).max(initial=0) < 2:
            self.identity = self.name.codes.astype(np.int64)

        def updates(program: ProgramKey) -> bool:
            """Inference has scopes such as `kv_update` too, so those count only beside training."""
            follows_training = bool(differentiate) and program not in differentiate
            return any(
                map(_is_update, (program.name, *(modules[program] if follows_training else ())))
            )

        is_update = flags(map(updates, programs))
        self.is_update: Flags = is_update[launches.program]
        is_bare = _is_bare(programs, ops)[launches.program]
        self.is_eager = _in_crowds(is_bare, self.name.codes.astype(np.int64))


def _is_bare(programs: Sequence[ProgramKey], ops: Sequence[Op]) -> Flags:
    if len(programs) < _LEAST_EAGER_FUNCTIONS:
        return np.zeros(len(programs), bool)
    names: dict[ProgramKey, list[str]] = defaultdict(list)
    for op in ops:
        names[op.program].append(op.name)
    return flags(
        len(own) <= _MOST_EAGER_OPS and not any(map(_SCOPE.search, own))
        for own in map(names.__getitem__, programs)
    )


def _in_crowds(is_bare: Flags, function: Ints) -> Flags:
    """Outside `jit`, each op is a program with no scope, and many kinds follow each other."""
    if is_bare.sum() < _LEAST_EAGER_RUN:
        return is_bare & False
    run = np.cumsum(~is_bare)
    kinds = np.bincount(
        run[is_bare][distinct(run[is_bare], function[is_bare])[1]], minlength=run[-1] + 1
    )
    is_crowd = (np.bincount(run, is_bare) >= _LEAST_EAGER_RUN) & (kinds >= _LEAST_EAGER_FUNCTIONS)
    found: Flags = is_bare & is_crowd[run]
    return found


def rarest_regular(groups: Sequence[Ints]) -> Ints | None:
    """Of these groups of launches, the one that marks the longest cycle."""
    cycles = [rows for rows in groups if len(rows) >= _LEAST_CYCLES and _is_regular(rows)]
    return max(cycles, key=lambda rows: np.median(np.diff(rows)), default=None)


def _is_update(name: str) -> bool:
    return bool(_UPDATE.search(name)) and not _NO_UPDATE.search(name)


def _identity(launches: Launches, function: Ints) -> Ints:
    """A step may call one function with several shapes. Then only its programs form a pattern."""
    program = launches.program.astype(np.int64)
    by_function, by_program = (_heaviest(launches, identity) for identity in (function, program))
    if len(by_program) >= _LEAST_CYCLES and _is_regular(by_program):
        return function if _is_regular(by_function) else program
    return function


def _heaviest(launches: Launches, identity: Ints) -> Ints:
    """The launches of the identity that takes longest among those that repeat."""
    counts = np.bincount(identity)
    time = sum_by(identity, launches.end - launches.start, len(counts))
    return np.flatnonzero(identity == np.where(counts > 1, time, -1).argmax())


def _is_regular(rows: Ints) -> bool:
    between = np.diff(rows)
    return bool(np.bincount(between).max(initial=0) >= _USUALLY * len(between))


def per_cycle(anchors: Ints, others: Ints) -> float:
    """How many of the other launches typically lie between two anchors; 0 unless some usually do."""
    counts = np.diff(np.searchsorted(others, anchors))
    if not len(counts) or np.count_nonzero(counts) < _USUALLY * len(counts):
        return 0.0
    return float(np.median(counts))


def accumulation(anchors: Ints, updates: Ints) -> tuple[int, int] | None:
    """If an update follows every k-th anchor: the first anchor that begins such a group, and k."""
    before = np.searchsorted(anchors, updates)
    between = np.diff(before)
    if not len(between) or not between.min() == between.max() > 1:
        return None
    size = int(between[0])
    first = int(before[0]) % size
    spans_the_capture = before[0] <= size and len(anchors) - before[-1] <= size
    return (first, size) if spans_the_capture and len(anchors) - first > size else None
