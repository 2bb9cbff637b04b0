"""Lets a capture be saved before Ctrl-C ends the program."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

from xtrace.recording.errors import say


@contextlib.contextmanager
def held_interrupt(before_raising: Callable[[], None]) -> Iterator[None]:
    """Delays the first Ctrl-C until the block ends. A second one takes effect at once."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    is_held = False

    def hold(number: int, frame: FrameType | None) -> None:
        nonlocal is_held
        is_held = not is_held
        if is_held:
            say("saving the capture first. Press Ctrl-C again to leave at once.")
        else:
            handler(number, frame)

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if is_held:
            before_raising()
            handler(signal.SIGINT, None)
