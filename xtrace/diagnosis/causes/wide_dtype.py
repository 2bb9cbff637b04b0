"""Work in float64, and float32 matmuls in a model that is otherwise 16-bit."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from xtrace.analysis import efficiency
from xtrace.base.arrays import Floats, ratio
from xtrace.base.wording import count, percent, root_of, some
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpGroup, OpProfile
from xtrace.diagnosis.causes.peak import bytes_saved
from xtrace.diagnosis.causes.platform import worded
from xtrace.diagnosis.causes.reading import (
    ProgramOps,
    chosen,
    device_of,
    inputs,
    listings,
    may_hold,
    per_op,
    rows_of,
    time_saved,
)
from xtrace.hlo.buffers.arguments import arguments_of
from xtrace.hlo.buffers.flow import Value, flow_of
from xtrace.hlo.cost import Costs
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.kinds import CONVOLUTION, ELEMENTWISE, MATMUL, kind_of, main_member
from xtrace.hlo.naming import Named, ProgramNames
from xtrace.hlo.program import Program
from xtrace.hlo.scopes.model import BACKWARD, OTHER, UNSCOPED
from xtrace.hlo.shapes import Shape
from xtrace.hlo.unfused import unfused

LEAST_FLOPS_SHARE = 0.1  # of a program's matmuls, so that a small router may stay in float32
_DOUBLE, _HALF = ("f64", "c128"), ("bf16", "f16")
_MATMULS = frozenset({"dot", "ragged-dot", "convolution"})
_CASTS = ("convert_element_type", "xla__cast")
_LEAST_NARROW_SHARE = 0.25  # of the matmuls, by number
_LEAST_VALUES = 1024
_MOST_RESULTS = 64
_CHEAP = (ELEMENTWISE, "cast", "fill", "copy", "transpose", "bitcast")
_TPU_PASSES = {1: 3, 2: 6}  # of bfloat16 in one float32 matmul, by its precision


class _Matmul(NamedTuple):
    instruction: Instruction
    flops: float
    is_wide: bool


def wide_dtype(profile: OpProfile) -> Iterator[Advice]:
    for listing in listings(profile.view):
        yield from _float64(profile, listing)
        if listing.program and any(a.dtype in _HALF for a in _all_arrays(listing)):
            yield from _float32(profile, listing, listing.program)


def _all_arrays(listing: ProgramOps) -> Iterator[Shape]:
    return (array for arrays in listing.arrays.values() for array in arrays)


def _is_double(array: Shape) -> bool:
    return array.dtype in _DOUBLE and array.size >= _LEAST_VALUES


def _float64(profile: OpProfile, listing: ProgramOps) -> Iterator[Advice]:
    sizes = {
        row: size
        for row, arrays in listing.arrays.items()
        if (size := sum(array.bytes for array in arrays if _is_double(array)))
    }
    if not sizes:
        return
    saving_us = time_saved(profile, profile.op_us * chosen(profile, sizes) / 2)
    saving_bytes = bytes_saved(profile.view, listing.program, lambda a: _is_double(a) / 2)
    if math.isnan(saving_us) and not saving_bytes:
        return
    weight = profile.weights(per_op(profile, sizes))
    group = profile.group(rows_of(sizes), weight)
    largest = max(filter(_is_double, _all_arrays(listing)), key=lambda array: array.size)
    message = f"Arrays such as {largest.text()} are 64-bit floats, in {count(len(sizes), 'op')}."
    module, source = group.module, group.source
    program = listing.program
    arguments = [own for own in _parameters(program) if _is_double(own.shape)]
    named = _first_promotion(listing, sizes)
    off = worded(profile, jax=", or turn jax_enable_x64 off")
    remedy = f"Unless the result needs that precision, create these arrays as float32{off}."
    if program and arguments:
        message = f"{_arriving(program, arguments)} as 64-bit floats, and so {count(len(sizes), 'op')} work in them."
        if scalar := _scalar_in_update(program, arguments):
            named = ProgramNames.shared(program).of(scalar)
            message += (
                " Their update uses a float64 number from this line, which widens float32 "
                "state in the first step."
            )
            remedy = f"Unless the result needs that precision, make that number and the state float32{off}."
    elif named:
        message += " The promotion begins at this line."
        remedy = (
            "Use a Python number or a float32 array here. A NumPy scalar or array is float64, "
            "and promotes all that is computed from it."
        )
    if named:
        module, source = named.module.replace(UNSCOPED, ""), named.source
    yield Advice(
        "wide-dtype",
        message,
        remedy,
        module,
        source,
        saving_us,
        saving_bytes,
        evidence={"float64_ops": len(sizes)},
        ops=group.ops,
    )


def _parameters(program: Program | None) -> list[Instruction]:
    return program.entry.parameters if program and program.entry else []


def _arriving(program: Program, arguments: list[Instruction]) -> str:
    paths = (root_of(arguments_of(program).of(Value(own)).path) for own in arguments)
    names = list(
        dict.fromkeys(path or own.shape.text() for path, own in zip(paths, arguments, strict=True))
    )
    return (
        f"The argument {names[0]} arrives"
        if len(names) == 1
        else f"The arguments {some(names, 3)} arrive"
    )


def _scalar_in_update(program: Program, arguments: list[Instruction]) -> Instruction | None:
    """A counter or another narrow number made float64, from which an argument's next value comes."""
    graph, root = unfused(program), program.entry.root if program.entry else None
    shapes = {own.shape.dimensions for own in arguments}
    results = (
        (graph.operands(root) if root.opcode == "tuple" else [graph.node(root)]) if root else []
    )
    for result in results[:_MOST_RESULTS]:
        if not _is_double(result.shape) or result.shape.dimensions not in shapes:
            continue
        steps = list(graph.upstream(result, lambda step: kind_of(step) in _CHEAP))
        if any(step in arguments for step in steps):
            for step in steps:
                if step.opcode == "convert" and step.shape[:2] == ("f64", ()) and step.source:
                    return step
    return None


