"""What a collective sends over its links, and between which devices."""

from __future__ import annotations

from itertools import pairwise

from xtrace.hlo.collectives import Collective
from xtrace.hlo.groups import Groups

_MOST_LISTED = 8
_POINT_TO_POINT = {
    *("collective-permute", "collective-broadcast", "collective-reduce", "send", "recv")
}


def bus_bytes(collective: Collective) -> float | None:
    """For one device and execution, with the factors that nccl-tests uses for bus bandwidth."""
    kind, given = collective.kind, collective.bytes
    if given is None or kind in _POINT_TO_POINT:
        return given
    devices = collective.groups and collective.groups.size
    if not devices:
        return None
    others = (devices - 1) / devices
    factors = {
        "all-reduce": 2 * others,
        "all-gather": devices - 1,  # what it is given is one shard of the result
        "reduce-scatter": others,
        "all-to-all": others,
    }
    return given * factors[kind] if kind in factors else None


def link(collective: Collective) -> str:
    return "cross-slice" if collective.crosses_slices else "slice"


def pattern(groups: Groups | None) -> str | None:
    """`2 of 4, stride 2` is two groups of four. Collectives over one mesh axis have one pattern."""
    if groups is None:
        return None
    if groups.size is None:
        return "pairs"
    sizes = f"{len(groups.members or ()) or groups.device_count // groups.size} of {groups.size}"
    if not groups.members or groups.size == 1:
        return sizes
    strides = {b - a for group in groups.members for a, b in pairwise(sorted(group))}
    if len(strides) == 1:
        return f"{sizes}, stride {strides.pop()}"
    first = min(sorted(group) for group in groups.members if group)
    listed = ",".join(map(str, first[:_MOST_LISTED]))
    return f"{sizes}, like {{{listed}{',...' if len(first) > _MOST_LISTED else ''}}}"
