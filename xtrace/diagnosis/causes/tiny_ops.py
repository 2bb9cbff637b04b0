"""The device runs very many tiny ops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from xtrace.base.arrays import PS_PER_US
from xtrace.base.wording import count, duration
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.gaps import between_ops_us
from xtrace.diagnosis.causes.op_profile import OpGroup, OpProfile
from xtrace.diagnosis.causes.platform import worded
from xtrace.hlo.cost import loops
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.unfused import carried, returned, unfused

TINY_US = 5
_TINY_BYTES = 1 << 10  # a busy host can stretch such an op beyond `TINY_US`
_MANY_OPS = 1000
_LEAST_SHARE = 0.25
_MANY_ARRAYS = 8
_SHORT_BODY = 100  # instructions


def tiny_ops(profile: OpProfile) -> Iterator[Advice]:
    if not profile.step or not profile.view.basis.has_period:
        return
    view, ops = profile.view, profile.ops
    is_tiny = view.op_time / PS_PER_US < TINY_US * view.op_executions
    is_tiny |= (ops.bytes <= _TINY_BYTES) & (ops.category.where(lambda own: "fusion" in own))
    is_tiny &= view.op_mask & (view.op_executions > 0) & ops.is_compute & ~ops.is_control_flow
    executions = float(view.op_executions[is_tiny].sum())
    if executions < max(_MANY_OPS, view.op_executions.sum() / 2):
        return
    group = profile.group(np.flatnonzero(is_tiny), profile.op_us)
    gaps_us = between_ops_us(view)
    saving_us = group.weight + gaps_us - float(np.nansum(profile.floor_us[group.rows]))
    stalled_us = profile.step.compute_us - float(profile.op_us[ops.is_compute].sum())
    if saving_us >= _LEAST_SHARE * (profile.step.length_us - max(stalled_us, 0)):
        yield Advice(
            "launch-bound",
            f"A step has {executions:,.0f} executions of {count(len(group.ops), 'tiny op')}, where "
            f"starting one costs more than its work. They take {duration(group.weight)}, and the "
            f"gaps between ops {duration(gaps_us)}.",
            _remedy(profile, group),
            group.module,
            group.source,
            saving_us,
            is_upper_bound=True,
            evidence={"executions": executions, "op_us": group.weight, "idle_us": gaps_us},
            ops=group.ops,
            # The profiler inflates tiny ops, so a fault of the program's that is as large goes first.
            is_minor=bool(profile.op_us[view.op_mask & ~profile.unclaimed].sum() >= saving_us),
        )


def _remedy(profile: OpProfile, group: OpGroup) -> str:
    executions = profile.view.op_executions
    commonest = sorted(group.ops, key=lambda row: -executions[row])[:_MANY_OPS]
    in_loop: Counter[Instruction | None] = Counter()
    for row in commonest:
        if (op := profile.instruction(row)) and (program := profile.program(row)):
            in_loop[unfused(program).loop_around(op)] += executions[row]
    loop = in_loop.most_common(1)[0][0] if in_loop else None
    is_mapped = 2 * sum("vmap(" in profile.ops.name[row] for row in commonest) > len(commonest)
    if loop is None:
        how = "" if is_mapped else worded(profile, jax=", with jax.vmap where needed")
        return f"Stack the small arrays that the code takes one by one, and work on the stack{how}."
    if separate := _separate_arrays(loop):
        return (
            f"A loop carries {separate}. Stack them into one array, so that one op does the work "
            "of many."
        )
    remedy = "Give each turn more work: a larger batch"
    if not is_mapped:
        remedy += ", or independent turns at once" + worded(profile, jax=" with jax.vmap")
    is_short = len(loop.called[0].instructions) <= _SHORT_BODY
    if is_short and loops.trip_count(loop):
        remedy += ". Or let the compiler fuse several turns"
        remedy += worded(profile, ", by unrolling", jax=", as with unroll=8 in scan or fori_loop")
    return f"{remedy}."


def _separate_arrays(loop: Instruction) -> str:
    """Of the smallest shape that the loop changes many of. Larger ones are their history."""
    before = carried(loop.called[0])
    shapes = Counter(
        new.shape
        for at, new in enumerate(returned(loop.called[0]))
        if new is not before.get(at) and new.shape.bytes <= _TINY_BYTES
    )
    many = [shape for shape, number in shapes.items() if number >= _MANY_ARRAYS]
    shape = min(many, key=lambda shape: shape.size, default=None)
    return f"{shapes[shape]} separate {shape.text()}" if shape else ""
