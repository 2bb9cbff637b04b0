"""What must hold for any input. The mutation tests and the targets in `fuzz/` share these."""

from __future__ import annotations

import time
from contextlib import suppress

import numpy as np

import xtrace
from xtrace import limits, scopes
from xtrace.backends import collectives, tpu_ops
from xtrace.programs.identity import ProgramKey
from xtrace.readers import hlo_groups, hlo_shapes, xplane
from xtrace.readers.messages import BrokenBytes
from xtrace.readers.model import LABEL, NAME
from xtrace.scopes import jax
from xtrace.sources.content import Content

_NUMBERS = ("program_id", "device_offset_ps", "device_duration_ps", "run_id")
_TEXTS = ("hlo_op", "tf_op", "name")
_CACHED = (scopes.parse, jax._of_path, jax._unwrap, hlo_groups._listed_text, hlo_groups._listed)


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


def scans_or_refuses(data: bytes) -> None:
    """Every line and every metadata entry goes through the scanner, with no analysis after it."""
    with suppress(xtrace.XtraceError):
        for plane in xplane.read(Content("fuzz", data)).planes:
            with suppress(BrokenBytes):
                plane.kind_values([NAME, LABEL, *_NUMBERS, *_TEXTS], np.arange(plane.kind_count))
                plane.kind_identities(_TEXTS, np.arange(plane.kind_count))
            for line in plane.lines:
                with suppress(BrokenBytes):
                    events = plane.events(line, _NUMBERS, _TEXTS)
                    assert ((events.kind >= 0) & (events.kind < plane.kind_count)).all()
                    plane.events(line, _NUMBERS, _TEXTS, np.arange(plane.kind_count) % 2 == 0)


def parses(text: str) -> None:
    """Any text is an op name and an HLO instruction, if a meaningless one."""
    for op_type in ("", "aten__mm", "MatMul"):
        scope = scopes.parse(text, op_type)
        assert scope.phase in scopes.PHASES
        assert all(scope.module.split("/")), "a module has an empty level"
        assert scope.module.count("/") < limits.MAX_NAME_DEPTH
    ProgramKey.parse(text)
    collectives.from_kernel(text)
    groups = hlo_groups.from_text(text)
    assert groups is None or groups.device_count > 0
    assert 0 <= (hlo_shapes.text_bytes(text) or 0) < 2**63
    for category in ("", "all-reduce"):
        facts = [text, category, "", "", None, None, None, None]
        tpu_ops._from_facts("program", tpu_ops.instruction_name(text), facts)


def seconds_to_parse(text: str) -> float:
    for function in _CACHED:
        function.cache_clear()
    before = time.process_time()
    parses(text)
    return time.process_time() - before
