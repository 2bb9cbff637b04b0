"""Keeps bytes in a file instead of in memory, for as long as something refers to them."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

_CHUNK_BYTES = 1 << 20


class Shelf:
    """A stretch of an open file. Reads name their own position, so threads and forks may share it."""

    def __init__(self, start: int = 0, size: int = 0) -> None:
        self._descriptor: int | None = None
        self._start, self.size = start, size

    def attach(self, file: IO[bytes], offset: int) -> None:
        """Its bytes lie in this file, which may then be closed or deleted."""
        self._descriptor, self._start = os.dup(file.fileno()), self._start + offset
        weakref.finalize(self, os.close, self._descriptor)

    def put(self, data: bytes) -> Shelved | bytes:
        """The bytes themselves if no temporary file takes them."""
        import tempfile

        try:
            if self._descriptor is None:
                with tempfile.TemporaryFile(prefix="xtrace-") as file:
                    self.attach(file, 0)
            assert self._descriptor is not None
            if os.pwrite(self._descriptor, data, self._start + self.size) < len(data):
                return data
        except OSError:
            return data
        self.size += len(data)
        return Shelved(self, self.size - len(data), len(data))

    def read(self, start: int, size: int) -> bytes:
        assert self._descriptor is not None
        return os.pread(self._descriptor, size, self._start + start)

    def chunks(self) -> Iterator[bytes]:
        for start in range(0, self.size, _CHUNK_BYTES):
            yield self.read(start, min(_CHUNK_BYTES, self.size - start))


class Shelved(NamedTuple):
    shelf: Shelf
    start: int
    size: int

    def __bytes__(self) -> bytes:
        return self.shelf.read(self.start, self.size)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process has no such file."""
        return bytes, (bytes(self),)
