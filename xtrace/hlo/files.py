"""The programs in a file of HLO: text or protobuf, with or without a buffer assignment."""

from __future__ import annotations

import re

from xtrace.base import limits
from xtrace.base.errors import UnreadableError
from xtrace.hlo.buffers import estimate
from xtrace.hlo.program import Program
from xtrace.hlo.text import assignment, modules
from xtrace.hlo.text.syntax import BadText
from xtrace.inputs.readers import sniffing, wire
from xtrace.inputs.readers.messages import BrokenBytes
from xtrace.inputs.sources import names
from xtrace.inputs.sources.blob import HEAD_BYTES, Blob
from xtrace.inputs.sources.content import Content

# XProf names its files by the label that the program has in the capture.
_XPROF_ID = re.compile(r"\((\d{1,20})\)\.hlo_proto\.pb(\.gz)?$")
_CUT_OFF = (
    "The compiler may not have finished writing it, or the disk was full. Copy it again, or give "
    "the .txt file beside it."
)


def read(file: Blob, content: Content, damage: list[str]) -> dict[int, Program]:
    """By their ids. Raises `UnreadableError`, and adds lesser faults to `damage`."""
    head = bytes(content.data[:HEAD_BYTES])
    is_binary = sniffing.is_hlo_proto(head) or sniffing.is_hlo_module(head)
    found = [_of_protobuf(content)] if is_binary else _of_text(file, content, damage)
    stated = _XPROF_ID.search(file.name)
    number = int(stated[1]) if stated else names.module_number(file.name)
    programs: dict[int, Program] = {}
    for program in found:
        if not program.has_buffers:
            program.add_buffers(estimate.assignment(program))
        own = program.id if number is None or (is_binary and not stated) else number
        programs[(own + len(programs) + 2**63) % 2**64 - 2**63] = program
    return programs


def _of_protobuf(content: Content) -> Program:
    if len(content.data) > limits.MAX_PROGRAM_BYTES:
        cause = "it is larger than the 2 GiB that a program can have"
        raise UnreadableError(content.name, cause, "Copy the file again.")
    encoded = bytes(content.data)
    try:
        for _ in wire.fields(encoded, 0, len(encoded)):
            pass
    except BrokenBytes as error:
        cause = f"the program is cut off or damaged: it ends after {len(encoded):,} bytes"
        raise UnreadableError(content.name, cause, _CUT_OFF) from error
    if sniffing.is_hlo_module(encoded[:HEAD_BYTES]):
        encoded = wire.nested(1, encoded)
    try:
        program = Program(encoded)
    except BrokenBytes as error:
        raise UnreadableError(content.name, "the program in it is damaged", _CUT_OFF) from error
    if program.entry is None:
        cause = "the program is cut off or damaged: it has no entry computation"
        raise UnreadableError(content.name, cause, _CUT_OFF)
    return program


def _of_text(file: Blob, content: Content, damage: list[str]) -> list[Program]:
    try:
        found = modules.read(_text(content))
    except BadText as error:
        raise UnreadableError(content.name, *error.args) from error
    # A log may show a program before its optimizations and after them.
    scheduled = {module.name for module in found if module.schedule.entries}
    programs = [
        Program(wire.nested(1, module.SerializeToString()))
        for module in found
        if module.schedule.entries or module.name not in scheduled
    ]
    if file.beside and len(programs) == 1:
        _add_buffers(programs[0], file.beside, damage)
    return programs


def _add_buffers(program: Program, beside: tuple[Blob, ...], damage: list[str]) -> None:
    """`beside` is the buffer assignment, and then the live ranges if they have their own file."""
    try:
        stated, *ranges = (_text(blob.open()) for blob in beside)
        program.add_buffers(assignment.read(program, stated, ranges[0] if ranges else None))
    except BadText as error:
        damage.append(f"{beside[0].file_name} is left out, because {error.args[0]}")
    except UnreadableError as error:
        damage.append(f"{error.name} is left out, because {error.cause}")


def _text(content: Content) -> bytes:
    if len(content.data) > limits.MAX_HLO_TEXT_BYTES:
        cause = f"it is larger than the {limits.MAX_HLO_TEXT_BYTES >> 30} GiB of text that is read"
        remedy = "Compile with --xla_dump_hlo_as_proto in XLA_FLAGS, and give the .hlo.pb file."
        raise UnreadableError(content.name, cause, remedy)
    data = bytes(content.data)
    content.release(0, len(data))
    return data
