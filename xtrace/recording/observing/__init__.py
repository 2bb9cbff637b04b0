"""Records what the profiler does not: Python's stacks and collections, and why JAX compiles."""

from __future__ import annotations

import contextlib
import gc
import os
import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from xtrace.inputs.readers.observed import CompileReason
from xtrace.recording.errors import warn
from xtrace.recording.observing import plane
from xtrace.recording.observing.sampler import Sampler

_running: set[Observer] = set()


class Observer:
    """Observes from now on. Make it once the profiler runs. Its times are Unix nanoseconds."""

    def __init__(self) -> None:
        self._collections = array("q")  # rows of start, end and generation
        self._collecting_since = 0
        self._sampler = Sampler()
        gc.callbacks.append(self._note_collection)
        _running.add(self)

    def stop(self) -> None:
        if self not in _running:
            return
        _running.remove(self)
        with contextlib.suppress(ValueError):  # the program may have cleared the list
            gc.callbacks.remove(self._note_collection)
        self._sampler.stop()

    def add_to(self, folder: str, compiles: Sequence[CompileReason] = ()) -> None:
        """To the capture that the profiler has written below `folder`."""
        for capture in Path(folder).rglob("*.xplane.pb"):
            try:
                plane.append(capture, self._sampler.stacks(), self._collections, compiles)
            except OSError as error:
                warn(f"The capture lacks Python's stacks and collections: {error}")

    def _note_collection(self, phase: str, info: dict[str, int]) -> None:
        if phase == "start":
            self._collecting_since = time.time_ns()
        elif self._collecting_since:
            self._collections.extend((self._collecting_since, time.time_ns(), info["generation"]))


@contextlib.contextmanager
def observed(
    folder: str, stop_profiler: Callable[[], None], compiles: Sequence[CompileReason] = ()
) -> Iterator[None]:
    """Observes a block, then stops the profiler and adds to its capture. `compiles` may grow."""
    with contextlib.ExitStack() as undo:
        undo.callback(stop_profiler)
        observer = Observer()
        undo.callback(observer.stop)
        yield
    observer.add_to(folder, compiles)


def _stop_in_child() -> None:
    """A forked process, such as a data loader's, is not being recorded."""
    for observer in list(_running):
        observer.stop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stop_in_child)
