"""A file that may hold a capture: on disk, behind a URL, in an archive or in memory."""

from __future__ import annotations

import gzip
import io
import lzma
import os
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import IO, cast

from xtrace import limits
from xtrace.errors import UnreadableError
from xtrace.sources import remote
from xtrace.sources.content import Content

HEAD_BYTES = 1 << 14
_GZIP_MAGIC = b"\x1f\x8b\x08"
_COPY_BYTES = 1 << 16
_MOST_GZIP_LAYERS = 3
# With the others, zipfile unpacks gigabytes in one call, before any limit can be checked.
_BOUNDED_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
PACKING_ERRORS = (
    EOFError,
    zlib.error,
    gzip.BadGzipFile,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)


@dataclass(frozen=True)
class Blob:
    """Small enough to send to a worker, unless it is `data`."""

    name: str  # as shown to the user, with `/` between folders
    size: int  # as stored
    modified: float = 0.0
    path: str = ""  # absolute, or a URL
    data: bytes | None = field(default=None, repr=False)
    archive: Blob | None = None
    member: str | tarfile.TarInfo = ""  # a name in a zip file, or an entry of a tar file

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def file_name(self) -> str:
        return self.name.rpartition("/")[2]

    @contextmanager
    def stored(self) -> Iterator[IO[bytes]]:
        """The bytes as they are stored, still compressed."""
        with ExitStack() as stack:
            if self.archive is not None:
                packed = stack.enter_context(self.archive.stored())
                if isinstance(self.member, str):
                    zipped = stack.enter_context(zipfile.ZipFile(packed))
                    if zipped.getinfo(self.member).compress_type not in _BOUNDED_ZIP_METHODS:
                        raise NotImplementedError("xtrace reads only zip's default method, deflate")
                    yield stack.enter_context(zipped.open(self.member))
                else:
                    tar = stack.enter_context(tarfile.open(fileobj=packed))
                    yield cast("IO[bytes]", tar.extractfile(self.member))
            elif self.data is not None:
                yield io.BytesIO(self.data)
            elif remote.is_url(self.path):
                yield stack.enter_context(remote.open_url(self.path))
            else:
                yield stack.enter_context(open(self.path, "rb"))

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        """The bytes with gzip undone. Failures become errors that name this file."""
        try:
            with self.stored() as stream:
                for _ in range(_MOST_GZIP_LAYERS):
                    is_packed = stream.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
                    stream.seek(0)
                    if not is_packed:
                        break
                    stream = cast("IO[bytes]", gzip.GzipFile(fileobj=stream, mode="rb"))
                yield stream
        except (*PACKING_ERRORS, NotImplementedError, RuntimeError) as error:
            cause = f"it cannot be unpacked ({error})"
            raise UnreadableError(self.name, cause, "Copy or pack it again.") from error
        except OSError as error:
            cause = f"it cannot be read ({error.strerror or error})"
            raise UnreadableError(
                self.name, cause, "Check the path and its permissions."
            ) from error

    def head(self) -> bytes:
        with self.unpacked() as stream:
            return b"".join(_chunks(stream, [], HEAD_BYTES))[:HEAD_BYTES]

    def open(self) -> Content:
        with self.unpacked() as stream:
            if isinstance(stream, io.BytesIO):
                return Content(self.name, stream.getvalue())
            if isinstance(stream, io.BufferedReader) and self.archive is None:
                return Content(self.name, stream)
            # A nameless temporary file can be mapped and released like the plain capture.
            with tempfile.TemporaryFile() as spool:
                damage: list[str] = []
                for chunk in _chunks(stream, damage):
                    spool.write(chunk)
                    self._check_growth(spool.tell())
                spool.flush()
                return Content(self.name, spool, damage)

    def has_changed(self) -> bool:
        if self.archive is not None:
            return self.archive.has_changed()
        if self.data is not None or remote.is_url(self.path):
            return False
        try:
            status = os.stat(self.path)
        except OSError:
            return True
        return (status.st_size, status.st_mtime) != (self.size, self.modified)

    def _check_growth(self, written: int) -> None:
        packed = min(self.size, self.archive.size) if self.archive else self.size
        allowed = max(packed * limits.MAX_COMPRESSION_RATIO, limits.RATIO_APPLIES_FROM_BYTES)
        if written > min(allowed if packed else written, limits.MAX_UNPACKED_BYTES):
            raise UnreadableError(
                self.name,
                f"it unpacks past the limit of {limits.MAX_COMPRESSION_RATIO} times its size "
                f"or {limits.MAX_UNPACKED_BYTES >> 30} GiB",
                "If it really is a capture, unpack it yourself.",
            )


def _chunks(stream: IO[bytes], damage: list[str], enough: int | None = None) -> Iterator[bytes]:
    """Read as far as the packing is intact."""
    # `read` would lose what it had gathered when the stream breaks off.
    read = getattr(stream, "read1", stream.read)
    total = 0
    try:
        while (enough is None or total < enough) and (chunk := read(_COPY_BYTES)):
            total += len(chunk)
            yield chunk
    except PACKING_ERRORS as error:
        if not total:
            raise
        damage.append(f"its compressed data is broken after {total:,} bytes ({error})")
