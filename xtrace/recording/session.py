"""The one profiler session that a process can have, from its start to the saved capture.

On TPU v2 and v3, PyTorch/XLA runs the training function in two threads of each process, so
both reach `record()`. They share a session: the first starts it and the last stops it.
"""

from __future__ import annotations

import contextlib
import mmap
import re
import shutil
import socket
import tempfile
import threading
import time
from pathlib import Path

from xtrace.inputs.manifest import SUFFIX, Manifest
from xtrace.recording import runs
from xtrace.recording.errors import RecordingError, say, warn
from xtrace.recording.flags import compiler_flags
from xtrace.recording.framework import Board, Framework
from xtrace.recording.interrupts import held_interrupt
from xtrace.recording.logdir import Logdir
from xtrace.recording.pytorch.scopes import FORWARD, scope_name
from xtrace.recording.termination import Termination

_XPLANE, _JSON = ".xplane.pb", ".trace.json.gz"

_lock = threading.Lock()
_current: tuple[Session, Termination] | None = None


class BusyError(RecordingError):
    """Something else has the process's profiler."""


class Session:
    def __init__(self, framework: Framework, logdir: Logdir, with_peers: bool = True) -> None:
        self.framework = framework
        self.logdir = logdir
        self.process = framework.process()
        # Each saved file is named by the stem and an ending.
        self.stem = re.sub(r"[^\w-]", "_", socket.gethostname())
        if self.process.world_size > 1:
            self.stem += f"-rank{self.process.rank}"
        self.endings: list[str] = []
        self.annotated = False
        self.expects_modules = False
        self.threads: set[threading.Thread] = set()
        self.finished = threading.Event()
        self.saved_at: float | None = None
        self._finishing = threading.Lock()
        logdir.prepare()
        self._board: Board | None = None
        self.run = runs.RunFolder.new()
        self._run_id = self.run.id
        if with_peers and self.process.world_size > 1:
            self._join_peers()
        self._staging = tempfile.mkdtemp(prefix="xtrace-")
        try:
            framework.start(self._staging)
        except Exception as error:
            shutil.rmtree(self._staging)
            if not isinstance(error, RuntimeError):
                raise
            raise BusyError(
                f"The profiler did not start ({error}). Stop any other capture in this process."
            ) from error

    def _join_peers(self) -> None:
        # Hosts with a logdir each, on their own disks, cannot agree through it. Without an
        # id their captures still merge, by time, once they are copied into one folder.
        self._run_id = ""
        try:
            job_board = self.framework.board()
            board = job_board or self.logdir.board()
            self.run = runs.join(board, self.process.rank)
        except Exception as error:  # Stores and file systems share no narrower base.
            warn(
                f"Rank {self.process.rank} could not agree on a run with its peers"
                f" ({self.logdir.reason(error)}). Move the files of all ranks into one folder to merge them."
            )
            return
        self._board = board
        if job_board:
            self._run_id = self.run.id

    def finish(self) -> None:
        """Stops the profiler and saves the capture, unless SIGTERM has had that done."""
        with self._finishing:
            if self.finished.is_set():
                return
            try:
                self._stop_and_save()
            except BaseException as error:
                if not isinstance(error, Exception):  # such as a second Ctrl-C
                    self.say_where()
                raise
            finally:
                self.finished.set()

    def finish_early(self) -> None:
        say("SIGTERM ends the recording. Saving the capture first.")
        self.expects_modules = False
        try:
            self.finish()
        except RecordingError as error:
            say(str(error))
        else:
            self.say_where()

    def say_where(self) -> None:
        if self.saved_at is not None:
            say(f"the capture is in {self.logdir.run_name(self.run.name)}")
        elif Path(self._staging).exists():
            say(f"the capture is not in {self.logdir.name}. Copy it from {self._staging}")

    def _stop_and_save(self) -> None:
        failure: Exception | None = None
        try:
            self.framework.stop()
        except Exception as error:  # Whatever went wrong, files may have been written.
            failure = error
        if self._board:
            # The rank that hosts the store may have exited already.
            with contextlib.suppress(Exception):
                runs.end(self._board, self.run)
        files = _written(Path(self._staging), stopped_cleanly=failure is None)
        if not files:
            shutil.rmtree(self._staging, ignore_errors=True)
            raise RecordingError(
                f"The profiler wrote no capture ({failure or 'it gave no reason'}). Check that"
                f" nothing else stops it, and that {tempfile.gettempdir()} has space."
            ) from failure
        self._save(files)
        problem = self._problem(files[0])
        shutil.rmtree(self._staging, ignore_errors=True)
        if failure:
            raise RecordingError(
                f"The profiler wrote no capture, or only part of one, when told to stop ({failure})."
                " Check that nothing else stops it. The files that it had written are in"
                f" {self.logdir.run_name(self.run.name)}."
            ) from failure
        if problem:
            warn(problem)

    def _save(self, files: list[Path]) -> None:
        manifest = Manifest(
            rank=self.process.rank,
            world_size=self.process.world_size,
            framework=self.framework.name,
            run_id=self._run_id,
            devices=self.process.devices,
            versions=self.process.versions,
            annotated=self.annotated,
            flags=compiler_flags(),
        )
        by_ending = _by_ending(files)
        self.endings = list(by_ending)
        try:
            self.logdir.save(self.run.name, self.stem, manifest, by_ending)
        except Exception as error:  # Remote file systems raise classes of their own.
            raise RecordingError(
                f"{self.logdir.name}: the capture could not be saved ({self.logdir.reason(error)})."
                f" Copy it from {self._staging}."
            ) from None
        self.saved_at = time.monotonic()

    def _problem(self, capture: Path) -> str | None:
        if not capture.stat().st_size:
            return (
                f"The profiler left its capture empty. Check that {tempfile.gettempdir()} has"
                " space, and record again."
            )
        marker = scope_name(FORWARD, ("",)).encode()
        searchable = capture.name.endswith(_XPLANE)
        if self.expects_modules and searchable and not _mentions(capture, marker):
            return (
                "No op in the capture is named after a module of the model. Call the model inside"
                " the block, on the XLA device and without torch.compile."
            )
        return None


