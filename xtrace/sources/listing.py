"""Lists the files behind one source: a path, a URL, an archive or bytes."""

from __future__ import annotations

import os
import re
import stat
import tarfile
import time
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

from xtrace import limits
from xtrace.errors import UnreadableError
from xtrace.sources import remote
from xtrace.sources.blob import PACKING_ERRORS, Blob

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

_CAPTURE_NAME = re.compile(r"(xplane\.(pb|riegeli)|trace\.json|\.trace)(\.gz)?$", re.IGNORECASE)
_ARCHIVE_NAME = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
# What operating systems, TensorBoard and XProf leave among captures.
_STRAY = re.compile(
    r"(^|/)(\._[^/]*|\.DS_Store|events\.out\.tfevents[^/]*)$|(^|/)__MACOSX/"
    r"|\.(hlo_proto\.pb|op_stats(_v\d+)?\.pb|sstable|profile-empty)$",
    re.IGNORECASE,
)
_SKIPPED_FOLDERS = {".git", ".venv", ".ipynb_checkpoints", "__pycache__", "node_modules"}


class Listing(NamedTuple):
    name: str
    blobs: list[Blob]
    is_single_file: bool
    damage: tuple[UnreadableError, ...] = ()


def is_named_like_a_capture(blob: Blob) -> bool:
    return bool(_CAPTURE_NAME.search(blob.name))


def is_stray(blob: Blob) -> bool:
    return bool(_STRAY.search(blob.name))


def list_source(source: Source, position: int) -> Listing:
    if isinstance(source, bytes | bytearray | memoryview):
        name = f"<bytes {position}>" if position else "<bytes>"
        listing = Listing(name, [Blob(name, len(source), data=bytes(source))], True)
    elif remote.is_url(name := os.fspath(source)):
        files, is_single_file = remote.list_url(name)
        blobs = [Blob(file.url, file.size, file.modified, file.url) for file in files]
        listing = Listing(name, blobs, is_single_file)
    else:
        listing = _list_local(name)
    if listing.is_single_file:
        return _list_archive(listing.blobs[0]) or listing
    blobs = [blob for blob in listing.blobs if not is_stray(blob)]
    archives = [blob for blob in blobs if _ARCHIVE_NAME.search(blob.name)]
    if len(archives) == 1 and not any(map(is_named_like_a_capture, blobs)):
        inside = _list_archive(archives[0])
        if inside and any(map(is_named_like_a_capture, inside.blobs)):
            return inside
    return listing._replace(blobs=blobs)


def _list_local(name: str) -> Listing:
    path = Path(name).expanduser()
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            return Listing(name, [_local_blob(path, status)], True)
        if stat.S_ISDIR(status.st_mode):
            os.listdir(path)  # to raise what the walk would pass over
            return Listing(name, list(_walk(path)), False)
        cause, remedy = "it is not a regular file", "Save the capture to a file first."
    except (FileNotFoundError, NotADirectoryError, ValueError):
        cause, remedy = "there is no such file or folder", "Check the path."
    except OSError as error:
        cause, remedy = f"it cannot be read ({error.strerror})", "Check its permissions."
    raise UnreadableError(name, cause, remedy)


def _local_blob(path: Path, status: os.stat_result) -> Blob:
    return Blob(path.as_posix(), status.st_size, status.st_mtime, os.path.abspath(path))


def _walk(root: Path) -> Iterator[Blob]:
    visited: set[str] = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        folders[:] = [] if real in visited else sorted(set(folders) - _SKIPPED_FOLDERS)
        for file in [] if real in visited else sorted(files):
            path = Path(folder, file)
            try:
                status = path.stat()
            except OSError:  # a dangling link: if it is named like a capture, reading reports it
                yield Blob(path.as_posix(), 0, path=os.path.abspath(path))
                continue
            if stat.S_ISREG(status.st_mode):
                yield _local_blob(path, status)
        visited.add(real)


def _list_archive(archive: Blob) -> Listing | None:
    """Members are read in place; their paths serve only as names."""
    head = archive.head()
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        members = _zip_members(archive)
    elif head[257:262] == b"ustar" or head.startswith((b"BZh", b"\xfd7zXZ")):
        members = _tar_members(archive)
    else:
        return None
    blobs: list[Blob] = []
    damage: tuple[UnreadableError, ...] = ()
    try:
        for member in islice(members, limits.MAX_ARCHIVE_MEMBERS + 1):
            blobs.append(member)
    except (
        *PACKING_ERRORS,
        OSError,
        ValueError,
        OverflowError,
        RuntimeError,
        MemoryError,
    ) as error:
        cause = f"the archive is broken ({str(error) or 'it asks for too much memory'})"
        damage = (UnreadableError(archive.name, cause, "Copy it again."),)
    if len(blobs) > limits.MAX_ARCHIVE_MEMBERS:
        cause = f"the archive has more than {limits.MAX_ARCHIVE_MEMBERS:,} members"
        raise UnreadableError(archive.name, cause, "Pack the profile folder alone.")
    return Listing(archive.name, [b for b in blobs if not is_stray(b)], False, damage)


def _member_name(archive: Blob, name: str) -> str:
    return f"{archive.name}/{name.replace(chr(92), '/').removeprefix('./').lstrip('/')}"


def _zip_members(archive: Blob) -> Iterator[Blob]:
    with archive.stored() as stream, zipfile.ZipFile(stream) as zipped:
        for entry in zipped.infolist():
            if not entry.is_dir():
                modified = time.mktime((*entry.date_time, 0, 0, -1))
                name = _member_name(archive, entry.filename)
                yield Blob(
                    name, entry.compress_size, modified, archive=archive, member=entry.filename
                )


class _TarEntry(tarfile.TarInfo):
    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        """tarfile's hook for subclasses. It would read a long name whole, whatever its length."""
        if self.type in b"LKxXg" and self.size > limits.MAX_TAR_HEADER_BYTES:
            raise ValueError(f"a header claims {self.size:,} bytes")
        return super()._proc_member(tar)  # type: ignore[misc, no-any-return, unused-ignore]


def _tar_members(archive: Blob) -> Iterator[Blob]:
    allowed = max(archive.size * limits.MAX_COMPRESSION_RATIO, limits.RATIO_APPLIES_FROM_BYTES)
    with archive.stored() as stream, tarfile.open(fileobj=stream, tarinfo=_TarEntry) as tar:
        for entry in tar:
            if entry.offset_data + entry.size > allowed:
                raise ValueError(f"it unpacks past {limits.MAX_COMPRESSION_RATIO} times its size")
            if entry.isfile():
                name = _member_name(archive, entry.name)
                member = tarfile.TarInfo(entry.name)  # without the link back to the open file
                member.size, member.offset_data = entry.size, entry.offset_data
                member.sparse = entry.sparse
                yield Blob(name, entry.size, entry.mtime, archive=archive, member=member)
