"""Groups capture files into runs, by their folders and manifests."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from xtrace.errors import UnreadableError
from xtrace.manifest import Manifest
from xtrace.sources.blob import Blob

# Ranks name their folder when they stop, and do not stop in the same second.
_SAME_RUN_SECONDS = 10
_STAMP = re.compile(r"(\d{4}(?:_\d\d){5})(?:_(\d{6}))?$")
_PROFILE_FOLDER = re.compile(r"(?:(.*)/)?plugins/profile/[^/]+", re.IGNORECASE)
_RANK_FOLDER = re.compile(r"(rank|host|worker|proc|process|node|task|w)[-_]?\d+$", re.IGNORECASE)
_SUFFIX = re.compile(r"(\.(xplane|pb|riegeli|trace|xtrace|json|gz))+$", re.IGNORECASE)


def stem(blob: Blob) -> str:
    return _SUFFIX.sub("", blob.file_name).encode(errors="replace").decode()


def logdir_of(blob: Blob) -> str:
    return _logdir(blob.folder)


def names_a_rank(blob: Blob) -> bool:
    """Whether its logdir is called something like `rank_3`."""
    return bool(_RANK_FOLDER.search(_logdir(blob.folder)))


@dataclass
class CaptureFiles:
    """The files that one process wrote, best first. Only the first usable one is read."""

    blobs: list[Blob]
    manifest: Manifest | None = None


@dataclass
class Run:
    name: str
    captures: list[CaptureFiles]
    time: float  # from the folder's name, else from its files
    folders: list[str] = field(default_factory=list)
    problems: list[UnreadableError] = field(default_factory=list)

    def is_called(self, wanted: str) -> bool:
        wanted = wanted.rstrip("/")
        tails = (self.name, *self.folders, *map(_logdir, self.folders))
        return any(f"/{tail}".endswith(f"/{wanted}") for tail in tails)


def group_runs(root: str, captures: Sequence[CaptureFiles]) -> list[Run]:
    """The runs, oldest first."""
    parts: dict[tuple[str, str], list[CaptureFiles]] = defaultdict(list)
    for capture in captures:
        parts[capture.blobs[0].folder, _run_id(capture)].append(capture)
    pieces = [
        Run(posixpath.basename(folder) or folder, found, _time(folder, found), [folder])
        for (folder, _), found in parts.items()
    ]
    runs: list[Run] = []
    for piece in sorted(pieces, key=lambda run: (run.time, run.folders)):
        matches = (run for run in reversed(runs) if _belong_together(run, piece))
        if run := next(matches, None):
            run.captures += piece.captures
            run.folders += piece.folders
        else:
            runs.append(piece)
    if len({_logdir(run.folders[0]) for run in runs}) > 1:
        for run in runs:
            run.name = _long_name(root, run)
    return runs


def _run_id(capture: CaptureFiles) -> str:
    return capture.manifest.run_id if capture.manifest else ""


def _logdir(folder: str) -> str:
    found = _PROFILE_FOLDER.fullmatch(folder)
    return (found[1] or "") if found else folder


def _long_name(root: str, run: Run) -> str:
    """A name that tells apart the runs of several logdirs."""
    logdirs = {_logdir(folder) for folder in run.folders}
    logdir = logdirs.pop() if len(logdirs) == 1 else posixpath.dirname(logdirs.pop())
    logdir = logdir.removeprefix(root.removeprefix("./").rstrip("/")).strip("/")
    if _PROFILE_FOLDER.fullmatch(run.folders[0]) or len(run.folders) > 1:
        return posixpath.join(logdir, run.name)
    return logdir or run.name


def _stamp(folder: str) -> float | None:
    found = _STAMP.search(folder)
    try:
        stamp = f"{found[1]}_{found[2] or 0}" if found else ""
        return datetime.strptime(stamp, "%Y_%m_%d_%H_%M_%S_%f").timestamp()
    except (ValueError, OverflowError, OSError):
        return None


def _time(folder: str, captures: Sequence[CaptureFiles]) -> float:
    return _stamp(folder) or max(capture.blobs[0].modified for capture in captures)


def _writers(run: Run) -> set[object]:
    return {
        capture.manifest.rank
        if capture.manifest
        else (_logdir(capture.blobs[0].folder), stem(capture.blobs[0]))
        for capture in run.captures
    }


def _belong_together(run: Run, piece: Run) -> bool:
    ours, theirs = _run_id(run.captures[0]), _run_id(piece.captures[0])
    if ours or theirs:
        return ours == theirs
    first, second = run.folders[0], piece.folders[0]
    logdirs = _logdir(first), _logdir(second)
    are_siblings = posixpath.dirname(logdirs[0]) == posixpath.dirname(logdirs[1])
    if logdirs[0] != logdirs[1] and not are_siblings:
        return False
    if _stamp(first) and _stamp(second):
        are_close = piece.time - run.time <= _SAME_RUN_SECONDS
    elif logdirs[0] == first:
        are_close = all(map(_RANK_FOLDER.search, logdirs))
    else:
        are_close = run.name == piece.name
    return are_close and not _writers(run) & _writers(piece)
