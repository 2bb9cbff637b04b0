"""A program's data flow as if nothing were fused, since each compiler fuses in its own way."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from xtrace.base.memo import remembered
from xtrace.hlo.instruction import CONTROL_FLOW_OPCODES, Instruction
from xtrace.hlo.program import Computation, Program

MOST_STEPS = 200  # of one walk, which keeps the work linear in the program
# These give their operand's values another place, order or type.
SAME_VALUES = frozenset(
    {"bitcast", "convert", "copy", "copy-start", "copy-done", "reshape", "transpose"}
)


class Unfused:
    """A node is an op that is no fusion, or a member of one. No walk leaves a loop or a branch."""

    def __init__(self, program: Program) -> None:
        self._fusions: dict[Computation | None, Instruction] = {}
        self._operands: dict[Instruction, list[Instruction]] = {}
        # The loop, branch or call that runs each computation but the entry.
        self.callers: dict[Computation | None, Instruction] = {
            called: op
            for computation in program.running()
            for op in computation.instructions
            if op.opcode in CONTROL_FLOW_OPCODES
            for called in op.called
        }

    def node(self, value: Instruction) -> Instruction:
        """The node that computes the value."""
        elements: list[Instruction] = []
        for _ in range(MOST_STEPS):
            inner: Sequence[Instruction | None] = ()
            if value.opcode == "get-tuple-element":
                elements.append(value)
                inner = value.operands
            elif value.opcode == "tuple" and elements:
                inner = value.operands[elements.pop().tuple_index :]
            elif body := self._body(value):
                inner = [body.root]
            elif value.opcode == "parameter" and value.computation in self._fusions:
                inner = self._fusions[value.computation].operands[value.parameter_number :]
            if not inner or inner[0] is None:
                break
            value = inner[0]
        return elements[0] if elements else value

    def nodes(self, op: Instruction) -> list[Instruction]:
        """Those that an op consists of, operands first."""
        members = [member for member in (op, *op.members()) if not self._body(member)]
        return members if op.opcode == "fusion" else [op]

    def op(self, node: Instruction) -> Instruction:
        """The op that a node is part of."""
        for _ in range(MOST_STEPS):
            if node.computation not in self._fusions:
                break
            node = self._fusions[node.computation]
        return node

    def operands(self, node: Instruction) -> list[Instruction]:
        if node not in self._operands:
            self._operands[node] = list(map(self.node, node.operands))
        return self._operands[node]

    def users(self, node: Instruction) -> list[Instruction]:
        found: dict[Instruction, None] = {}
        pending: list[tuple[Instruction, int | None]] = [(node, None)]  # with its place in a tuple
        for value, element in pending:
            if len(pending) > MOST_STEPS:
                break
            computation = value.computation
            is_fused = computation in self._fusions
            if computation and is_fused and value is computation.root:
                pending.append((self._fusions[computation], element))
            for user in value.users:
                if user.opcode == "get-tuple-element" and element is not None:
                    pending += [(user, None)] * (user.tuple_index == element)
                elif body := self._body(user):
                    pairs = zip(body.parameters, user.operands, strict=False)
                    pending += [(inner, element) for inner, outer in pairs if outer is value]
                elif user.opcode == "tuple" and is_fused:
                    pending += [(user, at) for at, own in enumerate(user.operands) if own is value]
                else:
                    found[user] = None
        return list(found)

    def behind(self, node: Instruction, through: frozenset[str]) -> list[Instruction]:
        """The node and its first operands, up to the first whose opcode is none of these."""
        path = [node]
        while path[-1].opcode in through and path[-1].operands and len(path) < MOST_STEPS:
            path.append(self.operands(path[-1])[0])
        return path

    def upstream(
        self, node: Instruction, through: Callable[[Instruction], bool]
    ) -> Iterator[Instruction]:
        """What it is computed from by such nodes, the nearest first."""
        return _walk(node, self.operands, through)

    def downstream(
        self, node: Instruction, through: Callable[[Instruction], bool]
    ) -> Iterator[Instruction]:
        """What is computed from it by such nodes, the nearest first."""
        return _walk(node, self.users, through)

    def loop_around(self, op: Instruction) -> Instruction | None:
        """The innermost, with any branches and calls in between."""
        caller = self.callers.get(op.computation)
        for _ in range(MOST_STEPS):
            if caller is None or caller.opcode == "while":
                break
            caller = self.callers.get(caller.computation)
        return caller

    def _body(self, fusion: Instruction) -> Computation | None:
        if fusion.opcode != "fusion" or not fusion.called:
            return None
        self._fusions[fusion.called[0]] = fusion
        return fusion.called[0]


@remembered
def unfused(program: Program) -> Unfused:
    return Unfused(program)


def carried(body: Computation) -> dict[int, Instruction]:
    """What a turn of a loop begins with, by its place in the loop's tuple."""
    users = (user for parameter in body.parameters for user in parameter.users)
    return {user.tuple_index: user for user in users if user.opcode == "get-tuple-element"}


def returned(body: Computation) -> Sequence[Instruction]:
    """What a turn ends with, in the same places."""
    return body.root.operands if body.root and body.root.opcode == "tuple" else ()


def _walk(
    first: Instruction,
    neighbours: Callable[[Instruction], list[Instruction]],
    through: Callable[[Instruction], bool],
) -> Iterator[Instruction]:
    pending, seen = [first], {first}
    for node in pending:
        for near in neighbours(node):
            if near not in seen:
                seen.add(near)
                yield near
                if through(near) and len(pending) < MOST_STEPS:
                    pending.append(near)
