"""Arrays that hold much of a training step's peak, and that need not be there at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from xtrace.analysis.peaks import largest_peak
from xtrace.base.byte_sizes import size_text
from xtrace.base.wording import count, root_of, some
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.causes.peak import LEAST_BYTES, bytes_saved, free_bytes
from xtrace.diagnosis.causes.platform import worded
from xtrace.diagnosis.causes.reading import may_hold
from xtrace.diagnosis.causes.workload import Workload, workloads
from xtrace.hlo.buffers.arguments import arguments_of, weight_behind
from xtrace.hlo.buffers.flow import Value, flow_of
from xtrace.hlo.buffers.kinds import OPTIMIZER_STATE
from xtrace.hlo.cost import loops
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.kinds import MATMUL, kind_of
from xtrace.hlo.scopes.model import BACKWARD, FORWARD, RECOMPUTE, UNSCOPED
from xtrace.hlo.shapes import Shape
from xtrace.hlo.unfused import SAME_VALUES, carried, returned

# Each remedy costs time or work, so the bar is higher than for other savings of memory.
_LEAST_SHARE = 0.2
_LEAST_VOCABULARY, _CHUNKS = 2048, 8
_LEAST_TURNS = 4
_EXPONENTIAL = frozenset({"exponential"})


def large_arrays(profile: OpProfile) -> Iterator[Advice]:
    peak = largest_peak(profile.view)
    if peak is None or (free_bytes(profile.view) or 0) > peak.peak_bytes:  # twice as much would fit
        return
    least = max(_LEAST_SHARE * peak.peak_bytes, LEAST_BYTES)
    for load in workloads(profile):
        if load.listing.key == peak.program:
            found = (_logits(load, least), *_residuals(load, least), _optimizer_state(load, least))
            yield from (piece for piece in found if piece and (piece.saving_bytes or 0) >= least)


def _logits(load: Workload, least: float) -> Advice | None:
    """A weight widens each token to thousands of values, of which a softmax is taken."""

    def is_wide(array: Shape) -> bool:
        return (
            array.bytes * _CHUNKS >= least and max(array.dimensions, default=0) >= _LEAST_VOCABULARY
        )

    for row, op in load.listing.ops.items():
        if not any(map(is_wide, load.listing.arrays[row])) or not may_hold(op, _EXPONENTIAL):
            continue
        if load.profile.ops.phase[row] == RECOMPUTE and not load.program.runs_once(op):
            continue  # they are taken in chunks already
        for node in load.graph.nodes(op):
            is_softmax = node.opcode in _EXPONENTIAL and is_wide(node.shape)
            if is_softmax and _is_summed(load, node) and (head := _head(load, node)):
                return _of_logits(load, node.shape.size, *head)
    return None


def _is_summed(load: Workload, node: Instruction) -> bool:
    after = load.graph.downstream(node, lambda user: user.opcode in SAME_VALUES)
    return any(user.opcode in ("reduce", "reduce-window") for user in after)


def _head(load: Workload, node: Instruction) -> tuple[Instruction, int] | None:
    """The matmul that the values come from, and the size of the vocabulary on one device."""
    graph, size = load.graph, node.shape.size

    def is_step(step: Instruction) -> bool:
        return step.shape.size == size and kind_of(step) != MATMUL

    for matmul in graph.upstream(node, is_step):
        if kind_of(matmul) != MATMUL:
            continue
        for operand in graph.op(matmul).operands:
            weight = weight_behind(load.program, operand)
            width = max(operand.shape.dimensions, default=0)
            is_head = width >= _LEAST_VOCABULARY and width in node.shape.dimensions
            if weight and is_head and operand.shape.size < size:
                return matmul, width
    return None


def _of_logits(load: Workload, size: int, head: Instruction, width: int) -> Advice:
    def is_logits(array: Shape) -> bool:
        return array.size == size and width in array.dimensions

    arrays = load.listing.arrays
    group = load.group(
        op for row, op in load.listing.ops.items() if any(map(is_logits, arrays[row]))
    )
    largest = max(
        (a for own in arrays.values() for a in own if is_logits(a)),
        key=lambda a: a.bytes,
        default=head.shape,
    )
    saved = bytes_saved(load.profile.view, load.program, lambda a: is_logits(a) * (1 - 1 / _CHUNKS))
    how = worded(load.profile, jax=", as with lax.map of a jax.checkpoint")
    place = load.named(head)
    return Advice(
        "materialized-logits",
        f"The logits of all {size // width:,} tokens are in memory at once, each {width:,} wide. "
        f"Every such array, as {largest.text()}, takes {size_text(largest.bytes)}.",
        f"Compute this matmul and the loss for {_CHUNKS} or more chunks of tokens in turn, and "
        f"recompute each in the backward pass{how}.",
        place.module.replace(UNSCOPED, ""),
        place.source,
        saving_bytes=saved,
        is_upper_bound=True,
        evidence={"tokens": size // width, "vocabulary": width, "logit_bytes": largest.bytes},
        ops=group.ops,
    )


def _residuals(load: Workload, least: float) -> Iterator[Advice]:
    """What a forward scan stacks for a backward one that recomputes nothing."""
    for loop in dict.fromkeys(load.graph.callers.values()):
        if loop.opcode != "while" or loop.shape.bytes < least or not loop.called:
            continue
        place, turns = load.named(loop), loops.trip_count(loop) or 0
        if place.phase != FORWARD or turns < _LEAST_TURNS:
            continue
        before, after = carried(loop.called[0]), returned(loop.called[0])
        changed = {at: new.shape for at, new in enumerate(after) if new is not before.get(at)}
        stacks = {at: changed[at] for at in changed if _is_stack(load, after[at], turns)}
        kept = [shape for at, shape in stacks.items() if _is_residual(load, loop, at)]
        size = sum(shape.padded_bytes for shape in kept)
        # A checkpoint keeps each turn's carry, and one turn's residuals.
        carry = sum(shape.padded_bytes for at, shape in changed.items() if at not in stacks)
        needless = size - carry * turns - size // turns
        if needless < least:
            continue
        shares = dict.fromkeys(kept, needless / size)
        saved = bytes_saved(load.profile.view, load.program, defaultdict(float, shares).__getitem__)
        how = worded(load.profile, jax=" with jax.checkpoint (nn.remat or nnx.remat in Flax)")
        yield Advice(
            "loop-stacking",
            f"A scan stacks {count(len(kept), 'array')} of each of its {turns:,} turns for the "
            f"backward pass, {size_text(size)}, such as {max(kept, key=lambda a: a.bytes).text()}.",
            f"If memory is short, checkpoint its body{how}. That keeps only each turn's carry, and "
            "runs the body twice.",
            place.module.replace(UNSCOPED, ""),
            place.source,
            saving_bytes=saved and min(saved, needless),
            is_upper_bound=True,
            evidence={"turns": turns, "stacked_bytes": size},
            ops=load.group(after[at] for at in stacks).ops,
        )


def _is_stack(load: Workload, value: Instruction, turns: int) -> bool:
    writer = load.graph.behind(load.graph.node(value), SAME_VALUES)[-1]
    return writer.opcode == "dynamic-update-slice" and turns in value.shape.dimensions


def _is_residual(load: Workload, loop: Instruction, at: int) -> bool:
    readers = flow_of(load.program).readers(Value(loop, (at,)), in_fusions=False)
    reader = next((own for own in readers if load.named(own).phase in (BACKWARD, RECOMPUTE)), None)
    if reader is None or reader.computation is None:
        return False
    return not any(
        "rematted_computation" in own.label.op_name for own in reader.computation.origins
    )


def _optimizer_state(load: Workload, least: float) -> Advice | None:
    program, devices = load.program, load.program.partitions
    if devices < 2 or program.entry is None:
        return None
    copies = {
        parameter: devices // len(set(leaves[0]))
        for parameter, leaves in zip(
            program.entry.parameters, program.parameter_shards, strict=False
        )
        if len(leaves) == 1 and leaves[0] and parameter.shape.size >= devices
    }
    spare = {
        own: own.shape.padded_bytes * (1 - 1 / copies[own]) for own in copies if copies[own] > 1
    }
    if sum(spare.values()) < least:
        return None
    described = {own: arguments_of(program).of(Value(own)) for own in spare}
    state = [own for own in spare if described[own].kind == OPTIMIZER_STATE]
    if not state:
        return None
    largest = max(state, key=spare.__getitem__)
    size = sum(own.shape.padded_bytes for own in state)
    names = some(list(dict.fromkeys(root_of(described[own].path) for own in state)), 2)
    update = next(flow_of(program).readers(Value(largest), in_fusions=True), largest)
    how = worded(
        load.profile,
        jax=", in jax.device_put and in the step's out_shardings",
        pytorch=", with xs.mark_sharding",
    )
    return Advice(
        "replicated-state",
        f"{copies[largest]} devices hold the same {size_text(size)} of optimizer state"
        f"{names and f' ({names})'}.",
        f"If memory is short, shard it over the axis that splits the batch{how}. The new weights "
        "are then gathered once in each step.",
        source=load.named(update).source,
        saving_bytes=int(sum(spare[own] for own in state)),
        evidence={"copies": copies[largest], "state_bytes": size},
    )
