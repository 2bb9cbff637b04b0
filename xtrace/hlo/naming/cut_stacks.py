"""Gives back the outer frames that JAX's limit on a stack's length has cut off."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise

from xtrace.hlo.frames import MOST_FRAMES, Frame, Stack

_LEAST_LIMIT = 10  # JAX's own default


def uncut(stacks: dict[int, Stack]) -> dict[int, Stack]:
    """Only the longest can have been cut. Each goes on while the others know of just one caller."""
    limit = max(map(len, stacks.values()), default=0)
    if limit < _LEAST_LIMIT:
        return stacks
    callers: dict[tuple[str, str], set[Frame | None]] = defaultdict(set)
    for stack in set(stacks.values()) - {()}:
        for frame, caller in pairwise(stack if len(stack) == limit else (*stack, None)):
            if frame:
                callers[frame.file, frame.function].add(caller)

    def continued(stack: Stack) -> Stack:
        frames, seen = list(stack), set(stack)
        while len(frames) < MOST_FRAMES:
            caller, *others = callers.get((frames[-1].file, frames[-1].function), [None])
            if caller is None or others or caller in seen:
                break
            frames.append(caller)
            seen.add(caller)
        return tuple(frames)

    return {
        key: continued(stack) if len(stack) == limit else stack for key, stack in stacks.items()
    }
