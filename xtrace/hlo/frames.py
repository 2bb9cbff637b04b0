"""The Python stacks that a program's instructions were traced from."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from xtrace.hlo.libraries import is_driver, is_layer, is_library
from xtrace.inputs.readers.messages import text

MOST_FRAMES = 512
_PLACE = re.compile(r"(.+?):(\d{1,9})(?::(-?\d{1,9}))?")
_Item = TypeVar("_Item")


class Frame(NamedTuple):
    file: str
    function: str  # qualified from Python 3.11 on, such as `Attention.__call__`
    line: int
    column: int = 0

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


Stack = tuple[Frame, ...]  # from the innermost frame outward


def below_driver(stack: Stack) -> Stack:
    """Without the calls that only start a library's own loop, as that of `fit()` does."""
    outermost = next((frame for frame in reversed(stack) if is_driver(frame.file)), None)
    return stack[: stack.index(outermost) + 1] if outermost else stack  # a stack may repeat itself


def users_frame(stack: Stack) -> Frame | None:
    """The innermost frame outside libraries, else the innermost.

    In a library's own loop only one of its layers can stand in, since the rest is machinery.
    """
    stack = below_driver(stack)
    own = next((frame for frame in stack if not is_library(frame.file)), None)
    if own or not stack:
        return own
    if is_driver(stack[-1].file):
        return next((frame for frame in stack if is_layer(frame.file)), None)
    return stack[0]


def without_repeats(stack: Stack) -> Stack:
    """A scan or a checkpoint states the frames that led to it again, right below them."""
    kept: list[Frame] = []
    for frame in stack:
        kept.append(frame)
        for size in range(1, len(kept) // 2 + 1):
            if kept[-size - 1] == frame and kept[-size:] == kept[-2 * size : -size]:
                del kept[-size:]
                break
    return tuple(kept)


def parse_stack(text: str) -> Stack:
    """From the stat `source_stack`, which has a `file:line:column` on each line, and no functions."""
    found = map(_PLACE.fullmatch, text.split("\n", MOST_FRAMES)[:MOST_FRAMES])
    return tuple(Frame(f[1], "", int(f[2]), int(f[3] or 0)) for f in found if f)


class Frames:
    def __init__(self, index: Any, faults: set[str]) -> None:
        self._index, self._faults = index, faults
        self._links: dict[int, tuple[Frame, int] | None] = {}
        self._users_frames: dict[int, Frame | None] = {}

    def __len__(self) -> int:
        return len(self._index.stack_frames)

    def stack(self, frame_id: int) -> Stack:
        """A chain is cut where it returns to a frame, and after `MOST_FRAMES`."""
        frames: dict[int, Frame] = {}
        while len(frames) < MOST_FRAMES and (link := self._link(frame_id)):
            if frame_id in frames:
                self._faults.add("has a Python stack without end")
                break
            frames[frame_id], parent = link
            frame_id = parent
        return tuple(frames.values())

    def users_frame(self, frame_id: int) -> Frame | None:
        if frame_id not in self._users_frames:
            self._users_frames[frame_id] = self._find_users_frame(frame_id)
        return self._users_frames[frame_id]

    def _find_users_frame(self, frame_id: int) -> Frame | None:
        """It is seldom far up. Callers have lower ids, so a chain of falling ids cannot loop."""
        current = frame_id
        for _ in range(MOST_FRAMES):
            link = self._link(current)
            if not link or link[1] >= current:
                break
            frame, current = link
            if not is_library(frame.file):
                return frame
            if is_driver(frame.file):
                break
        return users_frame(self.stack(frame_id))

    def _link(self, frame_id: int) -> tuple[Frame, int] | None:
        """A frame, and the id of its caller's."""
        if frame_id not in self._links:
            index, link = self._index, None
            entry = _numbered(index.stack_frames, frame_id)
            location = entry and _numbered(index.file_locations, entry.file_location_id)
            if entry and location and (file := _numbered(index.file_names, location.file_name_id)):
                function = _numbered(index.function_names, location.function_name_id) or b""
                frame = Frame(text(file), text(function), location.line, location.column)
                link = frame, entry.parent_frame_id
            self._links[frame_id] = link
        return self._links[frame_id]


def _numbered(items: Sequence[_Item], number: int) -> _Item | None:
    return items[number - 1] if 0 < number <= len(items) else None
