"""Finds the HLO of the programs that ran, among those that a capture holds.

The id usually tells. But a program from JAX's persistent cache runs under the id that it had when it
was compiled, while its HLO is listed under a new one. The old id may then be another program's.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from xtrace.hlo.from_text import TextInstruction
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.program import Program
from xtrace.hlo.store import Dumped

# The share of a program's events that an HLO accounts for, from 0 to 1.
Fit = Callable[[Program], float]
_LEAST_FIT = 0.9  # runtimes add a few events of their own


class Match(NamedTuple):
    hlo_id: int
    # False if variants of other shapes fit as well. The HLO then tells names, but no sizes.
    is_exact: bool = True


def having(ops: Collection[str], kernels: Collection[str] = ()) -> Fit:
    """The fit to a program whose events name these instructions, or only these fusion kernels."""

    def fit(program: Program) -> float:
        if ops:
            return sum(program.instruction(op) is not None for op in ops) / len(ops)
        known = sum(program.instruction_of_kernel(kernel) is not None for kernel in kernels)
        # The libraries' kernels are named after no instruction, so a low share is no misfit.
        return _LEAST_FIT + (1 - _LEAST_FIT) * known / len(kernels) if known else 0.0

    return fit if ops or kernels else _any_fits


def _any_fits(_: Program) -> float:
    return 1.0


def having_lines(lines: Collection[str]) -> Fit:
    """The fit to a program whose events state their lines of HLO, and so their shapes."""

    def fit(program: Program) -> float:
        stated = map(TextInstruction, lines)
        same = sum(_sizes(program.instruction(own.name)) == _sizes(own) for own in stated)
        return float(0 < same == len(lines))

    return fit


def _sizes(instruction: Instruction | None) -> list[tuple[str, tuple[int, ...]]] | None:
    return [(a.dtype, a.dimensions) for a in instruction.shape.arrays()] if instruction else None


def match(ran: Mapping[int | None, Fit], held: Mapping[int, Program]) -> dict[int | None, Match]:
    """`ran` and `held` are by id, and all of one name."""
    fitting: dict[int | None, list[int]] = {}
    for ran_id, fit in ran.items():
        own = None if ran_id is None else held.get(ran_id)
        if own is None or (len(held) > 1 and fit(own) < _LEAST_FIT):
            fitting[ran_id] = _best(fit, held)
    found: dict[int | None, Match] = {
        i: Match(i) for i in ran if i is not None and i not in fitting
    }
    unclaimed = {i for ids in fitting.values() for i in ids if i not in found}
    if not unclaimed:  # the others' HLO is missing, which casts no doubt on these ids
        return found
    for ran_id in found:
        if not unclaimed.isdisjoint(rivals := _best(ran[ran_id], held)):
            fitting[ran_id] = rivals
    for ran_id in fitting:
        found.pop(ran_id, None)
    return found | _by_elimination(fitting, held, {own.hlo_id for own in found.values()})


def in_dump(ran_id: int | None, fit: Fit, dumped: Sequence[Dumped]) -> Dumped | None:
    """A dump may be of another run, so a name or an id is not enough: the ops must be its own."""
    if fit is _any_fits:
        return None
    fitting = [dumped[row] for row in _best(fit, dict(enumerate(d.program for d in dumped)))]
    fitting = [each for each in fitting if each.id == ran_id] or fitting
    return fitting[0] if len({each.program.fingerprint for each in fitting}) == 1 else None


def _best(fit: Fit, held: Mapping[int, Program]) -> list[int]:
    fits = {hlo_id: fit(program) for hlo_id, program in held.items()}
    least = max([*fits.values(), _LEAST_FIT])
    return [hlo_id for hlo_id, share in fits.items() if share >= least]


def _by_elimination(
    fitting: dict[int | None, list[int]], held: Mapping[int, Program], taken: set[int]
) -> dict[int | None, Match]:
    """A program that only one HLO fits takes it, which may leave only one for another."""
    found: dict[int | None, Match] = {}
    claimants = Counter(map(tuple, fitting.values()))
    for ran_id in sorted(fitting, key=lambda ran_id: len(fitting[ran_id])):
        free = [hlo_id for hlo_id in fitting[ran_id] if hlo_id not in taken]
        if not free:
            continue
        is_contested = claimants[tuple(fitting[ran_id])] > len(fitting[ran_id])
        if len({held[hlo_id].fingerprint for hlo_id in free}) == 1 and not is_contested:
            found[ran_id] = Match(free[0])
            taken.add(free[0])
        elif len({_names(held[hlo_id]) for hlo_id in free}) == 1:
            found[ran_id] = Match(free[0], is_exact=False)
    return found


def _names(program: Program) -> frozenset[tuple[str, str]]:
    parts = program.running()
    return frozenset((i.name, i.label.op_name) for part in parts for i in part.instructions)