def _first_promotion(listing: ProgramOps, rows: Iterable[int]) -> Named | None:
    """Where a narrower array first becomes float64, unless most arguments are float64 already."""
    program = listing.program
    if program is None or _outnumber(program, _DOUBLE, ("f32", *_HALF)):
        return None
    promotions = [
        member
        for op in map(listing.ops.__getitem__, rows)
        for member in (op, *op.members())
        if member.opcode == "convert" and _is_double(member.shape) and member.label.op_name
    ]
    # The schedule may widen a later layer's weight ahead of time. Frames are numbered as traced.
    places = map(ProgramNames.shared(program).of, sorted(promotions, key=lambda p: p.frame_id))
    return next((place for place in places if place.phase != BACKWARD), None)


def _outnumber(program: Program, dtypes: tuple[str, ...], others: tuple[str, ...]) -> bool:
    """By the values in the program's arguments."""
    arrays = [array for parameter in _parameters(program) for array in parameter.shape.arrays()]
    own, theirs = (sum(a.size for a in arrays if a.dtype in each) for each in (dtypes, others))
    return own > theirs


def _float32(profile: OpProfile, listing: ProgramOps, program: Program) -> Iterator[Advice]:
    device, phases, costs = device_of(profile, listing), profile.ops.phase, Costs()
    if device == "cpu" and profile.has_times:  # it multiplies 16-bit values in float32 too
        return
    trains = any(phases[row] == BACKWARD for row in listing.ops)
    matmuls: dict[int, _Matmul] = {}
    for row, op in listing.ops.items():
        is_optimizer = trains and phases[row] == OTHER
        if not is_optimizer and may_hold(op, _MATMULS) and kind_of(op) in (MATMUL, CONVOLUTION):
            inner, cost = main_member(op) or op, costs.of(op)
            is_wide = _is_wide(program, op, inner, device)
            matmuls[row] = _Matmul(inner, cost.matmul_flops if cost else 0, is_wide)
    # A float32 result of 16-bit operands has a float32 gradient, which is no fault.
    modules = profile.ops.module
    forward = {modules[row] for row in matmuls if matmuls[row].is_wide and phases[row] != BACKWARD}
    wide = {row: each for row, each in matmuls.items() if each.is_wide and modules[row] in forward}
    if not wide or not _is_16_bit(program, 1 - len(wide) / len(matmuls)):
        return
    flops = per_op(profile, {row: matmul.flops for row, matmul in wide.items()})
    share = flops.sum() / max(sum(matmul.flops for matmul in matmuls.values()), 1)
    saving_us = time_saved(profile, _narrowing(profile, wide, device))
    if saving_us > 0 or (not profile.has_times and share >= LEAST_FLOPS_SHARE):
        group = profile.group(rows_of(wide), flops)
        arrays = {a for row in wide for a in listing.arrays[row] if a.dtype == "f32"}
        saving_bytes = None
        if device != "cpu":
            saving_bytes = bytes_saved(profile.view, program, lambda a: (a in arrays) / 2)
        yield _of_matmuls(profile, group, share, saving_us, saving_bytes)


