"""Devices that compute the same thing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from xtrace.base.byte_sizes import size_text
from xtrace.base.wording import count, root_of
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.causes.platform import worded
from xtrace.diagnosis.causes.reading import per_op
from xtrace.diagnosis.causes.workload import Workload, workloads
from xtrace.hlo.agreement import Agreement, agreement
from xtrace.hlo.buffers.arguments import arguments_of, weight_behind
from xtrace.hlo.buffers.flow import Value
from xtrace.hlo.buffers.kinds import INPUT
from xtrace.hlo.collectives import recognise, start_of
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.kinds import CONVOLUTION, MATMUL, kind_of, main_member
from xtrace.hlo.scopes.model import BACKWARD, OTHER
from xtrace.hlo.unfused import MOST_STEPS

# The kinds of op that the partitioner may not know how to split.
UNSPLIT = {
    "fft": "an FFT",
    "kernel": "a custom call",
    "sort": "a sort",
    "cholesky": "a Cholesky factorization",
    "triangular-solve": "a triangular solve",
}
_MOST_OF_ALL = 0.8  # of the compute; from there on, even light ops count as a cause


def replicated_work(profile: OpProfile) -> Iterator[Advice]:
    for load in workloads(profile):
        if load.program.partitions > 1 and load.is_much(_compute(load)):
            yield from _repeated(load, agreement(load.program))


def _compute(load: Workload) -> float:
    return sum(load.weight[row] for row in load.listing.ops if load.profile.ops.is_compute[row])


def _repeated(load: Workload, known: Agreement) -> Iterator[Advice]:
    ops = load.profile.ops
    repeated = {
        op: row
        for row, op in load.listing.ops.items()
        if ops.is_compute[row] and load.weight[row] > 0 and known.versions(op) < known.devices
    }
    if not load.is_much(_saved(load, known, list(repeated))):
        return
    kinds = {op: kind_of(op) for op in repeated}
    heavy = [op for op, kind in kinds.items() if kind in (MATMUL, CONVOLUTION, *UNSPLIT)]
    after_gather: dict[tuple[bool, str], list[Instruction]] = defaultdict(list)
    plain = []
    for op in sorted(heavy, key=lambda op: -load.weight[repeated[op]]):
        is_unsplit = kinds[op] in UNSPLIT
        if path := _from_gathers(load, known, op, is_unsplit):
            source = load.named(op if is_unsplit else path[-1]).source
            after_gather[is_unsplit, source] += [op, *path]
        else:
            plain.append(op)
    explained = {op for own in after_gather.values() for op in own}
    for (is_unsplit, source), own in after_gather.items():
        if load.is_much(_saved(load, known, own)):
            yield _gathered(load, known, own, is_unsplit, source)
    # Each device updates its own copy of the weights, which is a matter of the optimizer's state.
    trains = any(ops.phase[row] == BACKWARD for row in load.listing.ops)
    light = [
        op
        for op, row in repeated.items()
        if op not in explained and not (trains and ops.phase[row] == OTHER) and not ops.is_copy[row]
    ]
    rest = list(dict.fromkeys(plain + light))
    is_most = not explained and load.group(light).weight >= _MOST_OF_ALL * _compute(load)
    if load.is_much(_saved(load, known, rest if is_most else plain)):
        yield _of_equal_operands(load, known, rest, load.group(plain or rest).ops[0])


def _saved(load: Workload, known: Agreement, ops: list[Instruction]) -> float:
    """All of a collective, and of other ops what is repeated."""
    shares = {
        row: 1 - known.versions(load.listing.ops[row]) / known.devices
        if load.profile.ops.is_compute[row]
        else 1
        for row in load.rows(ops).tolist()
    }
    return float(per_op(load.profile, shares) @ load.weight)


def _from_gathers(
    load: Workload, known: Agreement, op: Instruction, is_unsplit: bool
) -> list[Instruction]:
    """The ops between the gathers that made the devices' operands equal and the op, a gather last."""
    readers, pending, found = {op: op}, [op], []
    for reader in pending:
        for value in reader.operands:
            if value in readers or len(readers) > MOST_STEPS:
                continue
            readers[value] = reader
            collective = recognise(value)
            if collective is None and known.versions(value) <= known.versions(op):
                pending.append(value)
            elif collective and collective.kind == "all-gather":
                start = start_of(value) or value
                # Weights are meant to be gathered, but an unsplit op gains from any shard.
                if is_unsplit or not any(weight_behind(load.program, o) for o in start.operands):
                    between = [reader]
                    while between[-1] is not op:
                        between.append(readers[between[-1]])
                    found += [*between[:-1], start, value]
    return found


