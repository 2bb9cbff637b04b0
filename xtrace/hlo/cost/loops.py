"""How often a loop runs its body, for a program without events to count."""

from __future__ import annotations

from xtrace.hlo.instruction import Instruction
from xtrace.hlo.shapes import numbers

_MOST_COPIES = 8


def trip_count(loop: Instruction) -> int | None:
    """As the compiler states it. The TPU's does not, so a scan's counter is read."""
    stated = loop.backend_config.get("known_trip_count")
    if isinstance(stated, dict):
        return max((0, *numbers(str(stated.get("n", 0)))))
    if len(loop.called) != 2 or len(loop.operands) != 1:
        return None
    body, condition = loop.called
    test = condition.root
    if test is None or "direction=LT" not in test.text() or len(test.operands) != 2:
        return None
    counter, limit = map(_original, test.operands)
    if counter.opcode != "get-tuple-element":
        return None
    first, following = (
        _element(state, counter.tuple_index) for state in (loop.operands[0], body.root)
    )
    if first is None or following is None or following.opcode != "add":
        return None
    terms = list(map(_original, following.operands))
    is_counter = [
        t.opcode == counter.opcode and t.tuple_index == counter.tuple_index for t in terms
    ]
    if not any(is_counter) or 1 not in (term.integer for term in terms):
        return None
    if first.integer is None or limit.integer is None:
        return None
    return max(limit.integer - first.integer, 0)


def _element(state: Instruction | None, index: int) -> Instruction | None:
    if state is None or state.opcode != "tuple" or not 0 <= index < len(state.operands):
        return None
    return _original(state.operands[index])


def _original(value: Instruction) -> Instruction:
    for _ in range(_MOST_COPIES):
        if value.opcode == "copy" and value.operands:
            value = value.operands[0]
    return value
