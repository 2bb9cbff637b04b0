"""Ops that only copy or rearrange values, and waits for copies that run in the background."""

from __future__ import annotations

from collections.abc import Iterator

from xtrace.base.byte_sizes import size_text
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpGroup, OpProfile
from xtrace.diagnosis.causes.platform import worded
from xtrace.diagnosis.causes.reading import (
    SLICE_OPCODES,
    chosen,
    inputs,
    only_moving,
    rows_of,
    taking,
)
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.scopes.model import BACKWARD
from xtrace.hlo.shapes import HOST_MEMORY, Shape

# Every program moves some data, and seldom can all of it go, so the bar is higher than elsewhere.
LEAST_SHARE = 0.05
_WRITTEN_BY_USERS = ("transpose", "concatenate", "pad", "rev", "permute", "cat", "stack", "flip")


def data_movement(profile: OpProfile) -> Iterator[Advice]:
    if profile.step is None:
        return
    moving = {
        row: op for row, (op, work) in only_moving(profile).items() if not work & SLICE_OPCODES
    }
    waits = {row: op for row, op in moving.items() if op.opcode == "copy-done"}
    offloads = {row: op for row, op in waits.items() if _reaches_host(op)}
    copies = (row for row in moving if row not in waits and _is_avoidable(profile, row))
    pieces = [
        _rearranging(profile, group, moving[group.ops[0]])
        for group in profile.groups(chosen(profile, copies), profile.op_us)
    ]
    if offloads:
        pieces.append(_offloading(profile, offloads))
    if fetches := {row: op for row, op in waits.items() if row not in offloads}:
        pieces.append(_fetching(profile, fetches))
    yield from (p for p in pieces if p.saving_us >= LEAST_SHARE * profile.step.length_us)


def _reaches_host(done: Instruction) -> bool:
    return any(array.memory_space == HOST_MEMORY for array in inputs(done))


def _is_avoidable(profile: OpProfile, row: int) -> bool:
    """The CPU's compiler transposes for its own matmuls, which no change to the model avoids."""
    if profile.device != "cpu":
        return True
    primitive = profile.ops.name[row].rpartition("/")[2].removeprefix("aten__")
    return primitive in _WRITTEN_BY_USERS and profile.ops.phase[row] != BACKWARD


def _rearranging(profile: OpProfile, group: OpGroup, op: Instruction) -> Advice:
    result = max(op.shape.arrays(), key=lambda array: array.size, default=Shape())
    source = max(inputs(op), key=lambda array: array.size, default=Shape())
    with_layout = source.text() == result.text() and source != result
    message = (
        f"{taking(profile, group.rows)} only to move data. The longest, {op.name}, turns "
        f"{source.text(with_layout)} into {result.text(with_layout)}."
    )
    einsum = worded(profile, "an einsum", jax="jnp.einsum", pytorch="torch.einsum")
    remedy = (
        "Keep these arrays in the order of axes that their next op wants, from where they are "
        f"made or loaded. Let {einsum} name the axes instead of transposing, and write into one "
        "array instead of joining or padding several."
    )
    if "conv_general" in profile.ops.name[group.ops[0]]:
        remedy = "Keep the convolutions' images with their channels last, as in NHWC."
    return _advice(group, message, remedy)


def _offloading(profile: OpProfile, waits: dict[int, Instruction]) -> Advice:
    group = profile.group(rows_of(waits), profile.op_us)
    shape = waits[group.ops[0]].shape
    message = (
        f"{taking(profile, group.rows)} to wait for copies between the host's memory and the "
        f"device's. The longest wait is for {shape.text()}, {size_text(shape.bytes)}."
    )
    where = worded(profile, jax=' (memory_kind="device" instead of "pinned_host")')
    remedy = (
        f"Keep these arrays on the device if they fit{where}. Otherwise offload fewer or "
        "narrower ones, in pieces whose copies can run beside other work."
    )
    return _advice(group, message, remedy)


def _fetching(profile: OpProfile, waits: dict[int, Instruction]) -> Advice:
    group = profile.group(rows_of(waits), profile.op_us)
    shape = waits[group.ops[0]].shape
    message = (
        f"{taking(profile, group.rows)} to wait for copies that the work before them was too "
        f"short to hide. The longest wait is for {shape.text()}, {size_text(shape.bytes)}."
    )
    remedy = "Do more work for each byte, as with a larger batch, or keep them in a narrower type."
    return _advice(group, message, remedy)


def _advice(group: OpGroup, message: str, remedy: str) -> Advice:
    return Advice(
        "data-movement",
        message,
        remedy,
        group.module,
        group.source,
        saving_us=group.weight,
        is_upper_bound=True,
        evidence={"time_us": group.weight},
        ops=group.ops,
    )
