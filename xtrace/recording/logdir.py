"""Puts captures into a logdir, local or remote, where TensorBoard and xtrace look for them."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import shutil
import socket
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from xtrace.manifest import SUFFIX, Manifest
from xtrace.recording.errors import RecordingError
from xtrace.recording.framework import Board

_POLL_S = 0.05
_CLAIM_WRITE_S = 2.0
_RIVALS_ARRIVE_S = 1.0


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
        probe = f"{self._root}/plugins/profile/.xtrace-probe-{uuid.uuid4().hex}"
        try:
            _write(self._fs, probe, b"")
        except Exception as error:  # Remote file systems raise classes of their own.
            raise RecordingError(
                f"{self.location}: cannot write there ({error}). Check the name and your"
                " permissions, or choose another folder."
            ) from error
        # Recording needs no right to delete.
        with contextlib.suppress(Exception):
            self._fs.rm_file(probe)

    def run_location(self, run: str) -> str:
        return f"{self.location}/plugins/profile/{run}"

    def save(
        self, run: str, capture: Path, manifest: Manifest, others: Iterable[Path] = ()
    ) -> None:
        """Stores a capture, and any other files of the profiler, under this process's name."""
        stem = re.sub(r"[^\w-]", "_", socket.gethostname())
        if manifest.world_size > 1:
            stem += f"-rank{manifest.rank}"
        folder = self._run_folder(run)
        # Peers may be reading already: a capture appears whole, and never before its manifest.
        _write(self._fs, f"{folder}/{stem}{SUFFIX}", manifest.to_bytes())
        taken = {stem + SUFFIX}
        for file in (capture, *others):
            # A capture that does not state its format has the usual one.
            ending = ".xplane.pb" if file is capture and not file.suffix else _ending(file)
            name = stem + ending
            if name in taken:
                name = f"{stem}.{len(taken)}{ending}"
            taken.add(name)
            if self._local:
                shutil.copyfile(file, f"{folder}/.{stem}.part")
                os.replace(f"{folder}/.{stem}.part", f"{folder}/{name}")
            else:
                self._fs.put_file(str(file), f"{folder}/{name}")

    def put(self, run: str, name: str, data: bytes | memoryview) -> None:
        """Stores a file, which appears whole or not at all."""
        folder = self._run_folder(run)
        if not self._local:
            _write(self._fs, f"{folder}/{name}", bytes(data))
            return
        part = Path(folder, f".{uuid.uuid4().hex}.part")
        part.parent.mkdir(parents=True, exist_ok=True)
        try:
            part.write_bytes(data)
            part.replace(f"{folder}/{name}")
        finally:
            part.unlink(missing_ok=True)

    def has(self, run: str, name: str) -> bool:
        self._fs.invalidate_cache(self._run_folder(run))
        return bool(self._fs.exists(f"{self._run_folder(run)}/{name}"))

    def await_captures(self, run: str, count: int, deadline: float) -> bool:
        """Whether `count` processes have saved, at the latest when `time.monotonic()` is due."""
        while True:
            self._fs.invalidate_cache(self._run_folder(run))
            names = map(posixpath.basename, self._fs.find(self._run_folder(run)))
            stems = {name.partition(".")[0] for name in names if not name.endswith(SUFFIX)}
            if len(stems - {""}) >= count:
                return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_S if self._local else 1)

    def board(self) -> Board:
        kind = FolderBoard if self._local else RemoteBoard
        return kind(self._fs, f"{self._root}/.xtrace-runs")

    def _run_folder(self, run: str) -> str:
        return f"{self._root}/plugins/profile/{run}"


def _ending(file: Path) -> str:
    """What follows the host's name in a profiler's file name: `.xplane.pb` of `a.b.xplane.pb`."""
    known = re.search(r"\.(xplane|trace)\..*", file.name)
    return known[0] if known else f".{file.name}"


def _write(fs: Any, path: str, data: bytes) -> None:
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


class RemoteBoard:
    """The same behind a URL, where fsspec cannot be relied on to create a file exclusively.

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
        _write(self._fs, f"{self._folder}/{key}.claims/{name}", value.encode())
        return self.get(key) or ""

    def _oldest_claim(self, key: str) -> str | None:
        folder = f"{self._folder}/{key}.claims"
        self._fs.invalidate_cache(folder)
        found: list[str] = self._fs.find(folder)
        # s3fs gives the folder itself if a rival's claim arrives between two of its requests.
        return min((path for path in found if not path.endswith(".claims")), default=None)
