"""Says on stderr what a long command is doing."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import click

from xtrace.base.wording import printable

_QUIET_SECONDS = 2.0
_TERMINAL_SECONDS = 0.25
_LOG_SECONDS = 10.0


class StatusLine:
    """On a terminal, one line that changes and is erased at the end. A log gets only `say`.

    A closed or full stderr is no reason to stop the work, so its errors are dropped.
    """

    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live

        is_terminal = sys.stderr is not None and sys.stderr.isatty()
        console = Console(stderr=True, force_terminal=is_terminal)
        self.is_live = console.is_interactive
        self._live = Live(
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def show(self, line: str) -> None:
        from rich.text import Text

        if self.is_live:
            with suppress(OSError):
                self._live.start()
                self._live.update(Text(line), refresh=True)

    def say(self, line: str) -> None:
        """A line that stays."""
        self.clear()
        with suppress(OSError):
            click.echo(printable(line), err=True)

    def clear(self) -> None:
        with suppress(OSError):
            self._live.stop()


@contextmanager
def show_progress() -> Iterator[Callable[[int, int], None]]:
    """Gives the `progress` argument of `xtrace.load`. A short load shows nothing."""
    doing = "Looking for captures"
    finished = threading.Event()
    began = time.monotonic()

    def update(done: int, total: int) -> None:
        nonlocal doing
        doing = f"Reading captures: {done} of {total} done"
        if done == total:
            finished.set()

    def report() -> None:
        if finished.wait(_QUIET_SECONDS):
            return
        status = StatusLine()
        tell = status.show if status.is_live else status.say
        while not finished.is_set():
            tell(f"{doing}, {time.monotonic() - began:.0f} s")
            finished.wait(_TERMINAL_SECONDS if status.is_live else _LOG_SECONDS)
        status.clear()

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield update
    finally:
        finished.set()
        reporter.join()
