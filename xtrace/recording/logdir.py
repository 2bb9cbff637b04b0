"""Puts captures into a logdir, local or remote, where TensorBoard and xtrace look for them."""

from __future__ import annotations

import contextlib
import os
import posixpath
import shutil
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from xtrace.base.urls import public_url, without_secrets
from xtrace.inputs.manifest import SUFFIX, Manifest
from xtrace.recording.boards import FolderBoard, RemoteBoard, write_file
from xtrace.recording.errors import RecordingError
from xtrace.recording.framework import Board

_POLL_S = 0.05

Data = Path | bytes | memoryview


class Logdir:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        import fsspec  # Slow to import, and the annotator alone has no use for it.

        self._fs: Any
        self.location = os.fspath(location).removeprefix("file://")
        self._local = "://" not in self.location
        if self._local:
            # The program may change its working directory while it is being recorded.
            self.location = os.path.abspath(os.path.expanduser(self.location))
            self._root = self.name = self.location
            self._fs = fsspec.filesystem("file")
            return
        self.location = self.location.rstrip("/")
        self.name = public_url(self.location)  # the only form to show or to send
        try:
            self._fs, self._root = fsspec.core.url_to_fs(self.location)
        except (ImportError, ValueError) as error:
            raise RecordingError(
                f"{self.name}: {self.reason(error)}. Install the fsspec package for this kind of"
                " URL, or record into a local folder."
            ) from None
        except Exception as error:  # Some file systems connect at once.
            raise self._unwritable(error) from None

    def prepare(self) -> None:
        """Fails now, rather than after the steps that were to be recorded."""
        probe = f"{self._root}/plugins/profile/.xtrace-probe-{uuid.uuid4().hex}"
        try:
            write_file(self._fs, probe, b"")
        except Exception as error:  # Remote file systems raise classes of their own.
            raise self._unwritable(error) from None
        # Recording needs no right to delete.
        with contextlib.suppress(Exception):
            self._fs.rm_file(probe)

    def reason(self, error: BaseException) -> str:
        """What a file system's error says. Raise `from None`, as it may quote the whole URL."""
        return without_secrets(str(error), self.location)

    def run_location(self, run: str) -> str:
        return f"{self.location}/plugins/profile/{run}"

    def run_name(self, run: str) -> str:
        return f"{self.name}/plugins/profile/{run}"

    def save(self, run: str, stem: str, manifest: Manifest, files: Mapping[str, Data]) -> None:
        """Stores the files of one process, which are given by their endings, the capture first."""
        # Peers may be reading already: a capture appears whole, and never before its manifest.
        self.put(run, stem + SUFFIX, manifest.to_bytes())
        for number, (ending, data) in enumerate(files.items()):
            try:
                self.put(run, stem + ending, data)
            except BaseException:
                if number == 0:
                    self._discard(f"{self._run_folder(run)}/{stem}{SUFFIX}")
                raise

    def put(self, run: str, name: str, data: Data) -> None:
        """Stores a file, which appears whole or not at all."""
        folder = self._run_folder(run)
        written = f"{folder}/.{uuid.uuid4().hex}.part" if self._local else f"{folder}/{name}"
        try:
            if self._local:
                os.makedirs(folder, exist_ok=True)
                if isinstance(data, Path):
                    shutil.copyfile(data, written)
                else:
                    Path(written).write_bytes(data)
                os.replace(written, f"{folder}/{name}")
            elif isinstance(data, Path):
                self._fs.put_file(str(data), written)
            else:
                write_file(self._fs, written, bytes(data))
        except BaseException:
            # A failure to replace a manifest must not take the earlier one with it.
            if self._local or not name.endswith(SUFFIX):
                self._discard(written)
            raise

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

    def _discard(self, path: str) -> None:
        """Removes a file, and a local folder that is then empty, which would pass for a run."""
        with contextlib.suppress(Exception):
            self._fs.rm_file(path)
        if self._local:
            with contextlib.suppress(OSError):
                os.rmdir(os.path.dirname(path))

    def _unwritable(self, error: Exception) -> RecordingError:
        return RecordingError(
            f"{self.name}: cannot write there ({self.reason(error)}). Check the name and your"
            " permissions, or choose another folder."
        )
