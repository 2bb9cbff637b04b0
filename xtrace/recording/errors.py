"""How recording reports trouble."""

from __future__ import annotations

import contextlib
import sys
import warnings

from xtrace.base.errors import XtraceError


class RecordingError(XtraceError):
    """A capture cannot be started, stopped or saved."""


class RecordingWarning(UserWarning):
    """The program goes on, but its capture is not all that it should be."""


def warn(message: str) -> None:
    warnings.warn(message, RecordingWarning, stacklevel=2)


def say(message: str) -> None:
    """For what no filter of warnings may hide, and no closed stream may turn into an error."""
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        print(f"xtrace: {message}", file=sys.stderr, flush=True)
