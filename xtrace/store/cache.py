"""Keeps the reduced captures of a run in the user's cache folder, for the next command."""

from __future__ import annotations

import copyreg
import os
import pickle
import sys
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import IO, Any

import numpy as np

from xtrace.base import cache_folder, native
from xtrace.base.cache_folder import CacheFolder
from xtrace.base.shelf import Shelf, Shelved
from xtrace.inputs.sources.blob import Blob, CaptureFiles
from xtrace.store.reduce.capture import Outcome

TABLES = CacheFolder("tables", 4 << 30)
_LEAST_SECONDS = 0.5
_LEAST_LOCAL_BYTES = 2 << 20  # less is read again sooner than it is looked up
_ROOMS = ("base", "inputs", "hlo", "store")  # whose code decides what the tables hold
_CHECKSUM_BYTES = 4
_CHUNK_BYTES = 1 << 20
_NO_BLOB = Blob("", 0)
_IMPORTED_NS = time.time_ns()


class CachedRun:
    """The cache's entry for these files, as they are now, under these options."""

    def __init__(self, captures: Sequence[CaptureFiles], names: str) -> None:
        self._captures, self._names = captures, names
        blobs = [files.blobs[0] for files in captures]
        self._is_remote = not all(blob.outermost.is_local_file for blob in blobs)
        is_worth_it = self._is_remote or sum(blob.size for blob in blobs) >= _LEAST_LOCAL_BYTES
        self._key = self._current_key() if is_worth_it and cache_folder.is_enabled() else None

    def load(self) -> dict[int, Outcome]:
        """By their positions, the captures that need no reading."""
        file = TABLES.open(self._key) if self._key else None
        if file is None:
            return {}
        try:
            with file:
                summaries = _read(file) if _is_intact(file) else {}
        except OSError:
            return {}
        for position, summary in summaries.items():
            files = self._captures[position]
            summary.blob, summary.manifest = files.blobs[0], files.manifest
        return {position: Outcome(summary, []) for position, summary in summaries.items()}

    def store(self, outcomes: Sequence[Outcome], seconds: float) -> None:
        """`seconds` is how long the reading took.

        A capture with a problem is left out, since the cause may pass, as a lost connection does.
        """
        if not self._key or (seconds < _LEAST_SECONDS and not self._is_remote):
            return
        if self._current_key() != self._key:  # a file changed while it was read
            return
        summaries = {
            position: replace(outcome.summary, blob=_NO_BLOB, manifest=None)  # a URL has secrets
            for position, outcome in enumerate(outcomes)
            if outcome.summary and not outcome.problems
        }
        TABLES.keep(self._key, partial(_write, summaries))

    def _current_key(self) -> str | None:
        """None where a change could go unnoticed."""
        identities = [blob.identity() for blob in _all_files(self._captures)]
        if None in identities or not (source := _source_stamp()):
            return None
        manifests = [zlib.crc32(repr(files.manifest).encode()) for files in self._captures]
        versions = source, sys.version, np.__version__, native.is_enabled()
        return repr((versions, self._names, identities, manifests))


def _all_files(captures: Sequence[CaptureFiles]) -> Iterator[Blob]:
    """With those that are read beside them, which the hosts may share."""
    seen, pending = set(), [blob for files in captures for blob in files.blobs]
    for blob in pending:
        yield blob
        if id(blob.beside) not in seen:
            seen.add(id(blob.beside))
            pending += blob.beside


@cache
def _source_stamp() -> list[tuple[str, int, int]] | None:
    """It tells apart more than the version does. None if the source is newer than what runs."""
    package = os.path.dirname(os.path.dirname(__file__))
    paths = [os.path.join(package, "__init__.py")]
    try:
        for room in _ROOMS:
            paths += _files_in(os.path.join(package, room))
        statuses = {path: os.stat(path) for path in sorted(paths)}
    except OSError:
        return None
    if any(status.st_ctime_ns > _IMPORTED_NS for status in statuses.values()):
        return None
    return [(path, status.st_size, status.st_ctime_ns) for path, status in statuses.items()]


def _files_in(folder: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        if not entry.is_dir():
            yield entry.path
        elif entry.name != "__pycache__":
            yield from _files_in(entry.path)


class _Summing:
    """Passes bytes on to a file, and sums them."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.checksum = file, 0

    def write(self, data: Any) -> None:
        data = pickle.PickleBuffer(data).raw()
        self.checksum = zlib.crc32(data, self.checksum)
        self._file.write(data)


def _write(value: object, file: IO[bytes]) -> None:
    """A checksum, a pickle, and the shelves that it refers to. Hosts still share what is common."""
    file.seek(_CHECKSUM_BYTES)
    summing, shelves = _Summing(file), list[Shelf]()

    def reduced(shelf: Shelf) -> tuple[Any, ...]:
        shelves.append(shelf)
        return Shelf, (sum(each.size for each in shelves[:-1]), shelf.size)

    pickler = pickle.Pickler(summing, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {
        **copyreg.dispatch_table,
        Shelf: reduced,
        Shelved: lambda shelved: (Shelved, tuple(shelved)),
    }
    pickler.dump((value, shelves))  # the list is full by its turn
    for shelf in shelves:
        for chunk in shelf.chunks():
            summing.write(chunk)
    file.seek(0)
    file.write(summing.checksum.to_bytes(_CHECKSUM_BYTES, "little"))


def _read(file: IO[bytes]) -> Any:
    value, shelves = pickle.load(file)
    for shelf in shelves:
        shelf.attach(file, file.tell())
    return value


def _is_intact(file: IO[bytes]) -> bool:
    """A damaged pickle could still load, with other numbers. Leaves the file at the pickle."""
    stated, checksum = file.read(_CHECKSUM_BYTES), 0
    while chunk := file.read(_CHUNK_BYTES):
        checksum = zlib.crc32(chunk, checksum)
    has_pickle = file.tell() > _CHECKSUM_BYTES
    file.seek(_CHECKSUM_BYTES)
    return has_pickle and stated == checksum.to_bytes(_CHECKSUM_BYTES, "little")
