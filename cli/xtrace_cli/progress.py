"""Shows on stderr that a long load is under way. Short ones show nothing."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_QUIET_SECONDS = 2.0
_TERMINAL_SECONDS = 0.25
_LOG_SECONDS = 10.0


@contextmanager
def show_progress() -> Iterator[Callable[[int, int], None]]:
    counts = [0, 0]
    finished = threading.Event()
    stream, began = sys.stderr, time.monotonic()

    def update(done: int, total: int) -> None:
        counts[:] = done, total
        if done == total:
            finished.set()

    def report() -> None:
        pause, line = _QUIET_SECONDS, ""
        while not finished.wait(pause):
            done, total = counts
            doing = f"Reading captures: {done} of {total} done" if total else "Looking for captures"
            line = f"{doing}, {time.monotonic() - began:.0f} s"
            stream.write(f"\r{line:<60}" if stream.isatty() else f"{line}\n")
            stream.flush()
            pause = _TERMINAL_SECONDS if stream.isatty() else _LOG_SECONDS
        if line and stream.isatty():
            stream.write(f"\r{'':<60}\r")

    def report_if_possible() -> None:
        with suppress(OSError):  # stderr is closed or full, which is no reason to stop reading
            report()

    reporter = threading.Thread(target=report_if_possible, daemon=True)
    reporter.start()
    try:
        yield update
    finally:
        finished.set()
        reporter.join()
