"""Replays a buffer assignment: which buffers hold memory at each point of the schedule."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import Ints, ints, sum_by
from xtrace.base.memo import remembered
from xtrace.hlo.assignment import ALLOC, FREE, SHARE_WITH, Allocation, BufferAssignment, HeapEvent
from xtrace.hlo.buffers import liveness
from xtrace.hlo.program import Program
from xtrace.inputs.readers.messages import BrokenBytes

MAIN_MEMORY = 0
_HOST_COLORS = (5, 6)
_MOST_BYTES = 2**53  # so that sums are exact as floats too


class ContradictionError(Exception):
    """Its text says what cannot be, as a phrase that follows "its buffer assignment"."""


class Peak(NamedTuple):
    """The peak of one program in one memory space."""

    peak_bytes: int | None = None
    allocated_bytes: int | None = None
    fault: str = ""  # why there are no figures, where the program has a buffer assignment
    is_estimate: bool = False


@dataclass(frozen=True, eq=False)
class Replay:
    """One memory space. A point is a moment at which a buffer of the heap trace comes to life.

    Point `n` is that of `buffer[n]`, which answers for `size[n]` bytes until the point `end[n]`.
    A buffer that takes over the memory of a live one ends that one's turn.
    """

    spaces: dict[int, int]  # the bytes allocated in each of the program's memory spaces
    permanent: list[Allocation]
    allocated_bytes: int  # by the compiler, with the gaps between buffers
    untraced_bytes: int  # of temporary allocations that the heap trace does not cover
    buffer: Ints
    size: Ints
    end: Ints
    owner: Ints  # the first buffer that had its memory
    is_estimate: bool  # from the schedule, for lack of the compiler's buffer assignment

    @property
    def points(self) -> int:
        """A program without a heap trace has one all the same."""
        return max(len(self.buffer), 1)

    @property
    def permanent_bytes(self) -> int:
        return sum(allocation.size for allocation in self.permanent)

    @cached_property
    def live_bytes(self) -> Ints:
        """At each point."""
        return self.permanent_bytes + self.heap_bytes(np.arange(len(self.buffer)))

    @property
    def peak_point(self) -> int:
        return int(np.argmax(self.live_bytes))

    @property
    def peak_bytes(self) -> int:
        return int(self.live_bytes.max())

    def heap_bytes(self, rows: Ints) -> Ints:
        """What these buffers hold at each point."""
        changes = -sum_by(self.end[rows], self.size[rows], self.points + 1)
        changes[rows] += self.size[rows]
        return np.cumsum(changes[:-1])

    def live_at(self, point: int) -> Ints:
        """The rows of the heap's buffers."""
        return np.flatnonzero(self.end[: point + 1] > point)


def replay(
    assignment: BufferAssignment, space: int = MAIN_MEMORY, main_colors: Container[int] = ()
) -> Replay:
    """Raises `ContradictionError` rather than give figures that cannot be true.

    A color is a memory space, except for `main_colors`, which are parts of the main memory.
    """
    if not assignment.allocations:
        raise ContradictionError("has no allocations")
    by_space: dict[int, int] = defaultdict(int)
    allocations = []
    for allocation in assignment.allocations:
        own_space = MAIN_MEMORY if allocation.color in main_colors else allocation.color
        by_space[own_space] += allocation.size
        if own_space == space:
            allocations.append(allocation)
    allocated = by_space.get(space, 0)
    if allocated > _MOST_BYTES or any(allocation.size < 0 for allocation in allocations):
        raise ContradictionError("states sizes that no memory has")
    color, events = _heap_trace(assignment, {each.color for each in allocations}) or (space, [])
    buffer, size, end, owner = _turns(events, assignment)
    if min(size, default=0) < 0 or max(size, default=0) > allocated:
        raise ContradictionError("has a buffer that fits none of its allocations")
    traced = set(buffer)
    # Nothing orders the traces of two colors, so the temporaries of the smaller count whole.
    permanent = [each for each in allocations if each.is_permanent or each.color != color]
    temporary = [each for each in allocations if not each.is_permanent and each.color == color]
    untraced = sum(each.size for each in temporary if traced.isdisjoint(each.buffer_ids))
    turns = ints(buffer), ints(size), ints(end), ints(owner)
    result = Replay(dict(by_space), permanent, allocated, untraced, *turns, assignment.is_estimate)
    if result.peak_bytes > allocated:
        raise ContradictionError("keeps more bytes live than it allocates")
    return result


