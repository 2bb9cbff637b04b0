"""An instruction that is read from one line of HLO text, as TPU captures name their ops."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from xtrace.hlo import attributes, groups, shapes
from xtrace.hlo.attributes import Alias, Convolution, Dot, WindowDimension
from xtrace.hlo.groups import Groups
from xtrace.hlo.instruction import Instruction, Label
from xtrace.hlo.shapes import Numbers, Shape, numbers

_NAME = re.compile(r"(?:ROOT )?%?([^\s=]+) = ")
_OPCODE = re.compile(r"[\]})] ([a-z][\w-]*)\(")
_OPERAND_NAME = re.compile(r" ?%?([\w.-]+)")
_STRING = r'"(?:[^"\\]|\\.)*"?'
_PUNCTUATION = re.compile(_STRING + r"|[{},]")
_PAIR = re.compile(r"(?<!\w)(\w+)=(" + _STRING + r"|[^,\s]*)")
_ESCAPE = re.compile(r"\\([\"'\\])")
_ALIAS = re.compile(r"\{([\d, ]{0,99})\}: ?\((\d{1,9}), ?\{([\d, ]{0,99})\}\)")
_DOT_ATTRIBUTES = (
    *("lhs_contracting_dims", "rhs_contracting_dims", "lhs_batch_dims", "rhs_batch_dims"),
    *("lhs_ragged_dims", "rhs_group_dims"),
)


def name_in(line: str) -> str:
    """The name that a line of HLO begins with; any other text as it is."""
    found = _NAME.match(line) if " = " in line else None
    return found[1] if found else line


def opcode_in(line: str) -> str:
    found = _OPCODE.search(line)
    return found[1] if found else ""


class TextInstruction(Instruction):
    """The line may be cut off, or be no HLO at all. Its operands have only names and shapes."""

    __slots__ = ("_line", "_operands_at", "_shape")

    def __init__(self, line: str, name: str = "", shape: Shape | None = None) -> None:
        found = _OPCODE.search(line)
        self.name, self.opcode = name or name_in(line), found[1] if found else ""
        self._line, self._shape = line, shape
        self._operands_at = found.end() if found else len(line)

    @property
    def shape(self) -> Shape:
        if self._shape is None:
            named = _NAME.match(self._line)
            self._shape = shapes.from_text(self._line, named.end() if named else 0)[0]
        return self._shape

    @property
    def operands(self) -> Sequence[Instruction]:
        line, at = self._line, self._operands_at
        operands: list[Instruction] = []
        while self.opcode not in ("parameter", "constant"):
            begin = shapes.skip_separator(line, at)
            shape, at = shapes.from_text(line, begin)
            if name := _OPERAND_NAME.match(line, at):
                at = name.end()
            if at == begin:
                break
            operands.append(TextInstruction("", name[1] if name else "", shape))
        return operands

    @property
    def label(self) -> Label:
        metadata = self._pairs("metadata")
        return Label(metadata.get("op_name", ""), metadata.get("op_type", ""))

    @property
    def fusion_kind(self) -> str:
        return self._attribute("kind")

    @property
    def custom_call_target(self) -> str:
        return _unquoted(self._attribute("custom_call_target"))

    @property
    def channel(self) -> int | None:
        return self._number("channel_id")

    @property
    def is_host_transfer(self) -> bool:
        return self._attribute("is_host_transfer") == "true"

    @property
    def execution_thread(self) -> str:
        return _unquoted(self._attribute("async_execution_thread"))

    @property
    def groups(self) -> Groups | None:
        return groups.from_text(self._line)

    @property
    def group_axes(self) -> tuple[str, ...]:
        return groups.axes_from_text(self._line)

    @property
    def frontend_attributes(self) -> Mapping[str, str]:
        return self._pairs("frontend_attributes")

    @property
    def backend_config(self) -> Mapping[str, object]:
        return attributes.config_from_json(_unquoted(self._attribute("backend_config")))

    @property
    def dimensions(self) -> Numbers:
        return numbers(self._attribute("dimensions"))

    @property
    def slice_sizes(self) -> Numbers:
        return numbers(self._attribute("dynamic_slice_sizes") or self._attribute("slice_sizes"))

    @property
    def tuple_index(self) -> int:
        return self._number("index") or 0

    @property
    def dot(self) -> Dot | None:
        if self.opcode not in ("dot", "ragged-dot", "scaled-dot"):
            return None
        return Dot(*(numbers(self._attribute(key)) for key in _DOT_ATTRIBUTES))

    @property
    def convolution(self) -> Convolution | None:
        stated = attributes.convolution_from_text(self._attribute("dim_labels"))
        return stated and stated._replace(
            feature_groups=self._number("feature_group_count") or 1,
            batch_groups=self._number("batch_group_count") or 1,
        )

    @property
    def window(self) -> tuple[WindowDimension, ...]:
        return attributes.window_from_text(self._attribute("window"))

    @property
    def aliases(self) -> Sequence[Alias]:
        found = _ALIAS.findall(self._attribute("output_to_operand_aliasing"))
        return [Alias(numbers(output), int(at), numbers(index)) for output, at, index in found]

    def text(self, with_operand_shapes: bool = True) -> str:
        return self._line

    def _attribute(self, key: str) -> str:
        """The text after `key=`, up to the first comma outside braces and quotes."""
        begin = self._line.find(f", {key}=", self._operands_at)
        if begin < 0:
            return ""
        begin, depth = begin + len(f", {key}="), 0
        for mark in _PUNCTUATION.finditer(self._line, begin):
            depth += {"{": 1, "}": -1}.get(mark[0], 0)
            if mark[0] == "," and depth <= 0:
                return self._line[begin : mark.start()]
        return self._line[begin:]

    def _number(self, key: str) -> int | None:
        return next(iter(numbers(self._attribute(key))), None)

    def _pairs(self, key: str) -> dict[str, str]:
        inside = self._attribute(key).removesuffix("}")
        return {name: _unquoted(value) for name, value in _PAIR.findall(inside)}


def _unquoted(value: str) -> str:
    return _ESCAPE.sub(r"\1", value[1:].removesuffix('"')) if value.startswith('"') else value
