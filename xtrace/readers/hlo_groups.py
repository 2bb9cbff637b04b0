"""Replica groups, in all their spellings, as lists of ids."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from xtrace import limits

_NUMBER = re.compile(r"\d{1,18}")
_LISTED = re.compile(r"(replica_groups|source_target_pairs)=\"?\{([\d,{} ]*)\}")
_IOTA = re.compile(
    r"replica_groups=\[(\d{1,9}),(\d{1,9})\]<=\[([\d,]{1,200})\](?:T\(([\d,]{1,200})\))?"
)
_MESH = re.compile(r"replica_groups=mesh\[([^\]]{0,2000})\][^{]{0,2000}\{([^}]{0,2000})\}")
_MESH_AXIS = re.compile(r"'([^']*)'=(\d{1,9})")
_USED_AXIS = re.compile(r"'([^']*)'(?::\(\d+\)(\d{1,9}))?")


class Groups(NamedTuple):
    size: int | None  # of one group; None for pairs of source and target
    device_count: int
    members: tuple[tuple[int, ...], ...] | None  # None if only the sizes are known


def from_text(text: str) -> Groups | None:
    if found := _IOTA.search(text):
        return _iota(int(found[1]), int(found[2]), _numbers(found[3]), _numbers(found[4] or ""))
    if found := _MESH.search(text):
        sizes = {name: int(size) for name, size in _MESH_AXIS.findall(found[1])}
        used = (int(part or sizes.get(name, 1)) for name, part in _USED_AXIS.findall(found[2]))
        return _mesh(sizes.values(), used)
    if found := _LISTED.search(text):
        return _listed_text(found[2], found[1] == "source_target_pairs")
    return None


def from_proto(instruction: Any) -> Groups | None:
    for holder in (instruction, instruction.device_list):
        if holder.replica_groups:
            return _listed(
                tuple(tuple(group.replica_ids) for group in holder.replica_groups), False
            )
        if holder.HasField("iota_groups"):
            iota = holder.iota_groups
            layout = tuple(iota.reshape_dims), tuple(iota.transpose_perm)
            return _iota(iota.num_replica_groups, iota.num_devices_per_group, *layout)
    if sizes := dict(enumerate(axis.size for axis in instruction.mesh_groups.mesh.axes)):
        axes = instruction.mesh_groups.axes
        used = (axis.sub_axis.size or sizes.get(axis.mesh_axis_index, 1) for axis in axes)
        return _mesh(sizes.values(), used)
    return _listed(
        tuple((pair.source, pair.target) for pair in instruction.source_target_pairs), True
    )


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, _NUMBER.findall(text)))


@lru_cache(maxsize=64)
def _listed_text(text: str, are_pairs: bool) -> Groups | None:
    return _listed(tuple(filter(None, map(_numbers, text.split("}")))), are_pairs)


@lru_cache(maxsize=64)
def _listed(members: tuple[tuple[int, ...], ...], are_pairs: bool) -> Groups | None:
    devices = {device for group in members for device in group}
    if not devices:
        return None
    if are_pairs:
        return Groups(None, len(devices), None)
    return Groups(max(map(len, members)), len(devices), members)


@lru_cache(maxsize=64)
def _iota(count: int, size: int, dims: tuple[int, ...], order: tuple[int, ...]) -> Groups | None:
    if count < 1 or size < 1 or count * size > limits.MAX_DEVICES:
        return None
    if count * size > limits.MAX_LISTED_DEVICES:
        return Groups(size, count * size, None)
    try:
        ids = np.arange(count * size).reshape(dims).transpose(order or range(len(dims)))
    except (ValueError, OverflowError):
        return Groups(size, count * size, None)
    return Groups(size, count * size, tuple(map(tuple, ids.reshape(count, size).tolist())))


def _mesh(axis_sizes: Iterable[int], used_sizes: Iterable[int]) -> Groups | None:
    devices, size = math.prod(axis_sizes), math.prod(used_sizes)
    return Groups(size, devices, None) if 0 < size <= devices <= limits.MAX_DEVICES else None
