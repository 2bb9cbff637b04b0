"""The scopes that the annotator has open on a thread, and the autograd nodes made in each."""

from __future__ import annotations

import bisect
import functools
import threading
import weakref
from array import array
from dataclasses import dataclass
from typing import Any

from xtrace.recording.paths import ModulePath
from xtrace.recording.pytorch import naming
from xtrace.recording.pytorch.runtime import module, xlac

FORWARD, BACKWARD, RECOMPUTE = "forward", "backward", "recompute"

# An annotator may stay on for a whole job. This is far more than lies between a forward pass
# and its backward pass, and takes 16 MB.
_MAX_HISTORY = 1 << 20


@functools.lru_cache(maxsize=1 << 16)
def scope_name(phase: str, path: ModulePath) -> str:
    """A phase marker, which voids the scopes around it, and then the module's whole path.

    torch-xla appends a counter to the name. The other levels get one here, so that readers
    can remove exactly one from each.
    """
    return ".1/".join((f"xtrace_{phase}", *path))


@dataclass
class _Frame:
    key: object
    path: ModulePath
    # torch-xla's scope lasts as long as this object.
    pusher: Any


class Scopes:
    """Belongs to one thread, as torch-xla's scopes and autograd's sequence numbers do."""

    def __init__(self) -> None:
        # Not `xp.Trace`, which tries to import JAX on each use and adds a host event.
        self._push = xlac().profiler.scope_pusher
        self._next_sequence_number = module("torch.autograd")._get_sequence_nr
        self._frames: list[_Frame] = []
        # Nodes numbered from `_starts[i]` up to the next start were made in `_owners[i]`.
        self._starts = array("q")
        self._owners: list[ModulePath] = []

    @property
    def is_open(self) -> bool:
        return bool(self._frames)

    @property
    def path(self) -> ModulePath:
        return self._frames[-1].path if self._frames else ()

    def open(self, key: object, name: str, path: ModulePath) -> None:
        self._frames.append(_Frame(key, path, self._push(name)))
        self._note_owner()
        naming.note_scope(name)

    def close(self, key: object) -> None:
        """Closes the innermost scope with this key, if any, and what was left open inside it."""
        for depth in reversed(range(len(self._frames))):
            if self._frames[depth].key is key:
                del self._frames[depth:]
                self._note_owner()
                return

    def close_all(self) -> None:
        self._frames.clear()
        self._note_owner()

    def owner(self, sequence_number: int) -> ModulePath:
        index = bisect.bisect_right(self._starts, sequence_number)
        return self._owners[index - 1] if index else ()

    def _note_owner(self) -> None:
        start = self._next_sequence_number()
        if self._starts and self._starts[-1] == start:
            self._owners[-1] = self.path
            return
        if len(self._starts) >= _MAX_HISTORY:
            del self._starts[: _MAX_HISTORY // 2], self._owners[: _MAX_HISTORY // 2]
        self._starts.append(start)
        self._owners.append(self.path)


_local = threading.local()
_lock = threading.Lock()
_of_all_threads: weakref.WeakSet[Scopes] = weakref.WeakSet()


def of_this_thread() -> Scopes:
    scopes: Scopes | None = getattr(_local, "scopes", None)
    if scopes is None:
        scopes = _local.scopes = Scopes()
        with _lock:
            _of_all_threads.add(scopes)
    return scopes


def any_open() -> bool:
    with _lock:
        return any(scopes.is_open for scopes in _of_all_threads)
