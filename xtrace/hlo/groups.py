"""Replica groups, in all their spellings, as lists of ids."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from xtrace.base import limits
from xtrace.base.patterns import lazy_pattern
from xtrace.hlo.shapes import Numbers, numbers
from xtrace.inputs.readers.messages import message_class

_LISTED = lazy_pattern(r"(replica_groups|source_target_pairs)=\"?\{([\d,{} ]*)\}")
_TRANSFORM = r"\[([\d,]{1,200})\](?:T\(([\d,]{1,200})\))?"
_IOTA = lazy_pattern(r"replica_groups=\[(\d{1,9}),(\d{1,9})\]<=" + _TRANSFORM)
_MESH = lazy_pattern(
    r"replica_groups=mesh\[([^\]]{0,2000})\]([^{_]*(?:_ids[^{_]*)?)\{([^}]{0,2000})\}"
)
_MESH_ORDER = lazy_pattern(_TRANSFORM)
_MESH_AXIS = lazy_pattern(r"'([^']*)'=(\d{1,9})")
_USED_AXIS = lazy_pattern(r"'([^']*)'(?::\((\d{1,9})\)(\d{1,9}))?")
_SLICES_BY_DEVICES = lazy_pattern(r"\{([\d,:]+)\}x\{([\d,:]+)\}")
_MOST_AXES = 64
_REPLICATED, _TILED = 0, 3  # types of sharding


class Groups(NamedTuple):
    size: int | None  # of one group; None for pairs of source and target
    device_count: int
    members: tuple[Numbers, ...] | None  # None if only the sizes are known


class _Mesh(NamedTuple):
    sizes: Numbers
    device_ids: Numbers = ()  # if empty, the ids count up, reshaped and transposed by the next two
    reshape: Numbers = ()
    transpose: Numbers = ()


class _Axis(NamedTuple):
    """A mesh axis, or the factor of one that follows a factor of `pre_size`."""

    number: int
    pre_size: int
    size: int  # zero for the whole axis


def from_text(text: str) -> Groups | None:
    found = _IOTA.search(text) or _MESH.search(text) or _LISTED.search(text)
    return _of_attribute(found[0]) if found else None


@lru_cache(maxsize=64)
def _of_attribute(attribute: str) -> Groups | None:
    try:
        return from_proto(message_class("HloInstruction")(**fields_from_text(attribute)))
    except ValueError:  # a number that is too large for its field
        return None


def fields_from_text(attribute: str) -> dict[str, Any]:
    """Of an instruction's message. Each spelling keeps its form, since a list can be huge."""
    if found := _IOTA.match(attribute):
        sizes = {"num_replica_groups": int(found[1]), "num_devices_per_group": int(found[2])}
        return {"iota_groups": sizes | _transform(found[3], found[4])}
    if found := _MESH.match(attribute):
        return {"mesh_groups": mesh_fields(*found.groups())}
    if not (found := _LISTED.match(attribute)):
        return {}
    members = list(filter(None, map(numbers, found[2].split("}"))))
    if found[1] == "replica_groups":
        return {found[1]: [{"replica_ids": ids} for ids in members]}
    return {found[1]: [{"source": ids[0], "target": ids[-1]} for ids in members]}


def mesh_sizes(axes: str) -> dict[str, int]:
    """From `'data'=8,'model'=4`."""
    return {name: int(size) for name, size in _MESH_AXIS.findall(axes)}


def _transform(reshape: str, transpose: str | None) -> dict[str, Any]:
    return {"reshape_dims": numbers(reshape), "transpose_perm": numbers(transpose or "")}


def mesh_fields(axes: str, devices: str, used: str) -> dict[str, Any]:
    sizes = mesh_sizes(axes)
    positions = {name: position for position, name in enumerate(sizes)}
    mesh: dict[str, Any] = {"axes": [{"size": size} for size in sizes.values()]}
    if order := _MESH_ORDER.search(devices):
        mesh["iota_transform"] = _transform(order[1], order[2])
    else:
        mesh["device_ids"] = numbers(devices)
    parts = [
        {
            "mesh_axis_index": positions.get(name, -1),
            "sub_axis": {"pre_size": int(pre_size or 1), "size": int(size or 0)},
        }
        for name, pre_size, size in _USED_AXIS.findall(used)
    ]
    return {"mesh": mesh, "axes": parts}


def from_proto(instruction: Any) -> Groups | None:
    for holder in (instruction, instruction.device_list):
        if holder.replica_groups:
            return _listed(tuple(tuple(g.replica_ids) for g in holder.replica_groups), False)
        if holder.HasField("iota_groups"):
            iota = holder.iota_groups
            layout = tuple(iota.reshape_dims), tuple(iota.transpose_perm)
            return _iota(iota.num_replica_groups, iota.num_devices_per_group, *layout)
    if instruction.mesh_groups.mesh.axes:
        return _along(instruction.mesh_groups.mesh, instruction.mesh_groups.axes)
    return _listed(tuple((p.source, p.target) for p in instruction.source_target_pairs), True)


def axes_from_text(text: str) -> tuple[str, ...]:
    found = _MESH.search(text)
    return tuple(name for name, _, _ in _USED_AXIS.findall(found[3])) if found else ()


def axes_from_proto(instruction: Any) -> tuple[str, ...]:
    names = dict(enumerate(axis.name for axis in instruction.mesh_groups.mesh.axes))
    used = (names.get(axis.mesh_axis_index) for axis in instruction.mesh_groups.axes)
    return tuple(name.decode(errors="replace") for name in used if name)


