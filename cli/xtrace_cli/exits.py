"""Turns every way that a command can end into its exit status. Only a failed gate gives 1."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

import click

from xtrace.base.errors import XtraceError
from xtrace.base.urls import without_secrets
from xtrace.base.wording import printable

_CANNOT = 2
_BUG = 70  # EX_SOFTWARE
_SIGNALLED = 128  # plus the signal's number, as a shell reports it
_CLOSED_PIPE = 141
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def clear_exits() -> Iterator[None]:
    try:
        try:
            yield
        finally:
            if sys.stdout is not None:
                sys.stdout.flush()
    except click.exceptions.Exit:
        raise
    except click.ClickException as error:  # it may quote a URL that was given in the wrong place
        error.message = without_secrets(error.message)  # type: ignore[misc, unused-ignore]
        raise
    except XtraceError as error:
        _leave(_CANNOT, printable(str(error)))
    except (KeyboardInterrupt, click.Abort):
        _leave(_SIGNALLED + signal.SIGINT, "interrupted")
    except BrokenPipeError:
        _leave(_CLOSED_PIPE)
    except OSError as error:
        subject = printable(str(error.filename or "the output"))
        cause = f"{subject} cannot be used ({error.strerror or error})"
        _leave(_CANNOT, f"{cause}. Check the free space and the permissions.")
    except MemoryError:
        _leave(_CANNOT, "memory ran out. Use a machine with more, or a shorter capture.")
    except Exception:
        import traceback

        _leave(_BUG, f"this is a bug in xtrace. Please report it:\n{traceback.format_exc()}")


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """By default these signals end Python at once, and temporary folders would stay behind."""
    is_main = threading.current_thread() is threading.main_thread()
    caught = [s for s in _ENDING_SIGNALS if is_main and signal.getsignal(s) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, lambda number, _: sys.exit(_SIGNALLED + number))
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def _leave(status: int, message: str = "") -> NoReturn:
    if message:
        with suppress(OSError):
            click.echo(f"xtrace: {without_secrets(message)}", err=True)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try again on its way out, complain and change the status
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)
