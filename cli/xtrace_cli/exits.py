"""Turns every way that a command can end into its exit status. Only a failed gate gives 1."""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise, takewhile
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


def asks_for_json(arguments: Sequence[str]) -> bool:
    """From the raw arguments, since an error may be that they cannot be parsed."""
    words = takewhile(lambda word: word != "--", arguments)
    parts = [part for word in words for part in word.split("=", word.startswith("--"))]
    return [value for name, value in pairwise(parts) if name == "--format"][-1:] == ["json"]


@contextmanager
def clear_exits(as_json: bool = False) -> Iterator[None]:
    def fail(status: int, code: str, message: str) -> NoReturn:
        if as_json:
            _print_error(code, message)
        _leave(status, message)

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
        if as_json:
            _print_error("usage", without_secrets(error.format_message()))
        raise
    except XtraceError as error:
        fail(_CANNOT, "input", printable(error.message))
    except (KeyboardInterrupt, click.Abort):
        _leave(_SIGNALLED + signal.SIGINT, "interrupted")
    except BrokenPipeError:
        _leave(_CLOSED_PIPE)
    except OSError as error:
        subject = printable(str(error.filename or "the output"))
        cause = f"{subject} cannot be used ({error.strerror or error})"
        fail(_CANNOT, "system", f"{cause}. Check the free space and the permissions.")
    except MemoryError:
        fail(_CANNOT, "system", "memory ran out. Use a machine with more, or a shorter capture.")
    except Exception:
        import traceback

        fail(_BUG, "bug", f"this is a bug in xtrace. Please report it:\n{traceback.format_exc()}")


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


def _print_error(code: str, message: str) -> None:
    error = {"code": code, "message": without_secrets(message)}
    with suppress(OSError):
        click.echo(json.dumps({"schema": 1, "error": error}, indent=2))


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
