"""Lists zip and tar files. Each member can then be opened without a pass over the others."""

from __future__ import annotations

import os
import shutil
import struct
import tarfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, NamedTuple, cast

from xtrace.base import limits
from xtrace.base.errors import UnreadableError
from xtrace.inputs.sources import names
from xtrace.inputs.sources.blob import Blob, packing_errors, unreadable
from xtrace.inputs.sources.stash import Stash

# With the others, zipfile unpacks gigabytes in one call, before any limit can be checked.
_BOUNDED_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ZIP_HEADER = struct.Struct("<4s22xHH")  # the signature; the lengths of the name and the extras
_ZIP_ENCRYPTED = 0x1
# A larger member that is not named like a capture, such as a checkpoint, stays in its archive.
_MOST_UNNAMED_BYTES = 256 << 20


def members(archive: Blob, is_zip: bool) -> tuple[list[Blob], list[UnreadableError]]:
    """The files in an archive, as far as it is whole. Their paths serve only as names."""
    found: list[Blob] = []
    damage = []
    try:
        entries = _zip_members(archive) if is_zip else _tar_members(archive)
        for member in islice(entries, limits.MAX_ARCHIVE_MEMBERS + 1):
            found.append(member)
    except packing_errors(ValueError, OverflowError, RuntimeError, MemoryError) as error:
        cause = f"the archive is broken ({str(error) or 'it asks for too much memory'})"
        damage.append(UnreadableError(archive.name, cause, "Copy it again."))
    except OSError as error:
        damage.append(unreadable(archive.name, error))
    if len(found) > limits.MAX_ARCHIVE_MEMBERS:
        cause = f"the archive has more than {limits.MAX_ARCHIVE_MEMBERS:,} members"
        raise UnreadableError(archive.name, cause, "Pack the profile folder alone.")
    return found, damage


def _member_name(archive: Blob, name: str) -> str:
    inner = name.replace("\\", "/").removeprefix("./").lstrip("/")
    return f"{archive.name}/{names.as_text(inner)}"


class _ZipMember(NamedTuple):
    entry: zipfile.ZipInfo

    def open(self, archive: IO[bytes]) -> IO[bytes]:
        """A `ZipFile` would read the list of all members again for each one."""
        if self.entry.compress_type not in _BOUNDED_ZIP_METHODS:
            raise zipfile.BadZipFile("xtrace reads only zip's default method, deflate")
        if self.entry.flag_bits & _ZIP_ENCRYPTED:
            raise zipfile.BadZipFile("it is encrypted")
        header = b""
        if 0 <= self.entry.header_offset < archive.seek(0, os.SEEK_END):
            archive.seek(self.entry.header_offset)
            header = archive.read(_ZIP_HEADER.size)
        if len(header) < _ZIP_HEADER.size or not header.startswith(b"PK\x03\x04"):
            raise zipfile.BadZipFile("its header is damaged")
        _, name_length, extras_length = _ZIP_HEADER.unpack(header)
        archive.seek(name_length + extras_length, os.SEEK_CUR)
        return cast("IO[bytes]", zipfile.ZipExtFile(archive, "r", self.entry))


def _zip_members(archive: Blob) -> Iterator[Blob]:
    with archive.stored() as stream, zipfile.ZipFile(stream) as zipped:
        for entry in zipped.infolist():
            if not entry.filename.endswith("/"):
                modified = time.mktime((*entry.date_time, 0, 0, -1))
                name, member = _member_name(archive, entry.filename), _ZipMember(entry)
                yield Blob(name, entry.compress_size, modified, archive=archive, member=member)


class _TarMember(NamedTuple):
    entry: tarfile.TarInfo

    @contextmanager
    def open(self, archive: IO[bytes]) -> Iterator[IO[bytes]]:
        with tarfile.open(fileobj=archive) as tar:
            yield cast("IO[bytes]", tar.extractfile(self.entry))


class _TarEntry(tarfile.TarInfo):
    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        """tarfile's hook for subclasses. It would read a long name whole, whatever its length."""
        if self.type in b"LKxXg" and self.size > limits.MAX_TAR_HEADER_BYTES:
            raise ValueError(f"a header claims {self.size:,} bytes")
        return super()._proc_member(tar)  # type: ignore[misc, no-any-return, unused-ignore]


def _tar_members(archive: Blob) -> Iterator[Blob]:
    """A compressed tar cannot seek, so its members are copied out as this one pass meets them."""
    with archive.stored() as stream, tarfile.open(fileobj=stream, tarinfo=_TarEntry) as tar:
        stash = None if tar.fileobj is stream else Stash.new()
        unpacked = 0
        for number, entry in enumerate(tar):
            unpacked = max(unpacked, entry.offset_data) + entry.size  # holes in files count too
            if unpacked > archive.most_unpacked_bytes():
                raise ValueError(f"it unpacks past {limits.MAX_COMPRESSION_RATIO} times its size")
            if not entry.isfile():
                continue
            name = _member_name(archive, entry.name)
            copy = stash.slot(number) if stash and _is_worth_a_copy(name, entry.size) else None
            place = tarfile.TarInfo(entry.name)  # without the link back to the open file
            place.size, place.offset_data = entry.size, entry.offset_data
            place.sparse = entry.sparse
            member = _TarMember(place)
            # Listed first: of a member that breaks off, the whole planes can still be read.
            yield Blob(name, entry.size, entry.mtime, archive=archive, member=member, copy=copy)
            if copy:
                with copy.filling() as file:
                    shutil.copyfileobj(cast("IO[bytes]", tar.extractfile(entry)), file)


def _is_worth_a_copy(name: str, size: int) -> bool:
    if not size or names.is_stray(name):
        return False
    return size <= _MOST_UNNAMED_BYTES or names.is_capture(name) or names.is_archive(name)
