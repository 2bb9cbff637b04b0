"""A heavy op or module far from its floor, for no reason that another pattern knows."""

from __future__ import annotations

from collections.abc import Iterator

from xtrace.analysis.efficiency import has_only_a_floor, op_costs
from xtrace.base.arrays import PS_PER_US
from xtrace.base.wording import clipped, count, duration, percent
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.causes.platform import matrix_unit
from xtrace.diagnosis.causes.reading import inputs
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.kinds import CONVOLUTION, MATMUL, kind_of, main_member

_MOST_OF_PEAK = 0.25
_LEAST_OP_US = 50  # a shorter op is far from its floor because starting it takes time
_LEAST_SHARE = 0.05
_MOST_PIECES = 3
_LONGEST_NAME = 48
_TENSOR_CORE = 8  # 16-bit values that it needs in a row


def below_floor(profile: OpProfile) -> Iterator[Advice]:
    if profile.step is None:
        return
    view, ops, floor_us = profile.view, profile.ops, profile.floor_us
    is_long = view.op_time / PS_PER_US >= _LEAST_OP_US * view.op_executions
    # An op that neither computes nor touches main memory has no floor to speak of.
    is_slow = (floor_us > 0) & (floor_us < _MOST_OF_PEAK * profile.op_us)
    is_slow &= ~has_only_a_floor(view)  # what it computes may explain its time
    chosen = is_slow & is_long & profile.unclaimed & ops.is_compute & ~ops.is_copy
    for group in list(profile.groups(chosen, profile.op_us - floor_us))[:_MOST_PIECES]:
        if group.weight < _LEAST_SHARE * profile.step.length_us:
            return
        first = group.ops[0]
        time_us, least_us = (float(us[group.rows].sum()) for us in (profile.op_us, floor_us))
        which = name = clipped(ops.op[first], _LONGEST_NAME)
        verb = "takes"
        if others := len(group.ops) - 1:
            which, verb = f"{name} and {count(others, 'other op')}", "take"
        yield Advice(
            "below-floor",
            f"{which} {verb} {duration(time_us)}, where FLOPs and bytes need {duration(least_us)}: "
            f"{percent(least_us / time_us)} of peak.",
            f"{_what_to_try(profile, first)} `xtrace op {name}` shows its shapes.",
            group.module,
            group.source,
            group.weight,
            is_upper_bound=True,
            evidence={"op_us": time_us, "floor_us": least_us},
            ops=group.ops,
        )


def _what_to_try(profile: OpProfile, row: int) -> str:
    costs = op_costs(profile.view)
    op, ops = profile.instruction(row), profile.ops
    kind = kind_of(op, ops.category[row], ops.name[row]) if op else ""
    if ops.category[row] == "custom-call" and kind not in (MATMUL, CONVOLUTION):
        return "It is a kernel: tune its block sizes, or try another implementation."
    if not costs.compute[row] >= costs.floor[row]:
        return "Look for a gather, a scatter, a sort, or a last axis that is short or strided."
    if op and kind in (MATMUL, CONVOLUTION):
        return _for_matmul(profile, main_member(op) or op, kind)
    return "Its arithmetic is the limit: look for costly functions or wide types in it."


def _for_matmul(profile: OpProfile, matmul: Instruction, kind: str) -> str:
    if max(matmul.precisions, default=0):
        return "It asks for a high precision: use the default, if the result allows."
    unit = {"tpu": matrix_unit(profile), "gpu": _TENSOR_CORE}.get(profile.device)
    # The other axes are batches and windows, or rows that stream through the unit.
    weights = [array for array in inputs(matmul)[1:2] if matmul.opcode != "fusion"]
    sizes = [size for array in weights for size in sorted(array.dimensions)[-2:] if size > 1]
    if unit and (odd := next((size for size in sizes if size % unit), 0)):
        return f"An axis of {odd:,} does not fill the matrix unit: try multiples of {unit}."
    return f"Try a larger batch, and look at what else is fused with this {kind}."
