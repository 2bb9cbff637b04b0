"""The arguments of a program, and how those of two programs differ."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xtrace.base.wording import clipped
from xtrace.hlo.differences.change import (
    ADDED,
    ARGUMENT,
    DTYPE,
    REMOVED,
    SETTING,
    SHAPE,
    Array,
    Change,
)
from xtrace.hlo.program import Program

DONATED, KEPT = "donated", "not donated"
_LONGEST_NAME = 200


class Argument(NamedTuple):
    name: str  # its path in the pytree, where JAX states it
    position: int
    array: Array
    size: int  # in bytes
    is_donated: bool

    @property
    def label(self) -> str:
        return self.name or f"argument {self.position}"


def arguments_of(program: Program) -> list[Argument]:
    """With the shapes that one device has. A tuple counts as its elements."""
    donated = {(alias.input_number, alias.input_index) for alias in program.aliases}
    donated.update(program.donors)
    found: list[Argument] = []
    for parameter in program.entry.parameters if program.entry else ():
        shape, number = parameter.shape, parameter.parameter_number
        # PyTorch/XLA gives all arguments the same name, which says nothing.
        name = "" if parameter.label.op_type.startswith("xla__") else parameter.label.op_name
        name = clipped(name.replace("\\'", "'"), _LONGEST_NAME)
        parts = {(at,): part for at, part in enumerate(shape.elements)}
        for index, part in parts.items() or [((), shape)]:
            array, is_donated = Array(part.dtype, part.dimensions), (number, index) in donated
            found.append(Argument("" if index else name, len(found), array, part.bytes, is_donated))
    uses = Counter(argument.name for argument in found)
    return [each if uses[each.name] == 1 else each._replace(name="") for each in found]


def argument_changes(old: Sequence[Argument], new: Sequence[Argument]) -> list[Change]:
    """In the order of the arguments. One that was only renamed or reordered has not changed."""
    changes = []
    for was, now in _pairs(old, new):
        if was and now and was.is_donated != now.is_donated:
            before, after = (DONATED if side.is_donated else KEPT for side in (was, now))
            changes.append(Change(SETTING, "parameter", ARGUMENT, before, after, name=now.label))
        if not (was and now and was.array == now.array):
            changes.append(_change(was, now))
    return changes


def _pairs(
    old: Sequence[Argument], new: Sequence[Argument]
) -> Iterator[tuple[Argument | None, Argument | None]]:
    """By name, then by shape, and what is left by its order if both sides have as many."""
    for key in (_by_name, _by_form, _by_array):
        waiting: dict[object, list[Argument]] = {}
        for argument in reversed(old):
            waiting.setdefault(key(argument), []).append(argument)
        alone = []
        for argument in new:
            if key(argument) and waiting.get(key(argument)):
                yield waiting[key(argument)].pop(), argument
            else:
                alone.append(argument)
        left = (argument for alike in waiting.values() for argument in alike)
        old, new = sorted(left, key=lambda argument: argument.position), alone
    if len(old) == len(new) and not any(argument.name for argument in (*old, *new)):
        yield from zip(old, new, strict=True)
    else:
        yield from ((None, argument) for argument in new)
        yield from ((argument, None) for argument in old)


def _by_name(argument: Argument) -> object:
    return argument.name


def _by_form(argument: Argument) -> object:
    return argument.array, argument.is_donated


def _by_array(argument: Argument) -> object:
    return None if argument.name else argument.array


def _change(was: Argument | None, now: Argument | None) -> Change:
    change = ADDED if now else REMOVED
    if was and now:
        change = DTYPE if was.array.dtype != now.array.dtype else SHAPE
    return Change(
        change,
        "parameter",
        ARGUMENT,
        str(was.array) if was else "",
        str(now.array) if now else "",
        name=next(side.label for side in (now, was) if side),
        old_array=was.array if was else None,
        new_array=now.array if now else None,
        delta_bytes=(now.size if now else 0) - (was.size if was else 0),
    )


def contrast(variants: Sequence[Sequence[Argument]], most: int = 2) -> str:
    """How the same arguments differ in form, such as `x is f32[8], then f32[9]`, or nothing."""
    if len({len(arguments) for arguments in variants}) != 1:
        return ""
    phrases = []
    for versions in zip(*variants, strict=True):
        forms = list(dict.fromkeys(str(version.array) for version in versions))
        if len(forms) > 1:
            more = f" and {len(forms) - 4} more" if len(forms) > 4 else ""
            phrases.append(f"{versions[0].label} is {', then '.join(forms[:4])}{more}")
    rest = [f"{len(phrases) - most} more differ"] if len(phrases) > most else []
    return "; ".join(phrases[:most] + rest)
