"""The user's names for the mesh axes that a collective runs along."""

from __future__ import annotations

import math
import re

import numpy as np

from xtrace.base.memo import remembered
from xtrace.base.patterns import lazy_pattern
from xtrace.hlo.groups import Groups
from xtrace.hlo.instruction import Enclosing, Instruction

_MADE_UP = lazy_pattern(r"axis_\d+")  # by the partitioner, anew for each collective
_IN_NAME = lazy_pattern(r"/\w+\[(?:[^\]/]{0,200} )?(?:axes|axis_name)=(\([^)]{0,200}\)|\w+)")
# Shardy keeps the mesh in an attribute, and older JAX in the names of sharding constraints.
_STATED = (re.compile(rb"sdy\.mesh<\[([^\]]{1,999})\]"), re.compile(rb"=Mesh\(('[^)]{1,999})\)"))
_AXIS = lazy_pattern(r"""["'](\w+)["'](?:=|: )(\d{1,6})""")
_MOST_AXES = 32


def axes_of(collective: Instruction, groups: Groups | None) -> tuple[str, ...]:
    """Empty unless the program tells."""
    stated = collective.group_axes
    if stated and not any(map(_MADE_UP.fullmatch, stated)):
        return stated
    found = _IN_NAME.search(collective.label.op_name)
    if found and "reduce_" not in found[0] and (names := re.findall(r"[^\W\d]\w*", found[1])):
        return tuple(names)
    if not collective.computation or not groups or not groups.members:
        return ()
    fits = {_along(mesh, groups) for mesh in _meshes(collective.computation.program)} - {()}
    return fits.pop() if len(fits) == 1 else ()


@remembered
def _meshes(program: Enclosing) -> set[tuple[tuple[str, int], ...]]:
    texts = {found[1] for pattern in _STATED for found in pattern.finditer(program.encoded)}
    axes = (_AXIS.findall(text.decode(errors="replace")) for text in texts)
    return {tuple((name, int(size)) for name, size in own[:_MOST_AXES]) for own in axes}


def _along(mesh: tuple[tuple[str, int], ...], groups: Groups) -> tuple[str, ...]:
    """The ids in groups are positions in the mesh, with its last axis the fastest."""
    sizes, first = [size for _, size in mesh], min(groups.members or ((),))
    devices = groups.device_count
    if not sizes or math.prod(sizes) != devices or not all(0 <= at < devices for at in first):
        return ()
    places = np.unravel_index(np.array(first, np.int64), sizes)
    varying = [axis for axis, own in zip(mesh, places, strict=True) if len(set(own.tolist())) > 1]
    is_whole = math.prod(size for _, size in varying) == len(first)
    return tuple(name for name, _ in varying) if is_whole else ()
