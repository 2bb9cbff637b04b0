"""One program in one memory space: its replay, joined with what its buffers hold."""

from __future__ import annotations

from functools import cached_property

from xtrace.hlo.buffers.contents import Buffer, Contents
from xtrace.hlo.buffers.replay import Replay
from xtrace.hlo.naming import ProgramNames
from xtrace.hlo.program import Program


class Footprint:
    def __init__(self, program: Program, replay: Replay, names: ProgramNames) -> None:
        self.program, self.replay = program, replay
        self.contents = Contents(program, names)
        self._temporaries: dict[int, Buffer] = {}

    @cached_property
    def permanent(self) -> list[Buffer]:
        return [self.contents.of_permanent(each) for each in self.replay.permanent if each.size]

    def temporary(self, row: int) -> Buffer:
        """By its row in the replay."""
        if row not in self._temporaries:
            buffer_id, size = int(self.replay.buffer[row]), int(self.replay.size[row])
            self._temporaries[row] = self.contents.of_temporary(buffer_id, size)
        return self._temporaries[row]

    def live_at(self, point: int) -> list[Buffer]:
        """The largest first. Their bytes sum to the replay's at that point."""
        rows = self.replay.live_at(point)
        temporaries = map(self.temporary, rows[self.replay.size[rows] > 0].tolist())
        return sorted([*self.permanent, *temporaries], key=lambda buffer: -buffer.bytes)

    def op_at(self, point: int) -> str:
        """Empty for the only point of a program without a heap trace."""
        buffers = self.replay.buffer
        return self.contents.op_of(int(buffers[point])) if point < len(buffers) else ""
