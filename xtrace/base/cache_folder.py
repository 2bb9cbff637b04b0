"""Files in the user's cache folder: private, bounded in size, and never needed.

Whatever fails here, such as a full disk or a read-only home, only means that nothing is kept.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, NamedTuple

_LEAST_CHARGED_BYTES = 1 << 20  # for each file, which bounds their number too
_MOST_SHARE_OF_FREE_DISK = 0.25
# A run that is larger than the bound would otherwise push out its own first files.
_SPARED_SECONDS = 3600
_LONGEST_UNUSED_SECONDS = 30 * 24 * 3600
_CLOCK_TICK_NS = 20_000_000


def is_enabled() -> bool:
    return os.environ.get("XTRACE_CACHE") != "0"


def is_settled(changed_ns: int) -> bool:
    """Whether one more change to a file would give it another time than this one."""
    tick = _CLOCK_TICK_NS if changed_ns % 10**9 else 10**9
    return time.time_ns() - changed_ns > tick


class CacheFolder(NamedTuple):
    """Only a digest of a file's key is stored, so a key may hold a URL's secret."""

    name: str
    most_bytes: int

    def open(self, key: str) -> IO[bytes] | None:
        """The file that `keep` wrote under this key, if nobody else can have changed it."""
        try:
            path = os.path.join(self._path(), _file_name(key))
            file = open(path, "rb")  # noqa: SIM115 (the caller closes it)
        except OSError:
            return None
        status = os.fstat(file.fileno())
        if not _is_own(status) or (os.name == "posix" and status.st_mode & 0o022):
            file.close()
            return None
        with suppress(OSError):
            os.utime(path)
        return file

    def keep(self, key: str, write: Callable[[IO[bytes]], object], size: int = 0) -> bool:
        """Store what `write` writes, if there is room. Other processes see all of it or nothing."""
        try:
            folder = self._path(create=True)
            if not self._make_room(folder, size):
                return False
            path = os.path.join(folder, _file_name(key))
            partial = f"{path}.{os.urandom(4).hex()}.partial"
            try:
                with open(partial, "xb", opener=_privately) as file:
                    write(file)
                if not size and not self._make_room(folder, 0):
                    return False
                os.replace(partial, path)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(partial)
        except OSError:
            return False
        return True

    def _path(self, create: bool = False) -> str:
        import platformdirs

        try:
            root = platformdirs.user_cache_dir("xtrace", appauthor=False)
        except RuntimeError as error:
            raise FileNotFoundError("the user has no home") from error
        if not os.path.isabs(root):
            raise FileNotFoundError("the user has no home")
        for folder in (root, os.path.join(root, self.name)):
            if create:
                os.makedirs(folder, 0o700, exist_ok=True)
            status = os.stat(folder)
            if not _is_own(status):
                raise PermissionError(f"{folder} is another user's")
            if status.st_mode & 0o077:
                os.chmod(folder, 0o700)
        return folder

    def _make_room(self, folder: str, size: int) -> bool:
        """Remove the files that were used longest ago, until `size` more bytes fit."""
        import shutil

        files = []
        for entry in os.scandir(folder):
            with suppress(FileNotFoundError):  # another process makes room too
                status = entry.stat()
                files.append((time.time() - status.st_mtime, status.st_size, entry.path))
        usable = shutil.disk_usage(folder).free + sum(own for _, own, _ in files)
        room = min(self.most_bytes, _MOST_SHARE_OF_FREE_DISK * usable) - size
        if sum(_charged(own) for unused, own, _ in files if unused < _SPARED_SECONDS) > room:
            return False
        for unused, own, path in sorted(files):
            room -= _charged(own)
            if room < 0 or unused > _LONGEST_UNUSED_SECONDS:
                with suppress(FileNotFoundError):
                    os.unlink(path)
        return True


def _charged(size: int) -> int:
    return max(size, _LEAST_CHARGED_BYTES)


def _file_name(key: str) -> str:
    import hashlib

    return hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()


def _is_own(status: os.stat_result) -> bool:
    return os.name != "posix" or status.st_uid == os.geteuid()


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
