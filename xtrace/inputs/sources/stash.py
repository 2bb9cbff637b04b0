"""Keeps on disk what is slow to get again: downloads, and the members of a compressed tar."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

_OWNED: weakref.WeakValueDictionary[str, Stash] = weakref.WeakValueDictionary()


class Stash:
    """A temporary folder, which goes when nothing in the process that made it refers to it.

    Workers on this machine share it. Others do not find it, and read the original instead.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder

    @classmethod
    def new(cls) -> Stash:
        import tempfile

        stash = cls(tempfile.mkdtemp(prefix="xtrace-"))
        _OWNED[stash.folder] = stash
        weakref.finalize(stash, _remove, stash.folder, os.getpid())
        return stash

    def slot(self, number: int) -> Slot:
        return Slot(self, os.path.join(self.folder, str(number)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self.folder,)


class Slot(NamedTuple):
    """The place for the copy of one file."""

    stash: Stash
    path: str

    @property
    def is_filled(self) -> bool:
        return os.path.exists(self.path)

    @property
    def is_reachable(self) -> bool:
        return os.path.isdir(self.stash.folder)

    @contextmanager
    def filling(self) -> Iterator[IO[bytes]]:
        """No other thread or process sees half a copy."""
        partial = f"{self.path}-{os.urandom(4).hex()}"
        with open(partial, "xb") as file:
            yield file
        os.replace(partial, self.path)


def _find(folder: str) -> Stash:
    """What a worker sends back must keep the folder alive, as the original did."""
    return _OWNED.get(folder) or Stash(folder)


def _remove(folder: str, owner: int) -> None:
    import shutil

    if os.getpid() == owner:  # and not a forked child, such as a data loader's
        shutil.rmtree(folder, ignore_errors=True)
