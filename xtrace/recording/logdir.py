"""Puts captures into a logdir, local or remote, where TensorBoard and xtrace look for them."""

from __future__ import annotations

import os
import re
import socket
import time
from pathlib import Path
from typing import Any

from xtrace.manifest import SUFFIX, Manifest
from xtrace.recording.errors import RecordingError

_CAPTURE = ".xplane.pb"
_POLL_S = 0.05
_CLAIM_WRITE_S = 2.0


class Logdir:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        import fsspec  # Slow to import, and the annotator alone has no use for it.

        self._fs: Any
        self.location = os.fspath(location).removeprefix("file://")
        self._local = "://" not in self.location
        if self._local:
            # The program may change its working directory while it is being recorded.
            self._root = self.location = os.path.abspath(os.path.expanduser(self.location))
            self._fs = fsspec.filesystem("file")
            return
        self.location = self.location.rstrip("/")
        try:
            self._fs, self._root = fsspec.core.url_to_fs(self.location)
        except (ImportError, ValueError) as error:
            raise RecordingError(
                f"{self.location}: {error}. Install the fsspec package for this kind of URL,"
                " or record into a local folder."
            ) from error

    def prepare(self) -> None:
        """Fails now, rather than after the steps that were to be recorded."""
        folder = f"{self._root}/plugins/profile"
        try:
            self._fs.makedirs(folder, exist_ok=True)
            if self._local and not os.access(folder, os.W_OK):
                raise PermissionError("permission denied")
        except Exception as error:  # Remote file systems raise classes of their own.
            raise RecordingError(
                f"{self.location}: cannot write there ({error}). Choose another folder."
            ) from error

    def run_location(self, run: str) -> str:
        return f"{self.location}/plugins/profile/{run}"

    def save(self, run: str, capture: Path, manifest: Manifest) -> None:
        stem = re.sub(r"[^\w-]", "_", socket.gethostname())
        if manifest.world_size > 1:
            stem += f"-rank{manifest.rank}"
        folder = self._run_folder(run)
        self._fs.makedirs(folder, exist_ok=True)
        # Peers may be reading already: a capture appears whole, and never before its manifest.
        self._fs.pipe_file(f"{folder}/{stem}{SUFFIX}", manifest.to_bytes())
        target = f"{folder}/{stem}{_CAPTURE}"
        if self._local:
            self._fs.put_file(str(capture), f"{folder}/.{stem}.part")
            os.replace(f"{folder}/.{stem}.part", target)
        else:
            self._fs.put_file(str(capture), target)

    def await_captures(self, run: str, count: int, deadline: float) -> bool:
        """Whether the run has `count` captures, at the latest when `time.monotonic()` is due."""
        while True:
            self._fs.invalidate_cache(self._run_folder(run))
            names = self._fs.find(self._run_folder(run))
            if sum(name.endswith(_CAPTURE) for name in names) >= count:
                return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_S if self._local else 1)

    def board(self) -> FolderBoard:
        return FolderBoard(self._fs, f"{self._root}/.xtrace-runs")

    def _run_folder(self, run: str) -> str:
        return f"{self._root}/plugins/profile/{run}"


class FolderBoard:
    """A board of tiny files, for jobs whose processes share nothing but the logdir."""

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
