"""Finds the modules in a text, and reads each line by line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from xtrace.base import limits
from xtrace.base.wording import clipped
from xtrace.hlo.shapes import numbers
from xtrace.hlo.text import fields, syntax
from xtrace.hlo.text.computations import Computations
from xtrace.hlo.text.syntax import Attributes, BadText
from xtrace.inputs.readers.messages import message_class, text

_HEADER = re.compile(rb"HloModule ([^\s,]{1,1000})(?=,|[ \t]*$|\\n)", re.MULTILINE)
_COMPUTATION = re.compile(rb"\s*(ENTRY )?%?([\w.-]+)(?: \(.*| )?\{\s*")
_INSTRUCTION = re.compile(
    rb"\s*(ROOT )?%?([\w.-]+) = (\(.*?\)|[a-z]\S*) ([a-z][\w-]*)\((.*)", re.DOTALL
)
_END = re.compile(rb'\s*\}(?:, execution_thread="([^"]*)")?(?: *//.*|[\s`\'"]*)')
_TABLES = {
    b"FileNames": "file_names",
    b"FunctionNames": "function_names",
    b"FileLocations": "file_locations",
    b"StackFrames": "stack_frames",
}
_ROW = re.compile(rb'\s*\d+ (["{].*)')
_ROW_FIELD = re.compile(
    rb"\b(file_name_id|function_name_id|line|column|file_location_id|parent_frame_id)=(-?\d{1,9})"
)
_LONGEST_PREFIX = 300
_LONGEST_QUOTE = 60
_MOST_LINES = 200  # of one instruction
_WHOLE_AGAIN = (
    "Save all of it again, down to the brace that closes ENTRY. Terminals and logs cut long "
    "text, so write it straight to a file."
)


def read(data: bytes) -> list[Any]:
    """A LazyModule for each module in the text. Raises `BadText`."""
    data = syntax.plain(data)
    headers = []
    for header in _HEADER.finditer(data):
        headers.append(header.start())
        if len(headers) > limits.MAX_TEXT_MODULES:
            cause = f"it holds more than {limits.MAX_TEXT_MODULES:,} HLO modules"
            raise BadText(cause, "Give those that you need in files of their own.")
    modules, faults, lines_before, counted = [], [], 0, 0
    for begin, end in zip(headers, [*headers[1:], len(data)], strict=False):
        lines_before, counted = lines_before + data.count(b"\n", counted, begin), begin
        prefix = data[max(begin - _LONGEST_PREFIX, 0) : begin].rpartition(b"\n")[2]
        module = _Module(_lines(data[begin:end], prefix), lines_before)
        try:
            modules.append(module.read())
        except BadText as fault:
            if module.has_begun:  # else a log or a comment only mentions one
                raise
            faults.append(fault)
    if not modules:
        raise faults[0] if faults else BadText("its line HloModule is broken", _WHOLE_AGAIN)
    return modules


def _lines(module: bytes, prefix: bytes) -> list[bytes]:
    """`prefix` stands before `HloModule`. A logger or a quotation may repeat it on each line."""
    first = module.partition(b"\n")[0] if b"\\nENTRY " in module else b""
    if b"\\nENTRY " in first:  # as a notebook or a JSON log shows a string
        return re.sub(rb"\n\}\n*['\"].*", b"\n}", syntax.unescaped(first)).split(b"\n")
    if words := prefix.split():
        alike = (rb"\d+".join(map(re.escape, re.split(rb"\d+", word))) for word in words)
        module = re.sub(rb"\n[ \t]*" + rb"[ \t]+".join(alike), b"\n", module)
    return module.split(b"\n")


class _Module:
    def __init__(self, lines: list[bytes], lines_before: int) -> None:
        self.has_begun = False
        self._number = lines_before  # of the latest line
        self._lines = self._counted(lines)
        header = next(self._lines)
        first, *stated = syntax.pieces(header.strip()) or (header.partition(b",")[0],)
        self._name = first.removeprefix(b"HloModule ").partition(b",")[0]
        self._stated = {key: value for key, _, value in (text(s).partition("=") for s in stated)}
        self._message = message_class("LazyModule")(name=self._name, is_from_text=True)
        is_scheduled = self._stated.get("is_scheduled") == "true"
        self._computations = Computations(self._message, is_scheduled)
        self._pieces = lru_cache(2048)(syntax.pieces)

    def read(self) -> Any:
        try:
            self._read_header()
            self._read_parts()
        except (ValueError, OverflowError) as error:
            raise self._fault(f"has a number out of range in line {self._number:,}") from error
        frames = self._message.stack_frame_index.stack_frames
        # The printer adds one to each parent, as the first frame shows, which has none.
        if frames and frames[0].parent_frame_id == 1:
            for frame in frames:
                frame.parent_frame_id -= 1
        return self._message

    def _counted(self, lines: list[bytes]) -> Iterator[bytes]:
        for line in lines:
            self._number += 1
            yield line

    def _read_header(self) -> None:
        self._message.MergeFrom(type(self._message)(**fields.of_module(self._stated)))
        replicas, partitions = (
            (*numbers(self._stated.get(key, "")), 1)[0]
            for key in ("replica_count", "num_partitions")
        )
        if 1 < replicas * partitions <= limits.MAX_DEVICES:
            for partition in range(partitions):
                devices = range(partition, replicas * partitions, partitions)
                self._message.device_assignment.computation_devices.add(replica_device_ids=devices)

    def _read_parts(self) -> None:
        table = ""
        for line in self._lines:
            if opening := _COMPUTATION.fullmatch(line):
                self.has_begun, table = True, ""
                key = self._read_computation(opening[2])
                if opening[1]:
                    self._message.entry_computation_id = key
                if self._message.entry_computation_id and not self._computations.missing:
                    return
            elif table and (row := _ROW.match(line)):
                self._add_row(table, row[1].rstrip())
            else:
                table = _TABLES.get(line.strip(), table)
        if not self._message.entry_computation_id:
            raise self._fault("is cut off before its ENTRY computation")
        raise self._fault(f"lacks the computation {_quoted(min(self._computations.missing))}")

    def _add_row(self, table: str, row: bytes) -> None:
        rows = getattr(self._message.stack_frame_index, table)
        if table.endswith("_names"):
            rows.append(syntax.unquoted(row))
        else:
            known = rows.add()
            for key, value in _ROW_FIELD.findall(row):
                if hasattr(known, text(key)):
                    setattr(known, text(key), int(value))

    def _read_computation(self, name: bytes) -> int:
        computation = self._computations.begin(name)
        for line in self._lines:
            if found := _INSTRUCTION.match(line):
                is_root, own_name, shape, opcode, rest = found.groups()
                try:
                    computation.add(own_name, shape, opcode, *self._split(rest.rstrip()))
                except KeyError as error:
                    lacking = f"{_quoted(error.args[0])}, which line {self._number:,} uses"
                    raise self._fault(f"lacks {lacking}") from error
                except SyntaxError as error:
                    raise self._broken(line) from error
                if is_root:
                    computation.make_root(own_name)
            elif end := _END.fullmatch(line):
                return computation.end(end[1] or b"")
            elif line.strip() and not line.lstrip().startswith((b"//", b"/*")):
                raise self._broken(line)
        raise self._fault(f"is cut off in {_quoted(name)}, at line {self._number:,}")

    def _split(self, rest: bytes) -> tuple[bytes, Attributes]:
        """The operands and the attributes, from what follows an opcode's opening bracket."""
        inside, _, after = rest.partition(b")")
        is_plain = after.startswith(b", ") and not after.endswith(b",") and b"(" not in inside
        if is_plain and (attributes := self._pieces(after[2:])):
            return inside, attributes
        if not after and rest.endswith(b")"):
            return inside, ()
        pieces = (not rest.endswith(b",") and syntax.pieces(rest)) or self._continued(rest)
        if not pieces[0].endswith(b")"):
            raise SyntaxError
        return pieces[0][:-1], pieces[1:]

    def _continued(self, beginning: bytes) -> Attributes:
        """A kernel's metadata has line breaks in it, and people wrap lines after a comma."""
        first = self._number
        whole, depth = beginning, syntax.opened(beginning)
        for line in islice(self._lines, _MOST_LINES):
            if _INSTRUCTION.match(line):
                break
            line = line.strip()
            whole += (b" " if whole.endswith(b",") and not depth else b"\n") + line
            depth += syntax.opened(line)
            if not depth and not line.endswith(b",") and (pieces := syntax.pieces(whole)):
                return pieces
        raise self._fault(f"is cut off in line {first:,}")

    def _broken(self, line: bytes) -> BadText:
        place = f"line {self._number:,}"
        if not any(map(bytes.strip, self._lines)):
            return self._fault(f"is cut off in {place}")
        return self._fault(f"is cut off or broken in {place}: {_quoted(line.strip())}")

    def _fault(self, phrase: str) -> BadText:
        return BadText(f"its module {_quoted(self._name)} {phrase}", _WHOLE_AGAIN)


def _quoted(words: bytes) -> str:
    return clipped(text(words[: 4 * _LONGEST_QUOTE]), _LONGEST_QUOTE)
