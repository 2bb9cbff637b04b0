"""Finds the named instructions around one that the compiler left without a name."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from xtrace.hlo.instruction import CONTROL_FLOW_OPCODES, Instruction

_MOST_VISITS = 48
# Layers share the first three, under one layer's name. The rest tie unrelated values together.
_SAYS_NOTHING = {"constant", "broadcast", "iota", "parameter", "tuple", *CONTROL_FLOW_OPCODES}
_ONLY_FORMATS = {"bitcast", "reshape", "transpose", "copy", "convert"}
_PRIMITIVES = {"dot": "/dot_general", "convolution": "/conv_general_dilated"}


def is_heir(user: Instruction, instruction: Instruction) -> bool:
    """When the compiler rewrites a dot, the reshape that it puts after it keeps the dot's name."""
    primitive = _PRIMITIVES.get(instruction.opcode)
    return bool(primitive and user.opcode in _ONLY_FORMATS and primitive in user.label.op_name)


def named_users(instruction: Instruction) -> list[Instruction] | None:
    """The nearest, which inside a fusion are the members that read it. None if too many."""
    return _nearest(instruction, _readers)


def named_operands(instruction: Instruction) -> list[Instruction] | None:
    return _nearest(instruction, _writers)


def _nearest(
    first: Instruction, step: Callable[[Instruction], Iterator[Instruction]]
) -> list[Instruction] | None:
    found, pending, seen = [], [first], {first}
    while pending:
        for near in step(pending.pop()):
            if near in seen:
                continue
            seen.add(near)
            if len(seen) > _MOST_VISITS:
                return None
            if near.opcode in _SAYS_NOTHING:
                continue
            # A copy of an argument is named after it, without a path.
            if "/" in near.label.op_name and near.opcode != "get-tuple-element":
                found.append(near)
            else:
                pending.append(near)
    return found


def _readers(instruction: Instruction) -> Iterator[Instruction]:
    for user in instruction.users:
        yield from _reading_members(user, instruction) or [user]


def _reading_members(user: Instruction, operand: Instruction) -> Sequence[Instruction]:
    """Empty unless `user` is a fusion in which a named member is the first to use `operand`."""
    if user.opcode != "fusion" or not user.called or len(user.operands) > _MOST_VISITS:
        return ()
    pairs = zip(user.called[0].parameters, user.operands, strict=False)
    inside = [parameter for parameter, given in pairs if given is operand]
    return [m for p in inside for m in _nearest(p, lambda member: iter(member.users)) or ()]


def _writers(instruction: Instruction) -> Iterator[Instruction]:
    for operand in instruction.operands:
        is_nameless_fusion = operand.opcode == "fusion" and not operand.label.op_name
        root = operand.called[0].root if is_nameless_fusion and operand.called else None
        members = root and _nearest(root, lambda member: iter(member.operands))
        yield from [root] if root and root.label.op_name else members or [operand]
