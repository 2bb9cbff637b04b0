"""TPU ops, whose facts are in the event metadata and whose name there is their HLO text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import cast

from xtrace.base.arrays import Ints
from xtrace.hlo import collectives, scopes
from xtrace.hlo.frames import parse_stack, users_frame
from xtrace.hlo.from_text import TextInstruction, name_in, opcode_in
from xtrace.hlo.identity import ProgramKey
from xtrace.hlo.instruction import CONTROL_FLOW_OPCODES
from xtrace.hlo.naming.calls import level_by_file
from xtrace.hlo.naming.named import AUTO
from xtrace.hlo.naming.recompute import phase_of_clone
from xtrace.inputs.readers.messages import BrokenBytes, decode
from xtrace.inputs.readers.model import LABEL, NAME, Plane, Value, as_int, as_text
from xtrace.store.backends import costs, lines
from xtrace.store.backends.model import Op
from xtrace.store.backends.ops import COPY_OPCODES, OpCatalog

_FACTS = (
    *(NAME, "hlo_category", "tf_op", "source", "source_stack"),
    *("model_flops", "flops", "bytes_accessed", "memory_access_breakdown"),
)
_HBM = 1
_LEAST_SCOPED_SHARE = 0.2


def describe(
    plane: Plane,
    kinds: Ints,
    program_ids: Sequence[int | None],
    program_names: dict[int | None, str],
    catalog: OpCatalog,
) -> list[Op]:
    """The op of each kind. Cores mostly run the same ops, so few are new after the first core."""
    keys = list(zip(program_ids, plane.kind_identities(["tf_op"], kinds), strict=True))
    is_megacore = lines.is_set(plane, "has_megacore")
    with catalog.lock:
        ops = list(map(catalog.known.get, keys))
        new = [row for row, op in enumerate(ops) if op is None]
        columns = plane.kind_values([LABEL, *_FACTS], kinds[new])
        for row, label, *facts in zip(new, *columns, strict=True):
            program_id = program_ids[row]
            program = catalog.program(program_id, program_names.get(program_id, ""))
            op = _from_facts(program, name_in(as_text(label)), facts, is_megacore)
            if op.waits_for_host:
                operands = TextInstruction(as_text(facts[0])).operands
                catalog.host_tokens.update((program, operand.name) for operand in operands)
            hlo = catalog.hlo_of(program)
            if hlo and (instruction := hlo.instruction(op.op)):
                op = catalog.with_hlo(op, hlo, instruction)
            ops[row] = catalog.known[keys[row]] = op
        for program_id in {program_ids[row] for row in new}:
            catalog.report_faults(catalog.program(program_id, program_names.get(program_id, "")))
        described = cast("list[Op]", ops)
        for row in new if catalog.host_tokens else ():
            op = described[row]
            if op.category == "after-all" and (op.program, op.op) in catalog.host_tokens:
                described[row] = catalog.known[keys[row]] = op._replace(waits_for_host=True)
        for row, module in _by_file(described, new) if catalog.names == AUTO else ():
            op = described[row]._replace(module=module, inferred=True)
            described[row] = catalog.known[keys[row]] = op
    return described


def _by_file(ops: list[Op], rows: list[int]) -> Iterator[tuple[int, str]]:
    """Modules for the ops outside a program's scopes, from the stacks that the capture states."""
    bare = [row for row in rows if ops[row].stack and ops[row].module == scopes.UNSCOPED]
    traced = Counter(op.program for op in ops if op.stack) if bare else Counter()
    unscoped = Counter(ops[row].program for row in bare)
    for row in bare:
        op = ops[row]
        has_scopes = unscoped[op.program] <= (1 - _LEAST_SCOPED_SHARE) * traced[op.program]
        # PyTorch/XLA's backward ops all stem from one line.
        if has_scopes and "jit(" in op.name and (module := _level(op.stack)):
            yield row, module


@lru_cache(maxsize=1 << 12)
def _level(stack: str) -> str:
    return level_by_file(parse_stack(stack))


def _from_facts(program: ProgramKey, op: str, facts: list[Value], is_megacore: bool) -> Op:
    hlo_text, category, name, source, stack = map(as_text, facts[:5])
    model_flops, flops, size = map(as_int, facts[5:8])
    opcode = opcode_in(hlo_text) or category
    start, collective, waits_for_host = None, None, False
    if collectives.may_communicate(opcode, category):
        instruction = TextInstruction(hlo_text, op)
        start = collectives.start_of(instruction)
        collective = collectives.recognise(instruction, category)
        waits_for_host = collectives.waits_for_host(instruction, category)
        if opcode.endswith(collectives.ASYNC_ENDINGS) or collectives.is_fused_end(op):
            # Each end states the cost of the whole transfer, which runs between the two.
            model_flops = flops = size = None
    speedup = costs.tpu_speedup(model_flops, flops, category, hlo_text)
    flops = model_flops or flops if flops is not None else model_flops
    if opcode == "custom-call" and not flops:
        flops = size = None  # the compiler cannot see into a kernel that states no cost
    if opcode == "fusion" and not flops and not size:
        flops = size = None  # every fusion writes something, so these zeros state nothing
    name = name if name != ":" else ""
    scope = scopes.parse(name, "")
    stated = Op(
        program,
        op,
        name,
        category or opcode or "unknown",
        scope.module,
        phase_of_clone(op, scope.phase),
        _users_line(stack) or source,
        text=hlo_text if " = " in hlo_text else "",
        stack=stack,
        shared=scope.shared,
        is_copy=opcode in COPY_OPCODES,
        is_control_flow=opcode in CONTROL_FLOW_OPCODES,
        start_op=start.name if start else "",
        collective=collective,
        waits_for_host=waits_for_host,
        flops=flops,
        speedup=speedup,
        bytes=size,
        hbm_bytes=_hbm_bytes(facts[8], size),
    )
    return costs.with_text(stated, hlo_text, bool(facts[8]), is_megacore)


@lru_cache(maxsize=1 << 12)
def _users_line(stack: str) -> str:
    frame = users_frame(parse_stack(stack))
    return frame.place if frame else ""


def _hbm_bytes(breakdown: Value, size: int | None) -> int | None:
    """`bytes_accessed` includes on-chip memory, which HBM's peak says nothing about."""
    if size is None or not breakdown or not isinstance(breakdown, bytes):
        return size
    try:
        accesses = decode("MemoryAccesses", breakdown).accesses
    except BrokenBytes:
        return size
    return sum(access.bytes_accessed for access in accesses if access.memory_space == _HBM)
