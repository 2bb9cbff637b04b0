"""A file that may hold a capture: on disk, behind a URL, in an archive or in memory."""

from __future__ import annotations

import errno
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import IO, Protocol, cast

from xtrace.base import cache_folder, limits
from xtrace.base.cache_folder import CacheFolder
from xtrace.base.errors import UnreadableError
from xtrace.inputs.manifest import Manifest
from xtrace.inputs.sources import names, remote
from xtrace.inputs.sources.content import Content
from xtrace.inputs.sources.stash import Slot

DOWNLOADS = CacheFolder("downloads", 8 << 30)
HEAD_BYTES = 1 << 14
GZIP_MAGIC = b"\x1f\x8b\x08"
_XZ_MAGIC = b"\xfd7zXZ\0"
_COPY_BYTES = 1 << 16
_MOST_LAYERS = 3


class Member(Protocol):
    """A place in an archive."""

    def open(self, archive: IO[bytes]) -> AbstractContextManager[IO[bytes]]: ...


@dataclass(frozen=True)
class Blob:
    """Small enough to send to a worker, unless it is `data`."""

    name: str  # as shown to the user: valid UTF-8, with `/` between folders, and no secret
    size: int  # as stored
    modified: float = 0.0
    # Absolute, or a URL with its password or signature. Only for reading: never show or store it.
    path: str = field(default="", repr=False)
    version: str = field(default="", repr=False)  # of a remote file, if its store tells
    data: bytes | None = field(default=None, repr=False)
    archive: Blob | None = None
    member: Member | None = field(default=None, compare=False)
    copy: Slot | None = field(default=None, compare=False, repr=False)
    # What is read with it: for HLO text its buffers' files, and for a capture a dump's programs.
    beside: tuple[Blob, ...] = field(default=(), repr=False)

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def file_name(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def outermost(self) -> Blob:
        """Itself, or the archive that holds it."""
        return self.archive.outermost if self.archive else self

    @property
    def is_local_file(self) -> bool:
        return bool(self.path) and not remote.is_url(self.path)

    @property
    def _may_grow(self) -> bool:
        """Records are appended to a Riegeli file, and those before them stay as they are."""
        return self.is_local_file and self.path.lower().endswith(".riegeli")

    def identity(self) -> str | None:
        """Text that differs after any change to the file; None if that cannot be promised.

        It may hold a URL's secret.
        """
        file = self.outermost
        listed = self.name, self.size, self.modified, file.path, file.size, file.modified
        if not file.is_local_file:
            return repr((listed, file.version)) if file.version else None
        try:
            status = os.stat(file.path)
        except OSError:
            return None
        # Unlike the time of modification, this one cannot be set back.
        if not cache_folder.is_settled(status.st_ctime_ns):
            return None
        return repr((listed, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))

    def download(self) -> None:
        """Call before reading all of it, so that no later read goes to the network."""
        copy = self.copy
        if not remote.is_url(self.path) or (copy and copy.is_filled):
            return
        if cached := self._cached():
            cached.close()
            return
        if self._cache_key and DOWNLOADS.keep(self._cache_key, self._fetch_to_keep, self.size):
            return
        if copy and copy.is_reachable:
            with self._failing_clearly(), copy.filling() as file:
                remote.download(self.path, file)

    @property
    def _cache_key(self) -> str:
        is_cacheable = self.version and cache_folder.is_enabled()
        return repr((self.path, self.size, self.version)) if is_cacheable else ""

    def _fetch_to_keep(self, file: IO[bytes]) -> None:
        remote.download(self.path, file)
        if file.tell() != self.size:
            raise OSError("it has changed since it was listed")
        file.flush()
        os.fsync(file.fileno())  # or a crash could leave a file of the right size and no content

    def _cached(self) -> IO[bytes] | None:
        file = DOWNLOADS.open(self._cache_key) if self._cache_key else None
        if file and os.fstat(file.fileno()).st_size != self.size:
            file.close()
            return None
        return file

    @contextmanager
    def stored(self) -> Iterator[IO[bytes]]:
        """The bytes as they are stored, still compressed."""
        if self.size <= remote.BLOCK_BYTES:  # any read would fetch it all
            self.download()
        with ExitStack() as stack:
            if self.copy and self.copy.is_filled:
                yield stack.enter_context(open(self.copy.path, "rb"))
            elif cached := self._cached():
                yield stack.enter_context(cached)
            elif self.archive and self.member:
                packed = stack.enter_context(self.archive.stored())
                yield stack.enter_context(self.member.open(packed))
            elif self.data is not None:
                yield io.BytesIO(self.data)
            elif remote.is_url(self.path):
                yield stack.enter_context(remote.open_url(self.path))
            else:
                yield stack.enter_context(open(self.path, "rb"))

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        """The bytes with gzip and xz undone. Failures become errors that name this file."""
        with self._failing_clearly(), self.stored() as stream:
            for _ in range(_MOST_LAYERS):
                magic = stream.read(len(_XZ_MAGIC))
                stream.seek(0)
                if magic.startswith(GZIP_MAGIC):
                    stream = cast("IO[bytes]", gzip.GzipFile(fileobj=stream, mode="rb"))
                elif magic == _XZ_MAGIC:
                    import lzma

                    stream = cast("IO[bytes]", lzma.LZMAFile(stream))  # noqa: SIM115
                else:
                    break
            yield stream

    def head(self) -> bytes:
        with self.unpacked() as stream:
            return head_of(stream)

    def open(self) -> Content:
        self.download()
        with self.unpacked() as stream:
            return self.content_of(stream)

    def content_of(self, stream: IO[bytes]) -> Content:
        """All of the stream that `unpacked` gives, however much of it has been read."""
        stream.seek(0)
        if isinstance(stream, io.BytesIO):
            return Content(self.name, stream.getvalue())
        if type(stream) is io.BufferedReader:  # a tar's member is of a subclass
            content = Content(self.name, stream)
            if self._may_grow:  # every reading sees the file as it was listed
                content.data = content.data[: self.size]
            return content
        import tempfile

        # A nameless temporary file can be mapped and released like the plain capture.
        with tempfile.TemporaryFile() as spool:
            damage: list[str] = []
            for chunk in chunks(stream, damage):
                spool.write(chunk)
                self._check_growth(spool.tell())
            spool.flush()
            content = Content(self.name, spool, damage)
            content.stored_bytes = min(self.size, self.outermost.size)
            return content

    def has_changed(self) -> bool:
        file = self.outermost
        if not file.is_local_file:
            return False
        try:
            status = os.stat(file.path)
        except OSError:
            return True
        if self._may_grow and status.st_size > self.size:
            return False
        return (status.st_size, status.st_mtime) != (file.size, file.modified)

    def most_unpacked_bytes(self) -> int:
        return most_unpacked_bytes(min(self.size, self.outermost.size))

    def _check_growth(self, written: int) -> None:
        if written > self.most_unpacked_bytes():
            raise UnreadableError(
                self.name,
                f"it unpacks past the limit of {limits.MAX_COMPRESSION_RATIO} times its size "
                f"or {limits.MAX_UNPACKED_BYTES >> 30} GiB",
                "If it really is a capture, unpack it yourself.",
            )

    @contextmanager
    def _failing_clearly(self) -> Iterator[None]:
        try:
            yield
        except packing_errors(RuntimeError, MemoryError) as error:  # xz may ask for 4 GiB
            cause = f"it cannot be unpacked ({str(error) or 'it needs more memory than there is'})"
            raise UnreadableError(self.name, cause, "Copy or pack it again.") from error
        except OSError as error:
            raise unreadable(self.name, error) from error


@dataclass
class CaptureFiles:
    """The files that one process wrote, best first. Only the first usable one is read."""

    blobs: list[Blob]
    manifest: Manifest | None = None


def head_of(stream: IO[bytes]) -> bytes:
    return b"".join(chunks(stream, [], HEAD_BYTES))[:HEAD_BYTES]


def most_unpacked_bytes(packed: int) -> int:
    """0 stands for an unknown size."""
    allowed = max(packed * limits.MAX_COMPRESSION_RATIO, limits.RATIO_APPLIES_FROM_BYTES)
    return min(allowed, limits.MAX_UNPACKED_BYTES) if packed else limits.MAX_UNPACKED_BYTES


def stem(blob: Blob) -> str:
    return names.without_suffixes(blob.file_name)


def unreadable(name: str, error: OSError) -> UnreadableError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        cause = "the temporary folder has no room for it"
        return UnreadableError(name, cause, "Set TMPDIR to a folder with more space.")
    cause = f"it cannot be read ({error.strerror or error})"
    return UnreadableError(name, cause, "Check the path and its permissions.")


def packing_errors(*others: type[Exception]) -> tuple[type[Exception], ...]:
    """For `except` clauses, which run only on a failure, so that a plain file imports none."""
    import lzma
    import tarfile
    import zipfile

    archives = lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError
    return EOFError, zlib.error, gzip.BadGzipFile, *archives, *others


def chunks(stream: IO[bytes], damage: list[str], enough: int | None = None) -> Iterator[bytes]:
    """Read as far as the packing is intact."""
    # `read` would lose what it had gathered when the stream breaks off.
    read = getattr(stream, "read1", stream.read)
    total = 0
    try:
        while (enough is None or total < enough) and (chunk := read(_COPY_BYTES)):
            total += len(chunk)
            yield chunk
    except packing_errors() as error:
        if not total:
            raise
        damage.append(f"its compressed data is broken after {total:,} bytes ({error})")
