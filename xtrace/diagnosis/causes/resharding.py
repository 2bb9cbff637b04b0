"""Activations that the partitioner gathers or exchanges, because two ops disagree on sharding."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from xtrace.base.byte_sizes import size_text
from xtrace.base.wording import count, file_and_line
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.callback import feeds_only_callbacks
from xtrace.diagnosis.causes.op_profile import OpGroup, OpProfile
from xtrace.diagnosis.causes.peak import least_bytes
from xtrace.diagnosis.causes.platform import worded
from xtrace.diagnosis.causes.reading import chosen, inputs, listings, per_op, taking
from xtrace.hlo.buffers.arguments import weight_behind
from xtrace.hlo.buffers.flow import Value, flow_of
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.kinds import CONVOLUTION, ELEMENTWISE, MATMUL, kind_of
from xtrace.hlo.naming import Named, ProgramNames
from xtrace.hlo.program import Program
from xtrace.hlo.scopes.model import BACKWARD, OTHER
from xtrace.hlo.unfused import SAME_VALUES, unfused

_MOST_STEPS = 16
_KINDS = ("all-gather", "all-to-all")
# The user's own collectives, and the ops that a sharded model is meant to communicate for.
_INTENDED = re.compile(
    r"all_gather|all_to_all|dot_general|einsum|mm|matmul|conv(?!ert)|gather|scatter|embedding"
)


def resharding(profile: OpProfile) -> Iterator[Advice]:
    ops = profile.ops
    is_candidate = ops.collective.where(lambda own: own and own.kind in _KINDS) & profile.unclaimed
    if not is_candidate.any():
        return
    for listing in listings(profile.view):
        if listing.program is None:  # text does not tell an activation from a weight
            continue
        trains = any(ops.phase[row] == BACKWARD for row in listing.ops)
        moved = {}
        for row, op in listing.ops.items():
            is_optimizer = trains and ops.phase[row] == OTHER
            if not is_candidate[row] or is_optimizer or _is_intended(ops.name[row]):
                continue
            if not _is_start(op) and _is_mismatch(listing.program, op):
                moved[row] = op
        sizes = per_op(profile, {row: op.shape.bytes for row, op in moved.items()})
        weight = profile.weights(sizes)
        for group in profile.groups(chosen(profile, moved), weight):
            if profile.has_times or group.weight >= least_bytes(profile.view):
                yield _advice(profile, group, moved)


def _is_start(op: Instruction) -> bool:
    """Its done holds the result and the wait."""
    return op.opcode.endswith("-start") or op.name.startswith("async-collective-start")


def _is_intended(name: str) -> bool:
    return not name or "shard_map" in name or bool(_INTENDED.search(name.rpartition("/")[2]))


def _is_mismatch(program: Program, op: Instruction) -> bool:
    """It moves an activation, and not as a step of tensor, sequence or expert parallelism."""
    if (
        not op.operands
        or weight_behind(program, op.operands[0])
        or feeds_only_callbacks(program, op)
    ):
        return False
    size = sum(array.size for array in op.shape.arrays())
    pending = [op]
    for value in pending:
        for reader in flow_of(program).readers(Value(value), in_fusions=True):
            # The partitioner may put the gather a few cheap ops ahead of the one that needs it.
            if kind_of(reader) == ELEMENTWISE and reader.shape.size == size:
                if reader not in pending and len(pending) < _MOST_STEPS:
                    pending.append(reader)
            elif not _needs_all(program, reader, size):
                return True
    return False


def _needs_all(program: Program, reader: Instruction, size: int) -> bool:
    """It is a matmul, an FFT or a kernel that reads all of the value, and no weight that is whole."""
    if kind_of(reader) not in (MATMUL, CONVOLUTION, "kernel", "fft"):
        return False
    if all(array.size != size for array in inputs(reader)):
        return False
    weights = ((operand, weight_behind(program, operand)) for operand in reader.operands)
    return all(_is_split(program, weight, operand) for operand, weight in weights if weight)


def _is_split(program: Program, weight: Instruction, as_read: Instruction) -> bool:
    number, shardings = weight.parameter_number or 0, program.parameter_shardings
    sharding = shardings[number] if number < len(shardings) else weight.sharding
    if sharding is None:  # nothing shows that it is whole
        return True
    axes = zip(sharding.shards, weight.shape.dimensions, strict=False)
    return any(shards > 1 and size in as_read.shape.dimensions for shards, size in axes)


def _reader_of_a_slice(program: Program | None, gather: Instruction) -> Named | None:
    """Where a gathered array is used, if each device at once cuts its own part out of it."""
    if program is None or not gather.opcode.startswith("all-gather"):
        return None
    graph, moves = unfused(program), SAME_VALUES | {"dynamic-slice"}
    direct = graph.downstream(gather, lambda node: node.opcode in SAME_VALUES)
    if {node.opcode for node in direct} - SAME_VALUES != {"dynamic-slice"}:
        return None
    after = graph.downstream(gather, lambda node: node.opcode in moves)
    users = [graph.op(node) for node in after if node.opcode not in moves and node.source]
    return ProgramNames.shared(program).of(users[0]) if users else None


def _advice(profile: OpProfile, group: OpGroup, moved: dict[int, Instruction]) -> Advice:
    largest_row = max(group.ops, key=lambda row: moved[row].shape.bytes)
    largest = moved[largest_row]
    size = sum(moved[row].shape.bytes for row in group.ops)
    kinds = {own.kind for own in profile.ops.collective.take(group.rows).values if own}
    noun = kinds.pop() if len(kinds) == 1 else "collective"
    lead = taking(profile, group.rows, noun) if profile.has_times else count(len(group.ops), noun)
    message = (
        f"The compiler reshards activations here: {lead}. The largest gives each device "
        f"{next(largest.shape.arrays(), largest.shape).text()}, {size_text(largest.shape.bytes)}."
    )
    call = worded(
        profile, "a constraint", jax="jax.lax.with_sharding_constraint", pytorch="xs.mark_sharding"
    )
    remedy = (
        f"Give this value the sharding of the ops before and after it: correct or add {call}. "
        "If the op itself needs a whole axis, shard along another one."
    )
    if is_split := profile.ops.name[group.ops[0]].endswith(("/split", "/concatenate")):
        remedy = (
            "A sharded axis is split or joined here. Give the parts an axis of their own, as in "
            "[..., 3, heads, size] for q, k and v, or compute them apart."
        )
    source = group.source
    if not is_split and (reader := _reader_of_a_slice(profile.program(largest_row), largest)):
        source = reader.source
        message += " The op at this line keeps only a slice of it, in another sharding"
        is_elsewhere = group.source and group.source != source
        message += f" than at {file_and_line(group.source)}." if is_elsewhere else "."
        remedy = (
            "The compiler can get from one sharding to the other only through the whole array. "
            "Use one sharding on both sides, or change it in steps that each move one mesh axis."
        )
    return Advice(
        "resharding",
        message,
        remedy,
        group.module,
        source,
        saving_us=group.weight if profile.has_times else math.nan,
        is_upper_bound=True,
        evidence={"resharded_bytes": size},
        ops=group.ops,
    )
