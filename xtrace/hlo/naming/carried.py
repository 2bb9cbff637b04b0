"""Follows the values that a collective carries to the ops that make them and that use them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from xtrace.hlo.instruction import Instruction
from xtrace.hlo.program import Computation, Program
from xtrace.hlo.shapes import Numbers

_MOST_VISITS = 96
_KINDS = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "collective-permute")
_COLLECTIVES = {*_KINDS, *(f"{kind}-start" for kind in _KINDS)}
# Layers share these, under one layer's name.
_SHARED = {"constant", "broadcast", "iota", "partition-id", "replica-id"}
# Their names are those of whatever they hold or stand for.
_HOLDERS = {"tuple", "get-tuple-element", "parameter", "opt-barrier", "while", "call", "copy"}
# What lies beyond one of these is another value, even if the compiler has dropped its name.
_MAKE_NEW_VALUES = {"dot", "convolution", "reduce", "scatter", "gather"}
# These only store, fetch or accumulate a value, so they say less than the op beyond them.
_ONLY_MOVES = re.compile(
    r"/(dynamic_(update_)?slice|squeeze|reshape|convert_element_type|add_any|broadcast_in_dim"
    r"|sharding_constraint|while|shard_map)(\[[^/]*)?$"
)


class _Value(NamedTuple):
    instruction: Instruction
    element: Numbers = ()  # the index within its tuple


class Carried(NamedTuple):
    bytes: int
    near: list[Instruction]  # the ops that it is for


def is_collective(instruction: Instruction) -> bool:
    return instruction.opcode in _COLLECTIVES


class Carriers:
    def __init__(self, program: Program, has_module: Callable[[Instruction], bool]) -> None:
        self._program, self._has_module = program, has_module
        self._fusions: dict[Computation, Instruction] = {}  # those that a search has entered

    def values(
        self, collective: Instruction, operand: Instruction, index: Numbers
    ) -> list[Carried]:
        """What one operand holds, whose result has this index.

        A sum is for the op that made its terms, and any other transfer for the op that reads it.
        """
        result = _Value(collective, index)
        if "reduce" not in collective.opcode:
            return [Carried(operand.shape.bytes, self._users(result) or self._makers(operand))]
        if pieces := self._joined(operand):
            return [Carried(piece.shape.bytes, self._makers(piece)) for piece in pieces]
        return [Carried(operand.shape.bytes, self._makers(operand) or self._users(result))]

    def _enter(self, wrapper: Instruction) -> Computation:
        self._fusions[wrapper.called[0]] = wrapper
        return wrapper.called[0]

    def _joined(self, operand: Instruction) -> list[Instruction]:
        """The compiler also combines small sums by concatenating their terms."""
        if operand.label.op_name:
            return []
        root = self._enter(operand).root if _is_fusion(operand) else operand
        return list(root.operands) if root and root.opcode == "concatenate" else []

    def _makers(self, operand: Instruction) -> list[Instruction]:
        return self._nearest([_Value(operand)], self._before)

    def _users(self, result: _Value) -> list[Instruction]:
        return self._nearest(list(self._after(result)), self._after)

    def _nearest(
        self, pending: list[_Value], step: Callable[[_Value], Iterator[_Value]]
    ) -> list[Instruction]:
        working: list[Instruction] = []
        moving: list[Instruction] = []
        unscoped: list[Instruction] = []
        seen = set(pending)
        for value in pending:  # which grows, so the nearest come first
            near = value.instruction
            if near.opcode in _SHARED:
                continue
            if _is_an_end(value):
                is_moving = _ONLY_MOVES.search(near.label.op_name)
                if self._has_module(near):
                    (moving if is_moving else working).append(near)
                elif not is_moving:
                    unscoped.append(near)
                if not is_moving:
                    continue
            for following in step(value):
                if following not in seen and len(seen) < _MOST_VISITS:
                    seen.add(following)
                    pending.append(following)
        return working or moving[:1] or unscoped[:1]

    def _before(self, value: _Value) -> Iterator[_Value]:
        made, index = value
        operands, opcode = made.operands, made.opcode
        if opcode == "get-tuple-element":
            yield from (_Value(whole, (made.tuple_index, *index)) for whole in operands)
        elif index and (opcode == "tuple" or is_collective(made)):
            yield from (_Value(part, index[1:]) for part in operands[index[0] : index[0] + 1])
        elif opcode == "parameter":
            if (caller := self._caller(made)) and (number := made.parameter_number) is not None:
                yield from (_Value(given, index) for given in caller.operands[number : number + 1])
                if caller.opcode == "while" and (root := caller.called[0].root):
                    yield _Value(root, index)
        elif opcode in ("fusion", "while", "call", "async-start") and made.called:
            if root := self._enter(made).root:
                yield _Value(root, index)
        else:
            # The other operands of these are positions, and what an update overwrites.
            data = {"dynamic-slice": operands[:1], "dynamic-update-slice": operands[1:2]}
            yield from (_Value(operand, index) for operand in data.get(opcode, operands))

    def _after(self, value: _Value) -> Iterator[_Value]:
        made, index = value
        body = made.computation
        if body and made is body.root and (caller := self._caller(made)):
            yield _Value(caller, index)
            if caller.opcode == "while":
                yield from (_Value(parameter, index) for parameter in body.parameters)
        for user in made.users:
            if user.opcode == "get-tuple-element":
                if not index or user.tuple_index == index[0]:
                    yield _Value(user, index[1:])
                continue
            positions = [at for at, operand in enumerate(user.operands) if operand is made]
            if user.opcode == "tuple":
                yield from (_Value(user, (at, *index)) for at in positions)
            elif user.opcode in ("fusion", "while", "call") and user.called:
                inside = self._enter(user).parameters
                yield from (_Value(inside[at], index) for at in positions if at < len(inside))
            else:
                yield _Value(user, index)

    def _caller(self, member: Instruction) -> Instruction | None:
        body = member.computation
        return (self._fusions.get(body) or self._callers.get(body)) if body else None

    @cached_property
    def _callers(self) -> dict[Computation, Instruction]:
        return {
            instruction.called[0]: instruction
            for body in self._program.running()
            for instruction in body.instructions
            if instruction.opcode in ("while", "call", "async-start") and instruction.called
        }


def _is_fusion(instruction: Instruction) -> bool:
    return instruction.opcode == "fusion" and bool(instruction.called)


def _is_an_end(value: _Value) -> bool:
    """A fusion has the name of one member, which need not be the one that has this value."""
    near = value.instruction
    is_transfer = near.opcode.endswith(("-start", "-done")) or is_collective(near)
    if near.opcode in _HOLDERS or is_transfer or _is_fusion(near):
        return False
    # A copy or a cast of an argument is named after it, without a path or a type.
    return "/" in near.label.op_name or bool(near.label.op_type) or near.opcode in _MAKE_NEW_VALUES
