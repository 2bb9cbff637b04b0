"""The hidden folder in which an export is built. One that a killed export left goes with the next."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_PREFIX = ".xtrace-"
_LOCK = "lock"  # held while the export runs; the system lets go of it however that ends
_CONTENTS = {_LOCK, "new", "old"}


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yields a folder for `new`, the export, and `old`, what that replaces."""
    for earlier in parent.glob(_PREFIX + "?" * 8):
        with suppress(OSError):
            _remove_if_abandoned(earlier)
    scratch = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    try:
        with (scratch / _LOCK).open("wb") as lock:
            with suppress(OSError):  # where nobody can lock, nobody removes the folder either
                _take(lock)
            yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _remove_if_abandoned(folder: Path) -> None:
    # An export makes `new` only after it has taken the lock.
    if folder.is_symlink() or not {"new"} <= set(os.listdir(folder)) <= _CONTENTS:
        return
    with (folder / _LOCK).open("ab") as lock:
        _take(lock)
    shutil.rmtree(folder)


def _take(lock: IO[bytes]) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
