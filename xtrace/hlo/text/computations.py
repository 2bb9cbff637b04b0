"""Builds the messages of computations from instructions that are split into their parts.

Printers have two shorthands, which are undone here. `%pair#1` stands for a get-tuple-element, and
`slice-start` for an async-start that calls a computation around a slice.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from xtrace.hlo import shapes
from xtrace.hlo.program import LOCAL_IDS
from xtrace.hlo.shapes import UNKNOWN, Shape
from xtrace.hlo.text import fields
from xtrace.hlo.text.syntax import Attributes
from xtrace.inputs.readers.messages import message_class, text

_NAME = re.compile(rb"[\w.#-]+")
_NOT_NAME = re.compile(rb"/\*[^*]{0,80}\*/|\b[a-z]\w{0,15}\[[^\]]{0,400}\](?:\{[^{}]{0,400}\})?")
# Each with its place among the computations that an instruction calls.
_CALLS = {
    **dict.fromkeys((b"calls", b"to_apply", b"body", b"select", b"true_computation"), 0),
    **dict.fromkeys((b"branch_computations", b"called_computations"), 0),
    **dict.fromkeys((b"condition", b"scatter", b"false_computation"), 1),
}
_CALL_ATTRIBUTES = tuple(key + b"=" for key in _CALLS)
_ASYNC_ENDS = (b"-start", b"-update", b"-done")
_HAVE_OWN_STARTS = {b"all-gather", b"all-reduce", b"collective-permute", b"copy", b"send", b"recv"}
_OF_BOTH = (b"metadata=", b"backend_config=")
_OF_THE_START = (
    *(b"async_execution_thread=", b"frontend_attributes=", b"output_to_operand_aliasing="),
    *(b"control-predecessors=", b"sharding="),
)
# Every instruction has metadata, if only empty, and every dot has dimension numbers.
_DEFAULTS: fields.Fields = {"metadata": {}}
_DOT_DEFAULTS: fields.Fields = {"metadata": {}, "dot_dimension_numbers": {}}
_MOST_REMEMBERED = 2048

_Shaped = tuple[Shape, bytes]  # a shape, and an instruction's message with nothing else


class Computations:
    """Those of one module. `missing` has the names that were called but are not yet defined."""

    def __init__(self, module: Any, is_scheduled: bool) -> None:
        self.module, self.is_scheduled = module, is_scheduled
        self.missing: set[bytes] = set()
        # Most lines repeat the shape or the attributes of another.
        self._attribute = lru_cache(_MOST_REMEMBERED)(fields.encoded)
        self.attributes = lru_cache(_MOST_REMEMBERED)(self._attributes)
        self.shape = lru_cache(_MOST_REMEMBERED)(_shape)
        self.constant = lru_cache(_MOST_REMEMBERED)(_constant)
        self._ids: dict[bytes, int] = {}

    def begin(self, name: bytes) -> Builder:
        key = self.called(name)
        if name not in self.missing:
            raise ValueError("it is defined twice")
        self.missing.remove(name)
        return Builder(self, name, key)

    def _attributes(self, attributes: Attributes) -> bytes:
        parts, calls = [], []
        for attribute in attributes:
            if attribute.startswith(_CALL_ATTRIBUTES):
                key, _, names = attribute.partition(b"=")
                calls.append((_CALLS[key], names))
            else:
                parts.append(self._attribute(attribute))
        if calls:
            ids = [self.called(name) for _, names in sorted(calls) for name in _NAME.findall(names)]
            parts.append(fields.instruction({"called_computation_ids": ids}))
        return b"".join(parts)

    def called(self, name: bytes) -> int:
        if name not in self._ids:
            self._ids[name] = len(self._ids) + 1
            self.missing.add(name)
        return self._ids[name]


class Builder:
    """`add` raises KeyError for an unknown operand, and SyntaxError for what is no instruction."""

    def __init__(self, computations: Computations, name: bytes, key: int) -> None:
        self._all, self._key = computations, key
        self._message = message_class("HloComputation")(name=name, id=key)
        self._add = self._message.instructions.add
        self._positions: dict[bytes, int] = {}
        self._shapes: list[Shape] = []

    def add(
        self, name: bytes, stated: bytes, opcode: bytes, inside: bytes, attributes: Attributes
    ) -> None:
        """`stated` is the shape, and `inside` what stands between the opcode's brackets."""
        shape = self._all.shape(stated)
        if opcode == b"parameter":
            if not inside.isdigit():
                raise SyntaxError
            self._new(name, shape, opcode, [], attributes).parameter_number = int(inside)
        elif opcode == b"constant":
            message = self._new(name, shape, opcode, [], attributes)
            message.MergeFromString(self._all.constant(stated, inside))
        else:
            if b"[" in inside or b"/" in inside:
                inside = _NOT_NAME.sub(b"", inside)
            names = _NAME.findall(inside)
            operands = list(
                map(self._position if b"#" in inside else self._positions.__getitem__, names)
            )
            if opcode.endswith(_ASYNC_ENDS):
                opcode, attributes = self._as_async(name, shape[0], opcode, operands, attributes)
            self._new(name, shape, opcode, operands, attributes)

    def make_root(self, name: bytes) -> None:
        self._message.root_id = self._key * LOCAL_IDS + self._positions[name]

    def end(self, execution_thread: bytes) -> int:
        """Returns the computation's id."""
        message, module = self._message, self._all.module
        message.execution_thread = execution_thread or b"main"
        if not message.HasField("root_id"):
            message.root_id = self._key * LOCAL_IDS + len(self._shapes) - 1
        module.computations.append(message.SerializeToString())
        if self._all.is_scheduled:  # the text is then in the order of the schedule
            entry = module.schedule.entries.add(computation_id=self._key)
            entry.sequence.instruction_ids.extend(range(len(self._shapes)))
        return self._key

    def _new(
        self,
        name: bytes,
        shape: _Shaped,
        opcode: bytes,
        operands: list[int],
        attributes: Attributes,
    ) -> Any:
        position = self._positions[name] = len(self._shapes)
        self._shapes.append(shape[0])
        message = self._add()
        message.MergeFromString(_opening(opcode) + shape[1] + self._all.attributes(attributes))
        message.name, message.id = name, self._key * LOCAL_IDS + position
        if operands:
            message.operand_ids.extend(operands)
        return message

    def _position(self, name: bytes) -> int:
        if name not in self._positions:
            whole, *indices = name.split(b"#", shapes.MOST_LEVELS)
            for index in indices:
                part, of_tuple = whole + b"#" + index, self._positions[whole]
                if not index.isdigit():
                    raise SyntaxError
                if part not in self._positions:
                    shape = _shaped(self._shapes[of_tuple].at([int(index)]))
                    self._new(part, shape, b"get-tuple-element", [of_tuple], (b"index=" + index,))
                whole = part
        return self._positions[name]

    def _as_async(
        self, name: bytes, shape: Shape, opcode: bytes, operands: list[int], attributes: Attributes
    ) -> tuple[bytes, Attributes]:
        """The opcode and the attributes that the protobuf has."""
        wrapped, _, end = opcode.rpartition(b"-")
        if wrapped == b"async" or (
            wrapped in _HAVE_OWN_STARTS and not self._wraps(shape, operands)
        ):
            return opcode, attributes
        if end != b"start":
            return b"async-" + end, attributes
        called = name + b".computation"
        body = self._all.begin(called)
        for number, operand in enumerate(operands):
            parameter = b"%b.parameter.%d" % (name, number)
            added = body._new(parameter, _shaped(self._shapes[operand]), b"parameter", [], ())
            added.parameter_number = number
        own = tuple(each for each in attributes if not each.startswith(_OF_THE_START))
        body._new(name + b".work", _shaped(shape.at([1])), wrapped, list(range(len(operands))), own)
        body.end(b"")
        kept = [each for each in attributes if each.startswith(_OF_BOTH + _OF_THE_START)]
        return b"async-start", (*kept, b"calls=" + called)

    def _wraps(self, shape: Shape, operands: list[int]) -> bool:
        """Only an async-start has a single operand in a tuple of its own."""
        if len(operands) != 1:
            return False
        given = self._message.instructions[operands[0]]
        if given.opcode in (b"async-start", b"async-update"):
            return True
        return shape.at([0]).elements == (self._shapes[operands[0]],)


def _shape(stated: bytes) -> _Shaped:
    shape, end = shapes.from_text(text(stated))
    if shape.dtype == UNKNOWN or end < len(stated):
        raise SyntaxError
    return _shaped(shape)


@lru_cache(maxsize=1024)
def _shaped(shape: Shape) -> _Shaped:
    return shape, fields.instruction({"shape": fields.of_shape(shape)})


@lru_cache(maxsize=256)
def _opening(opcode: bytes) -> bytes:
    defaults = _DOT_DEFAULTS if opcode.endswith(b"dot") else _DEFAULTS
    return fields.instruction({"opcode": opcode, **defaults})


def _constant(shape: bytes, literal: bytes) -> bytes:
    return fields.instruction(fields.of_constant(shape, literal))
