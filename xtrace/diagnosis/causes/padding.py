"""Arrays that leave much of their tiles empty. Only a TPU tiles its arrays."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from xtrace.base.wording import count, percent
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.causes.peak import LEAST_BYTES, bytes_saved
from xtrace.diagnosis.causes.platform import matrix_unit
from xtrace.diagnosis.causes.reading import ProgramOps, listings, per_op, rows_of, time_saved
from xtrace.diagnosis.causes.workload import FLOPS_PER_BYTE, work_of_ops
from xtrace.hlo.kinds import MATMUL, kind_of, main_member
from xtrace.hlo.shapes import Shape

LEAST_EMPTY_SHARE = 1 / 8
LEAST_WORK_SHARE = 0.05  # of a program without times
_LEAST_STATED_SHARE = 0.45  # each core of a megacore chip states half of an op's bytes


class _Misfit(NamedTuple):
    """An axis, and the tile's length along it."""

    size: int
    tile: int

    @property
    def padded(self) -> int:
        return math.ceil(self.size / self.tile) * self.tile

    @property
    def empty_share(self) -> float:
        return 1 - self.size / self.padded


class _Waste(NamedTuple):
    share: float  # of one op's time
    array: Shape
    misfit: _Misfit
    is_in_matmul: bool = False


def padding(profile: OpProfile) -> Iterator[Advice]:
    if profile.device not in ("tpu", ""):
        return
    for listing in listings(profile.view):
        wastes = {}
        for row in listing.ops:
            found = (_in_memory(profile, listing, row), _in_matmul(profile, listing, row))
            if any(found):
                wastes[row] = max(filter(None, found), key=lambda waste: waste.share)
        if wastes and (piece := _advice(profile, listing, wastes)):
            yield piece


@lru_cache(maxsize=4096)
def _misfit(array: Shape) -> _Misfit | None:
    """The axis that wastes most."""
    if not array.tiles or sorted(array.minor_to_major) != list(range(len(array.dimensions))):
        return None
    sizes = (array.dimensions[axis] for axis in array.minor_to_major)
    axes = [axis for axis in map(_Misfit, sizes, array.tiles[0][::-1]) if min(axis) > 0]
    worst = max(axes, key=lambda axis: axis.empty_share, default=None)
    return worst if worst and worst.empty_share >= LEAST_EMPTY_SHARE else None


@lru_cache(maxsize=4096)
def _empty_bytes(array: Shape) -> int:
    return max(array.padded_bytes - array.bytes, 0) if _misfit(array) else 0


def _empty_share(array: Shape) -> float:
    return _empty_bytes(array) / max(array.padded_bytes, 1)


def _touches_all(profile: OpProfile, listing: ProgramOps, row: int) -> bool:
    """A slice or a kernel may touch only a part of its arrays, and a copy's ends none."""
    ops, size = profile.ops, sum(array.bytes for array in listing.arrays[row])
    is_plain = ops.is_compute[row] and listing.ops[row].opcode != "custom-call"
    return bool(is_plain and ops.bytes[row] >= _LEAST_STATED_SHARE * size)


def _in_memory(profile: OpProfile, listing: ProgramOps, row: int) -> _Waste | None:
    arrays = listing.arrays[row]
    worst = max(arrays, key=_empty_bytes, default=Shape())
    misfit = _misfit(worst)
    if misfit is None or not _touches_all(profile, listing, row):
        return None
    whole = sum(array.padded_bytes for array in arrays)
    return _Waste(sum(map(_empty_bytes, arrays)) / max(whole, 1), worst, misfit)


def _in_matmul(profile: OpProfile, listing: ProgramOps, row: int) -> _Waste | None:
    """A layout can hide an odd axis from the memory, but not from the matrix unit."""
    op, flops = listing.ops[row], profile.ops.flops[row]
    is_bound_by_flops = flops >= FLOPS_PER_BYTE * profile.ops.hbm_bytes[row]
    if not flops > 0 or not is_bound_by_flops:
        return None
    width = matrix_unit(profile)
    sizes = (size for array in listing.arrays[row] if array.tiles for size in array.dimensions)
    if not any(_is_odd(size, width) for size in sizes):
        return None
    matmul = main_member(op) or op
    if matmul.convolution is None or kind_of(matmul) != MATMUL or len(matmul.operands) < 2:
        return None
    kernel, axis = matmul.operands[1].shape, matmul.convolution.kernel_input_feature
    if not 0 <= axis < len(kernel.dimensions) or not _is_odd(
        size := kernel.dimensions[axis], width
    ):
        return None
    misfit = _Misfit(size, width)
    return _Waste(misfit.empty_share, kernel, misfit, is_in_matmul=True)


def _is_odd(size: int, width: int) -> bool:
    """The compiler may pack several shorter axes into one pass."""
    return size > width and _Misfit(size, width).empty_share >= LEAST_EMPTY_SHARE


def _advice(profile: OpProfile, listing: ProgramOps, wastes: dict[int, _Waste]) -> Advice | None:
    shares = per_op(profile, {row: waste.share for row, waste in wastes.items()})
    work = profile.op_us if profile.has_times else work_of_ops(profile, listing)
    saving_us = time_saved(profile, profile.op_us * shares)
    saving_bytes = bytes_saved(profile.view, listing.program, _empty_share)
    is_much_work = (work * shares).sum() >= max(LEAST_WORK_SHARE * work.sum(), LEAST_BYTES)
    if not (saving_us > 0 or saving_bytes or (is_much_work and not profile.has_times)):
        return None
    group = profile.group(rows_of(wastes), work * shares)
    _, array, misfit, is_in_matmul = wastes[group.ops[0]]
    done = "multiplied" if is_in_matmul else "stored"
    message = (
        f"Shapes do not fill their tiles in {count(len(wastes), 'op')}. In {array.text()}, an "
        f"axis of {misfit.size:,} is {done} as {misfit.padded:,}, which wastes "
        f"{percent(misfit.empty_share)}."
    )
    return Advice(
        "padding",
        message,
        _remedy(misfit),
        group.module,
        group.source,
        saving_us,
        saving_bytes,
        evidence={"size": misfit.size, "padded_size": misfit.padded},
        ops=group.ops,
    )


def _remedy(misfit: _Misfit) -> str:
    if misfit.size < misfit.tile:
        return (
            f"Merge this axis with another one, or make it {misfit.tile} on each device, which "
            "costs no more."
        )
    return (
        f"Make this axis a multiple of {misfit.tile} on each device: {misfit.padded - misfit.tile:,} "
        f"needs no padding, and {misfit.padded:,} costs no more."
    )
