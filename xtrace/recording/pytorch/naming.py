"""Makes scope names reach the programs that run.

Two things stand in the way. torch-xla attaches no names unless told to, and it looks programs
up by a hash that leaves names out, so a program compiled earlier keeps its old names or none.
Its cache cannot be emptied, but the hash does cover one environment variable, which has no
other effect while auto-sharding is off. A salt in that variable gets a new compile, and taking
the salt out brings back the programs that were there before.
"""

from __future__ import annotations

import contextlib
import os
import threading
import uuid
from collections.abc import Iterator

from xtrace.recording.errors import RecordingError, warn
from xtrace.recording.pytorch.runtime import drives_several_devices, xlac

_HASHED_VARIABLE = "XLA_AUTO_SPMD_MESH"
_DEBUG_VARIABLES = ("XLA_IR_DEBUG", "XLA_HLO_DEBUG")


class _Naming:
    """The changes to the process, made for the first user and undone after the last."""

    def __init__(self) -> None:
        self.users = 0
        self.undo = contextlib.ExitStack()
        self.token = ""
        self.labels: set[int] = set()
        # Empty while the hash is left alone.
        self.salt = ""
        self.follows_scopes = False
        if not _names_are_on():
            _turn_names_on(self.undo)
        if getattr(xlac(), "_xla_get_auto_sharding", bool)():
            warn(
                "With auto-sharding on, programs that were compiled earlier keep their old names."
                " Call xtrace.annotate(model) before the first step."
            )
            return
        self.undo.callback(_restore_variable, os.environ.get(_HASHED_VARIABLE))
        self.token = uuid.uuid4().hex
        # Threads share the variable, and would compile anew for each way that they interleave.
        self.follows_scopes = not drives_several_devices()

    def add(self, label: int) -> None:
        self.users += 1
        self.labels.add(label)
        if self.token:
            self.salt = f"xtrace-{self.token}-{hash(frozenset(self.labels)):x}"
            os.environ[_HASHED_VARIABLE] = self.salt


_lock = threading.Lock()
_naming: _Naming | None = None


@contextlib.contextmanager
def fresh_names(label: int = 0) -> Iterator[None]:
    """Inside, ops get names and no earlier program is reused.

    Uses may overlap. They share programs unless one brings a `label`, which stands for a set of
    names, that is new.
    """
    global _naming
    with _lock:
        naming = _naming = _naming or _Naming()
        naming.add(label)
    try:
        yield
    finally:
        with _lock:
            naming.users -= 1
            if not naming.users:
                _naming = None
                naming.undo.close()


def is_active() -> bool:
    return _naming is not None


def note_scope(scope: str) -> None:
    """Keys the next program by the scope that was opened last, or by none after a step.

    Where each layer is a program of its own, equal layers would otherwise share the first's.
    """
    with _lock:
        if _naming and _naming.follows_scopes:
            os.environ[_HASHED_VARIABLE] = _naming.salt + scope


def cached_programs_have_names() -> bool:
    # A cache on disk may have been filled by a process that had names off.
    return _names_are_on() and not os.environ.get("XLA_PERSISTENT_CACHE_PATH")


def _names_are_on() -> bool:
    if hasattr(xlac(), "_get_ir_debug"):
        return bool(xlac()._get_ir_debug())
    return all(os.environ.get(name, "").lower() in ("1", "true") for name in _DEBUG_VARIABLES)


def _turn_names_on(undo: contextlib.ExitStack) -> None:
    if not hasattr(xlac(), "_set_ir_debug"):
        raise RecordingError(
            "Scope recording is off, and this torch-xla reads the setting only on import. Start"
            " the program again with XLA_IR_DEBUG=1 XLA_HLO_DEBUG=1 in its environment."
        )
    xlac()._set_ir_debug(True)
    undo.callback(xlac()._set_ir_debug, False)


def _restore_variable(value: str | None) -> None:
    if value is None:
        os.environ.pop(_HASHED_VARIABLE, None)
    else:
        os.environ[_HASHED_VARIABLE] = value