def _gathered(
    load: Workload, known: Agreement, ops: list[Instruction], is_unsplit: bool, source: str
) -> Advice:
    group, first = load.group(ops), ops[0]
    gathered = max(
        (a for op in ops if recognise(op) for a in op.shape.arrays()), key=lambda a: a.bytes
    )
    copies = known.devices // known.versions(first)
    whole = f"{gathered.text()}, {size_text(gathered.bytes)}"
    if is_unsplit:
        message = (
            f"The compiler does not split {_what(first)} over devices. It gathers {whole}, and "
            f"{copies} devices each do all of it."
        )
        remedy = _by_shard(load.profile, kind_of(first) == "fft")
    else:
        message = f"An activation is gathered here, {whole}, and {copies} devices then repeat its matmuls."
        call = worded(load.profile, jax=" with_sharding_constraint", pytorch=" xs.mark_sharding")
        remedy = (
            f"Keep it split as the batch is: correct or remove the{call or ' constraint'} here."
        )
    saved = _saved(load, known, ops)
    return Advice(
        "replicated-work",
        f"{message} That takes {load.amount(group.weight)}.",
        remedy,
        group.module,
        source or group.source,
        load.saving_us(saved),
        is_upper_bound=True,
        evidence={"copies": copies, "gathered_bytes": gathered.bytes},
        ops=group.ops,
    )


def _what(op: Instruction) -> str:
    return (main_member(op) or op).custom_call_target or UNSPLIT[kind_of(op)]


def _by_shard(profile: OpProfile, is_fft: bool) -> str:
    how = worded(profile, jax=" under jax.shard_map", pytorch=" with xs.enable_manual_sharding")
    remedy = (
        f"Run it on each shard{how}, split along an axis that it does not work along. A sharding "
        "constraint does not help."
    )
    return f"{remedy} An FFT over all axes can go one axis at a time." if is_fft else remedy


def _of_equal_operands(
    load: Workload, known: Agreement, ops: list[Instruction], heaviest: int
) -> Advice:
    profile, group, op = load.profile, load.group(ops), load.listing.ops[heaviest]
    versions, devices = known.versions(op), known.devices
    who = f"All {devices} devices" if versions == 1 else f"Groups of {devices // versions} devices"
    message = (
        f"{who} run the same {count(len(group.ops), 'op')} on the same values, which takes "
        f"{load.amount(group.weight)}."
    )
    is_update = profile.ops.phase[heaviest] == OTHER and BACKWARD in profile.ops.phase.values
    if not is_update and (batch := _batch_with(load, known, versions)):
        split = "not split" if versions == 1 else f"split {versions} ways over {devices} devices"
        message += f" The input {batch} is {split}."
    example = ', as in P(("data", "fsdp")), in jax.device_put and in each constraint'
    remedy = (
        f"Split the batch over every axis of the mesh{worded(profile, jax=example)}, or shard "
        "these ops' weights over the axes that it leaves out."
    )
    if is_update:
        remedy = "Shard the optimizer's work over the devices, each taking some of the weights."
    if kind_of(op) in UNSPLIT:
        how = worded(profile, jax=" under jax.shard_map")
        remedy = f"Give each device a part of these ops' batch, and run them on each shard{how}."
    return Advice(
        "replicated-work",
        message,
        remedy,
        group.module,
        profile.ops.source[heaviest] or group.source,
        load.saving_us(_saved(load, known, ops)),
        is_upper_bound=True,
        evidence={"copies": devices // versions, "devices": devices},
        ops=group.ops,
    )


def _batch_with(load: Workload, known: Agreement, versions: int) -> str:
    """The name of the largest input, if it is in so many parts."""
    parameters = load.program.entry.parameters if load.program.entry else []
    described = ((p, arguments_of(load.program).of(Value(p))) for p in parameters)
    inputs = [(p, root_of(own.path)) for p, own in described if own.kind == INPUT and own.path]
    largest = max(inputs, key=lambda each: each[0].shape.bytes, default=None)
    return largest[1] if largest and known.versions(largest[0]) == versions else ""
