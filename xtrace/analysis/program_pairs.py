"""Decides which program of one run is compared with which of another."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from xtrace.hlo.differences.arguments import arguments_of
from xtrace.hlo.differences.variants import by_family
from xtrace.hlo.identity import NO_PROGRAM, ProgramKey
from xtrace.store.merge.programs import programs_of
from xtrace.store.merge.view import View


class RunPrograms:
    """The selected programs of one run, the longest first. No filter on ops hides a program."""

    def __init__(self, view: View) -> None:
        if view.selection.modules or view.selection.phases is not None:
            selection = dataclasses.replace(view.selection, modules=(), phases=None)
            view = View(view.merged, selection, view.basis.series)
        self.view, self.hlo = view, programs_of(view.merged)
        keys = view.merged.ops.program

        def summed(per_op: np.typing.ArrayLike) -> dict[ProgramKey, float]:
            sums = np.bincount(keys.codes, per_op, len(keys.values))
            return dict(zip(keys.values, sums.tolist(), strict=True))

        listed = summed(view.is_listed)
        size = summed(view.weights(view.times.self_time))
        whole = sum(size.values()) or 1
        self.share = {key: size[key] / whole for key in keys.values if listed[key]}
        self.keys = sorted(self.share.keys() - {NO_PROGRAM}, key=lambda k: (-size[k], k.label))
        in_steps = summed(view.times.per_step) if view.basis.is_per_step else listed
        self.in_steps = {key for key in self.keys if in_steps[key] > 0}

    def signature(self, key: ProgramKey) -> Hashable:
        program = self.hlo.get(key)
        return program and tuple(argument.array for argument in arguments_of(program))

    def content(self, key: ProgramKey) -> Hashable:
        program = self.hlo.get(key)
        return program and tuple(part.encoded for part in program.computations.values())

    def calls_per_step(self, key: ProgramKey) -> int | None:
        """On the first core, if every complete step there has as many."""
        for core, is_averaged in self.view.basis.averaged.items():
            launches, step = core.summary.launches, core.summary.launch_step
            if key in launches.programs:
                own = step[(launches.program == launches.programs.index(key)) & (step >= 0)]
                calls = set(np.bincount(own, minlength=len(is_averaged))[is_averaged].tolist())
                return calls.pop() if len(calls) == 1 and is_averaged.sum() > 1 else None
        return None


class Pairing(NamedTuple):
    pairs: list[tuple[ProgramKey, ProgramKey]]
    # Further variants of a function that both runs have, each with the other run's main one.
    old_variants: list[tuple[ProgramKey, ProgramKey]]
    new_variants: list[tuple[ProgramKey, ProgramKey]]
    # Those whose name the other run lacks.
    old_alone: list[ProgramKey]
    new_alone: list[ProgramKey]


def pairing(old: RunPrograms, new: RunPrograms) -> Pairing:
    before, after = by_family(old.keys), by_family(new.keys)
    found = Pairing(
        pairs=[],
        old_variants=[],
        new_variants=[],
        old_alone=[key for name, keys in before.items() if name not in after for key in keys],
        new_alone=[key for name, keys in after.items() if name not in before for key in keys],
    )
    for name in (name for name in after if name in before):
        was, now = list(before[name]), list(after[name])
        if len(was) > 1 or len(now) > 1:
            found.pairs.extend(_take_alike(was, now, old.content, new.content))
            found.pairs.extend(_take_alike(was, now, old.signature, new.signature))
        found.pairs.extend(zip(was, now, strict=False))
        found.old_variants.extend((key, after[name][0]) for key in was[len(now) :])
        found.new_variants.extend((key, before[name][0]) for key in now[len(was) :])
    return found


def _take_alike(
    old: list[ProgramKey],
    new: list[ProgramKey],
    old_mark: Callable[[ProgramKey], Hashable],
    new_mark: Callable[[ProgramKey], Hashable],
) -> Iterator[tuple[ProgramKey, ProgramKey]]:
    """Removes from both lists the programs that it pairs."""
    waiting: dict[Hashable, list[ProgramKey]] = {}
    for key in reversed(old):
        waiting.setdefault(old_mark(key), []).append(key)
    for key in list(new):
        if alike := waiting.get(new_mark(key)):
            old.remove(partner := alike.pop())
            new.remove(key)
            yield partner, key