def _along(mesh: Any, axes: Iterable[Any]) -> Groups | None:
    sizes, iota = tuple(axis.size for axis in mesh.axes), mesh.iota_transform
    layout = tuple(iota.reshape_dims), tuple(iota.transpose_perm)
    used = tuple(
        _Axis(axis.mesh_axis_index, axis.sub_axis.pre_size or 1, axis.sub_axis.size)
        for axis in axes
    )
    return _mesh(_Mesh(sizes, tuple(mesh.device_ids), *layout), used)


def shards_of(sharding: Any, devices: int) -> Numbers | None:
    """The number of the shard that each device holds of an array. None if it does not say."""
    if devices > limits.MAX_LISTED_DEVICES:
        return None
    named = sharding.named_sharding
    if axes := [axis for dimension in named.dim_shardings for axis in dimension.axes]:
        return _numbered(_along(named.mesh, axes), devices, by_group=False)
    if sharding.type == _REPLICATED:
        return (0,) * devices
    counts, last = sharding.tile_assignment_dimensions, list(sharding.last_tile_dims)
    if sharding.type != _TILED or not counts or last not in ([], [_REPLICATED]):
        return None
    copies = max(counts[-1], 1) if last or sharding.replicate_on_last_tile_dim else 1
    if ids := tuple(sharding.tile_assignment_devices):
        holders = _listed(tuple(ids[at : at + copies] for at in range(0, len(ids), copies)), False)
    else:
        layout = tuple(sharding.iota_reshape_dims), tuple(sharding.iota_transpose_perm)
        holders = _iota(devices // copies, copies, *layout)
    return _numbered(holders, devices, by_group=True)


@lru_cache(maxsize=64)
def _numbered(groups: Groups | None, devices: int, by_group: bool) -> Numbers | None:
    """Each device's group, or else its position in that."""
    numbers = {
        device: number if by_group else position
        for number, group in enumerate((groups and groups.members) or ())
        for position, device in enumerate(group)
    }
    is_complete = sorted(numbers) == list(range(devices))
    return tuple(numbers[device] for device in range(devices)) if is_complete else None


def across_slices(target: str) -> Groups | None:
    """In `{1,2}x{0:3}`, each of four devices is grouped with its like in the other slice.

    The members are positions among the devices of these slices, slice by slice.
    """
    if found := _SLICES_BY_DEVICES.fullmatch(target):
        slices, devices = map(_count_ids, found.groups())
        return _iota(devices, slices, (slices, devices), (1, 0))
    if "x" in target:
        return None
    return _listed_text(target.replace("->", ","), "->" in target)


def _count_ids(ranges: str) -> int:
    bounds = filter(None, map(numbers, ranges.split(",")))
    return sum(ends[-1] - ends[0] + 1 for ends in bounds)


@lru_cache(maxsize=64)
def _listed_text(text: str, are_pairs: bool) -> Groups | None:
    return _listed(tuple(filter(None, map(numbers, text.split("}")))), are_pairs)


@lru_cache(maxsize=64)
def _listed(members: tuple[Numbers, ...], are_pairs: bool) -> Groups | None:
    devices = {device for group in members for device in group}
    if not devices:
        return None
    if are_pairs:
        return Groups(None, len(devices), None)
    return Groups(max(map(len, members)), len(devices), members)


@lru_cache(maxsize=64)
def _iota(count: int, size: int, dims: Numbers, order: Numbers) -> Groups | None:
    if count < 1 or size < 1 or count * size > limits.MAX_DEVICES:
        return None
    if count * size > limits.MAX_LISTED_DEVICES:
        return Groups(size, count * size, None)
    try:
        ids = np.arange(count * size).reshape(dims).transpose(order or range(len(dims)))
    except (ValueError, OverflowError):
        return Groups(size, count * size, None)
    return Groups(size, count * size, tuple(map(tuple, ids.reshape(count, size).tolist())))


@lru_cache(maxsize=64)
def _mesh(mesh: _Mesh, used: tuple[_Axis, ...]) -> Groups | None:
    if max(len(mesh.sizes), len(used)) > _MOST_AXES:
        return None
    if not all(0 <= axis.number < len(mesh.sizes) for axis in used):
        return None
    axes = [axis._replace(size=axis.size or mesh.sizes[axis.number]) for axis in used]
    devices, size = math.prod(mesh.sizes), math.prod(axis.size for axis in axes)
    if not 0 < size <= devices <= limits.MAX_DEVICES:
        return None
    if devices > limits.MAX_LISTED_DEVICES:
        return Groups(size, devices, None)
    try:
        return Groups(size, devices, _mesh_members(mesh, axes, size))
    except (ValueError, OverflowError, ZeroDivisionError):
        return Groups(size, devices, None)


def _mesh_members(mesh: _Mesh, used: list[_Axis], size: int) -> tuple[Numbers, ...]:
    """Devices share a group if they differ only along the used axes."""
    ids = np.array(mesh.device_ids) if mesh.device_ids else np.arange(math.prod(mesh.sizes))
    if mesh.reshape and not mesh.device_ids:
        ids = ids.reshape(mesh.reshape).transpose(mesh.transpose or range(len(mesh.reshape)))
    factors = []
    for number, whole in enumerate(mesh.sizes):
        cuts = {1, whole}
        for axis in used:
            if axis.number == number:
                cuts |= {axis.pre_size, axis.pre_size * axis.size}
        factors += [_Axis(number, low, high // low) for low, high in pairwise(sorted(cuts))]
    inner = [factors.index(axis) for axis in used if axis.size > 1]
    outer = [position for position in range(len(factors)) if position not in inner]
    ids = ids.reshape([factor.size for factor in factors]).transpose(outer + inner)
    return tuple(map(tuple, ids.reshape(-1, size).tolist()))
