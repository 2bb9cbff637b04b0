"""Cuts off the frames that an op has from another place in the model.

JAX differentiates a helper such as `jnp.var` once. Wherever else it is called, some of its ops get
the frames of that first call below their own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from xtrace.hlo.frames import Frame, Frames, Stack
from xtrace.hlo.instruction import Origin
from xtrace.hlo.libraries import is_library
from xtrace.hlo.naming.cut_stacks import uncut

_MATMULS = ("dot_general", "conv_general_dilated")


def true_stacks(frames: Frames, origins: Collection[Origin]) -> dict[int, Stack]:
    """The stack of each of these origins, by the id of its frame."""
    stacks = uncut({frame_id: frames.stack(frame_id) for frame_id in {o.frame_id for o in origins}})
    own = {key: tuple(f for f in stack if not is_library(f.file)) for key, stack in stacks.items()}
    with_matmuls = {own[frame_id] for (name, _), frame_id in origins if name.endswith(_MATMULS)}
    sites = _helper_sites(set(own.values()) - {()}, with_matmuls)
    for frame_id, stack in stacks.items():
        if not sites.isdisjoint(own[frame_id][1:]):
            first = max(depth for depth, frame in enumerate(stack) if frame in sites)
            while first and is_library(stack[first - 1].file):  # the layer that the site calls
                first -= 1
            stacks[frame_id] = stack[first:]
    return stacks


def _helper_sites(stacks: set[Stack], with_matmuls: set[Stack]) -> set[Frame]:
    """The frames that do work themselves, and else lead only to one line that others reach too."""
    ending_at: dict[Frame, list[Stack]] = defaultdict(list)
    leads_to: dict[Frame, set[Frame]] = defaultdict(set)
    for stack in stacks:
        ending_at[stack[0]].append(stack)
        for site in stack[1:]:
            leads_to[site].add(stack[0])
    calls_a_layer = {site for stack in with_matmuls for site in stack[1:]}
    return {
        site
        for site, (end, *other_ends) in leads_to.items()
        if site in ending_at and site not in calls_a_layer and not other_ends
        if end == site or any(site not in stack for stack in ending_at[end])
    }