def _is_16_bit(program: Program, narrow_share: float) -> bool:
    """The TPU's compiler narrows operands in any model, so arguments or casts must show it."""
    if _outnumber(program, _HALF, ("f32",)):
        return True
    casts = (
        step
        for step in program.instructions()
        if step.opcode == "convert" and step.label.op_name.endswith(_CASTS)
    )
    return narrow_share >= _LEAST_NARROW_SHARE and (
        _outnumber(program, _HALF, ()) or any(cast.shape.dtype in _HALF for cast in casts)
    )


def _is_wide(program: Program, op: Instruction, matmul: Instruction, device: str) -> bool:
    if not any(array.dtype == "f32" for array in inputs(matmul)[:2]):
        return False
    if device != "cpu":
        return True
    # The CPU's compiler widens 16-bit operands by conversions of its own, which have no name.
    flow = flow_of(program)
    for operand in op.operands:
        steps = flow.ancestors(Value(operand), lambda step: step.opcode == "dynamic-update-slice")
        for step, _ in steps:
            if step.opcode == "convert" and not step.label.op_name and step.shape.size > 1:
                return False
    return True


def _narrowing(profile: OpProfile, wide: dict[int, _Matmul], device: str) -> Floats:
    """Each op's time falls as its floor does."""
    costs, peaks = efficiency.op_costs(profile.view), efficiency.peaks(profile.view)
    passes = np.ones(len(profile.ops))
    if device == "tpu":
        for row, matmul in wide.items():
            passes[row] = _TPU_PASSES.get(max(matmul.instruction.precisions, default=0), 1)
    in_16_bits = efficiency.PS_PER_S * costs.flops / (peaks.flops or np.nan)
    now = np.fmax(np.fmax(costs.compute, in_16_bits * passes), costs.memory)
    then = np.maximum(in_16_bits, costs.memory / 2)
    return np.nan_to_num(profile.op_us * (1 - ratio(then, now))) * chosen(profile, wide)


def _of_matmuls(
    profile: OpProfile, group: OpGroup, share: float, saving_us: float, saving_bytes: int | None
) -> Advice:
    message = (
        f"The model is 16-bit, but {percent(share)} of its matmul FLOPs have float32 operands, "
        f"in {count(len(group.ops), 'op')}."
    )
    cast = "Cast both operands to bfloat16; one float32 operand promotes the other."
    remedy = worded(
        profile,
        cast,
        jax=f"{cast} For a float32 result, pass preferred_element_type=jnp.float32.",
        pytorch='Cast this layer to bfloat16, or run it under torch.autocast("xla").',
    )
    return Advice(
        "wide-dtype",
        message,
        remedy,
        group.module,
        group.source,
        saving_us,
        saving_bytes,
        evidence={"float32_matmuls": len(group.ops), "flops_share": float(share)},
        ops=group.ops,
    )