def peak_of(program: Program, space: int = MAIN_MEMORY) -> Peak:
    try:
        found = replay_of(program, space)
    except ContradictionError as error:
        return Peak(fault=str(error))
    if found is None:
        return Peak()
    return Peak(found.peak_bytes, found.allocated_bytes, is_estimate=found.is_estimate)


@remembered
def replay_of(program: Program, space: int) -> Replay | None:
    """None without a buffer assignment. Hosts that share a program replay it once."""
    try:
        assignment = program.buffer_assignment()
    except BrokenBytes as error:
        raise ContradictionError("cannot be decoded") from error
    if assignment is None:
        return None
    main_colors = _main_colors(program, assignment)
    if assignment.heap_traces:
        try:
            return replay(assignment, space, main_colors)
        except ContradictionError:
            # The trace of a TPU's vmem may not say which buffers share memory. Their offsets do.
            if space == MAIN_MEMORY or not program.orders:
                raise
    assignment.heap_traces = liveness.heap_traces(program, assignment)
    return replay(assignment, space, main_colors)


def _main_colors(program: Program, assignment: BufferAssignment) -> set[int]:
    """A GPU colors what collectives touch, and its temporaries. A TPU colors its on-chip memories."""
    colors = {each.color for each in assignment.allocations} - {MAIN_MEMORY, *_HOST_COLORS}
    if not colors or not program.entry:
        return set()
    arrays = (array for op in program.entry.instructions for array in op.shape.arrays())
    is_tpu = any(array.tiles for array in arrays)
    return set() if is_tpu else colors


def _heap_trace(
    assignment: BufferAssignment, colors: set[int]
) -> tuple[int, list[HeapEvent]] | None:
    """The one that covers the most temporaries of these colors, with its own color."""
    homes = {key: each for each in assignment.allocations for key in each.buffer_ids}
    candidates = []
    for events in filter(None, assignment.heap_traces):
        _, first_buffer, _ = events[0]
        if first_buffer not in homes:
            raise ContradictionError(f"traces buffer {first_buffer}, which lies in no allocation")
        home = homes[first_buffer]
        if home.color in colors and not home.is_permanent:
            candidates.append((home.size, len(events), home.color, events))
    return max(candidates)[2:] if candidates else None


def _turns(
    events: list[HeapEvent], assignment: BufferAssignment
) -> tuple[list[int], list[int], list[int], list[int]]:
    """The columns of a `Replay`. Buffers that share memory count once, under the latest."""
    sizes = assignment.sizes
    buffers: list[int] = []
    size: list[int] = []
    end: list[int] = []
    owner: dict[int, int] = {}  # for each buffer, the first buffer that had its memory
    holders: dict[int, int] = defaultdict(int)  # for each owner, how many live buffers share it
    latest: dict[int, int] = {}  # the row of the latest of them
    live: set[int] = set()
    for kind, buffer, shared_with in events:
        if kind == FREE:
            if buffer not in live:
                raise ContradictionError(f"frees buffer {buffer} while that is not live")
            live.remove(buffer)
            holders[owner[buffer]] -= 1
            if not holders[owner[buffer]]:
                end[latest.pop(owner[buffer])] = len(buffers)
            continue
        if kind not in (ALLOC, SHARE_WITH):
            raise ContradictionError(f"has a heap event of the unknown kind {kind}")
        if buffer not in sizes:
            raise ContradictionError(f"allocates buffer {buffer}, which it does not define")
        if buffer in live:
            raise ContradictionError(f"allocates buffer {buffer} while that is live")
        if kind == SHARE_WITH and shared_with not in owner:
            raise ContradictionError(f"shares buffer {shared_with} before it allocates that")
        first = owner[buffer] = owner[shared_with] if kind == SHARE_WITH else buffer
        if first in latest:
            end[latest[first]] = len(buffers)
        live.add(buffer)
        holders[first] += 1
        latest[first] = len(buffers)
        buffers.append(buffer)
        size.append(sizes[first])
        end.append(0)
    for row in latest.values():
        end[row] = len(buffers)
    return buffers, size, end, [owner[buffer] for buffer in buffers]
