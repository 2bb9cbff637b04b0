"""What must hold for any input. The mutation tests and the targets in `fuzz/` share these."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

import xtrace
from xtrace.base import limits
from xtrace.hlo import collectives, files, groups, scopes
from xtrace.hlo.buffers.replay import peak_of
from xtrace.hlo.cost import Costs
from xtrace.hlo.from_text import TextInstruction, name_in
from xtrace.hlo.identity import ProgramKey
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.naming import NAMES, ProgramNames
from xtrace.hlo.program import Program
from xtrace.hlo.scopes import jax
from xtrace.inputs.readers import xplane
from xtrace.inputs.readers.messages import BrokenBytes
from xtrace.inputs.readers.model import LABEL, NAME, Capture
from xtrace.inputs.sources.blob import Blob
from xtrace.inputs.sources.content import Content
from xtrace.store.backends import tpu_ops

_NUMBERS = ("program_id", "device_offset_ps", "device_duration_ps", "run_id")
_TEXTS = ("hlo_op", "tf_op", "name")
_CACHED = (scopes.parse, jax._of_path, jax._unwrap, groups._listed_text, groups._listed)


def loads_or_refuses(data: bytes) -> bool:
    """Every table comes out, or loading raises XtraceError. Returns whether it loaded."""
    try:
        trace = xtrace.load(data, jobs=1)
    except xtrace.XtraceError:
        return False
    tables = {name: trace.table(name) for name in xtrace.TABLES}
    trace.summary()
    modules, ops = tables["modules"].self_us.sum(), tables["ops"].self_us.sum()
    assert np.isclose(modules, ops, rtol=1e-9), "time is not conserved"
    assert (tables["ops"].self_us >= 0).all(), "an op has negative time"
    return True


def scans_or_refuses(data: bytes, read: Callable[[Content], Capture] = xplane.read) -> bool:
    """Every line and every metadata entry goes through the scanner, with no analysis after it."""
    with suppress(xtrace.XtraceError):
        for plane in read(Content("fuzz", data)).planes:
            with suppress(BrokenBytes):
                plane.kind_values([NAME, LABEL, *_NUMBERS, *_TEXTS], np.arange(plane.kind_count))
                plane.kind_identities(_TEXTS, np.arange(plane.kind_count))
            for line in plane.lines:
                with suppress(BrokenBytes):
                    events = plane.events(line, _NUMBERS, _TEXTS)
                    assert ((events.kind >= 0) & (events.kind < plane.kind_count)).all()
                    plane.events(line, _NUMBERS, _TEXTS, np.arange(plane.kind_count) % 2 == 0)
        return True
    return False


def parses(text: str) -> None:
    """Any text is an op name and an HLO instruction, if a meaningless one."""
    for op_type in ("", "aten__mm", "MatMul"):
        scope = scopes.parse(text, op_type)
        assert scope.phase in scopes.PHASES
        assert all(scope.module.split("/")), "a module has an empty level"
        assert scope.module.count("/") < limits.MAX_NAME_DEPTH
    ProgramKey.parse(text)
    collectives.from_kernel(text)
    groups.across_slices(text)
    _tells_everything(TextInstruction(text))
    for category in ("", "all-reduce", "custom fusion", "host recv"):
        facts = [text, category, "", "", text, None, None, None, None]
        tpu_ops._from_facts("program", name_in(text), facts, False)


def reads_or_refuses(data: bytes) -> bool:
    """Every fact of an HloProto can be asked for, or it is broken. Returns whether it was read."""
    try:
        program = Program(data)
        assignment = program.buffer_assignment()
    except BrokenBytes:
        return False
    for instruction in program.instructions():
        _tells_everything(instruction)
    for buffer in assignment.buffers.values() if assignment else ():
        if instruction := program.instruction_with_id(buffer.instruction_id):
            assert instruction.shape.at(buffer.shape_index).bytes >= 0
    for fact in ("devices", "aliases", "donors", "parameter_shardings"):
        getattr(program, fact)
    list(program.sequences())
    return True


def reads_text_or_refuses(data: bytes) -> bool:
    """A module, and after a NUL its buffer assignment. Returns whether it was read."""
    module, _, stated = data.partition(b"\0")
    beside = (Blob("assignment", len(stated), data=stated),) if stated else ()
    try:
        programs = files.read(Blob("fuzz", len(module), beside=beside), Content("fuzz", module), [])
    except xtrace.XtraceError:
        return False
    for program in programs.values():
        assert reads_or_refuses(program.encoded), "the text became a broken protobuf"
        peak = peak_of(program)
        assert 0 <= (peak.peak_bytes or 0) <= (peak.allocated_bytes or 0)
        Costs().of_program(program)
    return True


def _tells_everything(instruction: Instruction) -> None:
    for fact, attribute in vars(Instruction).items():
        if isinstance(attribute, property):
            getattr(instruction, fact)
    instruction.text()
    instruction.member_origins()
    for names in NAMES if instruction.computation else ():
        named = ProgramNames.shared(instruction.computation.program, names).of(instruction)
        assert all(named.module.split("/"))
    collectives.waits_for_host(instruction)
    assert 0 <= instruction.shape.bytes < 2**63
    assert 0 <= instruction.shape.padded_bytes < 2**63
    assert instruction.groups is None or instruction.groups.device_count > 0
    if collective := collectives.recognise(instruction):
        assert 0 <= (collective.bytes or 0) < 2**63


def seconds_to_parse(text: str) -> float:
    for function in _CACHED:
        function.cache_clear()
    before = time.process_time()
    parses(text)
    return time.process_time() - before
