"""The user's line for an instruction."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import takewhile

from xtrace.hlo import scopes
from xtrace.hlo.frames import Frame, Frames
from xtrace.hlo.instruction import Origin
from xtrace.hlo.libraries import is_library


class Lines:
    def __init__(self, frames: Frames, origins: Callable[[], Iterable[Origin]]) -> None:
        self._frames, self._origins = frames, origins
        self._in_autograd: dict[int, bool] = {}

    def of(self, origin: Origin) -> Frame | None:
        """PyTorch's backward ops all stem from `.backward()`, so they get their layer's line."""
        if "jit(" not in origin.label.op_name and self._is_in_autograd(origin.frame_id):
            module = scopes.parse(*origin.label).module
            if module != scopes.UNSCOPED and module in self._forward:
                return self._forward[module]
        return self._frames.users_frame(origin.frame_id)

    def _is_in_autograd(self, frame_id: int) -> bool:
        if frame_id not in self._in_autograd:
            inner = takewhile(lambda frame: is_library(frame.file), self._frames.stack(frame_id))
            self._in_autograd[frame_id] = any(f.function == "backward" for f in inner)
        return self._in_autograd[frame_id]

    @cached_property
    def _forward(self) -> dict[str, Frame]:
        """For each layer, the line with most of its forward ops."""
        lines: dict[str, Counter[Frame]] = defaultdict(Counter)
        for origin in self._origins():
            frame = self._frames.users_frame(origin.frame_id)
            if frame and not self._is_in_autograd(origin.frame_id):
                lines[scopes.parse(*origin.label).module][frame] += 1
        return {module: max(sorted(n), key=n.__getitem__) for module, n in lines.items()}