def enter(framework: Framework, logdir: Logdir) -> Session:
    """Starts the session, or joins the one that another thread has started."""
    global _current
    thread = threading.current_thread()
    with _lock:
        if _current is None:
            session = Session(framework, logdir)
            _current = session, Termination(session.finish_early)
        session, _ = _current
        if thread in session.threads or session.logdir.location != logdir.location:
            raise RecordingError(
                f"This process is already recording into {session.logdir.name}."
                " End that recording first or, from another thread, pass the same logdir."
            )
        session.threads.add(thread)
        return session


def leave(session: Session, thread: threading.Thread) -> None:
    global _current
    with held_interrupt(session.say_where), _lock:
        session.threads.remove(thread)
        if _current and not session.threads:
            (_, termination), _current = _current, None
            with termination.closing():
                session.finish()


def _written(staging: Path, stopped_cleanly: bool) -> list[Path]:
    """The profiler's files, the best capture first, without the JSON copy of a sound capture."""
    files = {path for path in staging.rglob("*") if path.is_file()}
    if stopped_cleanly:
        files -= {
            path.with_name(path.name.removesuffix(_XPLANE) + _JSON)
            for path in files
            if path.name.endswith(_XPLANE) and path.stat().st_size
        }

    def rank(path: Path) -> tuple[bool, bool, bool, Path]:
        return not path.stat().st_size, ".xplane." not in path.name, _JSON not in path.name, path

    return sorted(files, key=rank)


def _by_ending(files: list[Path]) -> dict[str, Path]:
    """By what follows the host's name in a profiler's file name: `.xplane.pb` of `a.b.xplane.pb`."""
    endings: dict[str, Path] = {}
    for file in files:
        known = re.search(r"\.(xplane|trace)\..*", file.name)
        ending = known[0] if known else f".{file.name}"
        if not endings and not file.suffix:  # a capture that states no format has the usual one
            ending = _XPLANE
        if ending in (SUFFIX, *endings):
            ending = f".{len(endings) + 1}{ending}"
        endings[ending] = file
    return endings


def _mentions(path: Path, text: bytes) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(text) >= 0
