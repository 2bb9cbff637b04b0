"""Which devices hold equal values, at each op of a program that several of them run.

The arguments' shardings sort the devices into classes. An op splits a class where any operand
does, and a collective can merge classes again. In doubt, all devices are taken to differ.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import reduce

from xtrace.base.memo import remembered
from xtrace.hlo.instruction import WRAPPER_OPCODES, Instruction
from xtrace.hlo.program import Computation, Program
from xtrace.hlo.shapes import Numbers
from xtrace.hlo.unfused import SAME_VALUES, unfused

# The classes of an array, as an index into `Agreement._classes`, or those of a tuple's elements.
_Value = int | tuple["_Value", ...]
_ALL_EQUAL, _ALL_DIFFERENT = 0, 1
_SHARING = frozenset({"all-gather", "all-gather-start", "all-reduce", "all-reduce-start"})
_DEALING = frozenset({"reduce-scatter", "all-to-all"})
_OWN = frozenset(
    {
        *("partition-id", "replica-id", "rng", "rng-get-and-update-state", "infeed", "recv"),
        *("collective-permute", "collective-permute-start", "collective-broadcast"),
        *("collective-reduce", "ragged-all-to-all"),
    }
)
_BETWEEN_DEVICES = _SHARING | _DEALING | _OWN | WRAPPER_OPCODES
_MOST_PASSES = 64  # over one computation; loops in loops multiply them


class _UnsettledError(Exception):
    pass


class Agreement:
    def __init__(self, program: Program) -> None:
        self.devices, self._graph = program.partitions, unfused(program)
        self._classes: list[Numbers] = [(0,) * self.devices, tuple(range(self.devices))]
        self._indices = {classes: index for index, classes in enumerate(self._classes)}
        self._joins: dict[tuple[int, int], int] = {}
        self._passes: dict[Computation, int] = {}
        self._values: dict[Instruction, _Value] = {}
        if program.entry and self.devices > 1:
            arguments = [self._argument(leaves) for leaves in program.parameter_shards]
            try:
                self._run(program.entry, arguments, _ALL_EQUAL)
            except _UnsettledError:
                self._values.clear()

    def versions(self, op: Instruction) -> int:
        """How many different results the devices get."""
        return max(self._classes[self._flat(self._values.get(op, _ALL_DIFFERENT))], default=0) + 1

    def _argument(self, leaves: Sequence[Numbers | None]) -> _Value:
        found = tuple(self._index(shards) if shards else _ALL_DIFFERENT for shards in leaves)
        return found[0] if len(found) == 1 else found

    def _run(self, computation: Computation, arguments: Sequence[_Value], taken: int) -> _Value:
        """`taken` has the classes of the devices that go the same way through loops and branches."""
        self._passes[computation] = self._passes.get(computation, 0) + 1
        if self._passes[computation] > _MOST_PASSES:
            raise _UnsettledError
        values = self._values
        for op in computation.instructions:
            if op.opcode == "parameter":
                value = _element(tuple(arguments), op.parameter_number or 0)
            else:
                operands = [values.get(operand, _ALL_DIFFERENT) for operand in op.operands]
                value = self._result(op, operands, taken)
            values[op] = self._join(value, taken) if taken else value
        return values[computation.root] if computation.root else _ALL_DIFFERENT

    def _result(self, op: Instruction, operands: list[_Value], taken: int) -> _Value:
        opcode = op.opcode
        if opcode == "tuple":
            return tuple(operands)
        if opcode == "get-tuple-element" and operands:
            return _element(operands[0], op.tuple_index)
        if opcode in ("opt-barrier", "copy") and operands:
            return operands[0]
        if opcode == "while" and len(op.called) == 2 and operands:
            return self._loop(op, operands[0], taken)
        if opcode == "conditional" and operands:
            taken = self._flat((taken, operands[0]))
            branches = zip(op.called, operands[1:], strict=False)
            return reduce(self._join, [taken, *(self._run(b, [own], taken) for b, own in branches)])
        if opcode in _OWN or (opcode == "custom-call" and "callback" in op.custom_call_target):
            return _ALL_DIFFERENT
        joined = self._flat(tuple(operands))
        if opcode in _SHARING or opcode in _DEALING:
            return self._collective(op, joined)
        if opcode in WRAPPER_OPCODES and op.called and self._matters_inside(op, joined):
            result = self._run(op.called[0], operands, taken)
            return self._flat((result, joined)) if opcode == "async-start" else result
        if opcode == "async-done" and op.operands and (inner := op.operands[0].called):
            return self._values.get(inner[0].root or op, joined)
        if opcode == "dynamic-slice" and joined == _ALL_DIFFERENT:
            return self._from_table(op)
        return joined

    def _matters_inside(self, op: Instruction, joined: int) -> bool:
        """Most fusions only compute, and their members need not be read."""
        if op.opcode != "fusion" or op.fusion_kind == "kCustom":
            is_read = True
        elif joined == _ALL_DIFFERENT:
            is_read = any(operand.opcode == "partition-id" for operand in op.operands)
        else:
            is_read = not _BETWEEN_DEVICES.isdisjoint(op.called[0].opcodes())
        if is_read:
            self._graph.node(op)  # so that its members' operands can be followed
        return is_read

    def _loop(self, loop: Instruction, state: _Value, taken: int) -> _Value:
        body, condition = loop.called
        while True:
            taken = self._flat((taken, self._run(condition, [state], taken)))
            after = self._join(state, self._run(body, [state], taken))
            if after == state:
                return state
            state = after

    def _collective(self, op: Instruction, given: int) -> int:
        groups, classes = op.groups, self._classes[given]
        labels: dict[int, Hashable] = {}
        for group in (groups and groups.members) or ():
            if not all(0 <= device < self.devices for device in group):
                return _ALL_DIFFERENT
            put_in = hash(tuple(classes[device] for device in group))
            for position, device in enumerate(group):
                labels[device] = put_in, position if op.opcode in _DEALING else 0
        if len(labels) < self.devices:
            return _ALL_DIFFERENT
        return self._index(labels[device] for device in range(self.devices))

    def _from_table(self, op: Instruction) -> int:
        """The partitioner looks up each device's offset in a constant."""
        table, *indices = (self._graph.behind(o, SAME_VALUES)[-1] for o in self._graph.operands(op))
        is_lookup = [index.opcode for index in indices] == ["partition-id"]
        if is_lookup and table.shape.size == self.devices == len(table.integers):
            return self._index(table.integers) if op.shape.size == 1 else _ALL_DIFFERENT
        return _ALL_DIFFERENT

    def _index(self, labels: Iterable[Hashable]) -> int:
        numbers: dict[Hashable, int] = {}
        classes = tuple(numbers.setdefault(label, len(numbers)) for label in labels)
        if classes not in self._indices:
            self._indices[classes] = len(self._classes)
            self._classes.append(classes)
        return self._indices[classes]

    def _flat(self, value: _Value) -> int:
        if isinstance(value, int):
            return value
        return reduce(self._split, set(map(self._flat, value)), _ALL_EQUAL)

    def _join(self, first: _Value, second: _Value) -> _Value:
        if isinstance(first, int) and isinstance(second, int):
            return self._split(first, second)
        size = max(len(value) for value in (first, second) if isinstance(value, tuple))
        return tuple(self._join(_element(first, at), _element(second, at)) for at in range(size))

    def _split(self, first: int, second: int) -> int:
        if (first, second) not in self._joins:
            pairs = zip(self._classes[first], self._classes[second], strict=True)
            self._joins[first, second] = self._index(pairs)
        return self._joins[first, second]


@remembered
def agreement(program: Program) -> Agreement:
    return Agreement(program)


def _element(value: _Value, at: int) -> _Value:
    if isinstance(value, int):
        return value
    return value[at] if 0 <= at < len(value) else _ALL_DIFFERENT
