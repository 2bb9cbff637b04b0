"""Boards of tiny files in the logdir, for jobs whose processes share nothing else."""

from __future__ import annotations

import posixpath
import re
import time
import uuid
from typing import Any

_POLL_S = 0.05
_CLAIM_WRITE_S = 2.0
_RIVALS_ARRIVE_S = 1.0


def write_file(fs: Any, path: str, data: bytes) -> None:
    """Makes folders only where they prove to be needed, since s3fs would also make the bucket."""
    try:
        fs.pipe_file(path, data)
    except Exception:  # FTP, for one, reports a missing folder with a class of its own.
        bucket = re.sub(r"(?<=[^/])/.*", "", path)
        if not getattr(fs, "local_file", False) and not fs.exists(bucket):
            raise
        fs.makedirs(posixpath.dirname(path), exist_ok=True)
        fs.pipe_file(path, data)


class FolderBoard:
    """In a local or mounted folder, where the first to create a file holds its key."""

    def __init__(self, fs: Any, folder: str) -> None:
        self._fs = fs
        self._folder = folder

    def get(self, key: str) -> str | None:
        try:
            return str(self._fs.cat_file(f"{self._folder}/{key}").decode(errors="replace"))
        except FileNotFoundError:
            return None

    def claim(self, key: str, value: str) -> str:
        self._fs.makedirs(self._folder, exist_ok=True)
        if held := self.get(key):
            return held
        try:
            with self._fs.open(f"{self._folder}/{key}", "xb") as file:
                file.write(value.encode())
            return value
        except FileExistsError:
            pass
        # The winner has made the file, but may not have filled it yet.
        deadline = time.monotonic() + _CLAIM_WRITE_S
        while not (held := self.get(key)) and time.monotonic() < deadline:
            time.sleep(_POLL_S)
        return held or ""


class RemoteBoard:
    """Behind a URL, where fsspec cannot be relied on to create a file exclusively.

    Each claim is a file of its own, named by its time. The oldest wins, once its rivals have had
    time to arrive.
    """

    def __init__(self, fs: Any, folder: str) -> None:
        self._fs = fs
        self._folder = folder

    def get(self, key: str) -> str | None:
        oldest = self._oldest_claim(key)
        if oldest is None:
            return None
        age = time.time() - float(posixpath.basename(oldest).partition("-")[0])
        if age < _RIVALS_ARRIVE_S:
            # Another host's clock may be ahead.
            time.sleep(_RIVALS_ARRIVE_S - max(age, 0))
            oldest = self._oldest_claim(key)
        return str(self._fs.cat_file(oldest).decode(errors="replace"))

    def claim(self, key: str, value: str) -> str:
        if (held := self.get(key)) is not None:
            return held
        name = f"{time.time():.6f}-{uuid.uuid4().hex}"
        write_file(self._fs, f"{self._folder}/{key}.claims/{name}", value.encode())
        return self.get(key) or ""

    def _oldest_claim(self, key: str) -> str | None:
        folder = f"{self._folder}/{key}.claims"
        self._fs.invalidate_cache(folder)
        found: list[str] = self._fs.find(folder)
        # s3fs gives the folder itself if a rival's claim arrives between two of its requests.
        return min((path for path in found if not path.endswith(".claims")), default=None)
