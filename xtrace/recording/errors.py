"""How recording reports trouble."""

from __future__ import annotations

import warnings

from xtrace.errors import XtraceError


class RecordingError(XtraceError):
    """A capture cannot be started, stopped or saved."""


class RecordingWarning(UserWarning):
    """The program goes on, but its capture is not all that it should be."""


def warn(message: str) -> None:
    warnings.warn(message, RecordingWarning, stacklevel=2)
