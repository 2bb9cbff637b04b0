"""Groups the captures of one source by their folders and manifests.

The captures in one folder form a group. Other folders join it if their manifests have the same run
id. They also join if no host has written to both, and one of these applies:
- They are in one logdir or in siblings, and have equal names or time stamps close together.
- They are named like ranks.
- They differ in a number, as `server0` and `server1` do, and their times are close together.
"""

from __future__ import annotations

import os
import posixpath
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from xtrace.base.errors import UnreadableError
from xtrace.inputs.discovery import places
from xtrace.inputs.readers.glance import glance
from xtrace.inputs.sources.blob import Blob, CaptureFiles, stem

# Ranks name their folder when they stop, and do not stop in the same second.
SAME_RUN_SECONDS = 10
_MOST_GROUPS_TRIED = 8


@dataclass(eq=False)
class Folder:
    """The captures in one folder that have one run id, or none."""

    path: str
    run_id: str
    captures: list[CaptureFiles]
    time: float = 0.0
    name: str = ""  # as a run of its own

    @property
    def first(self) -> Blob:
        return self.captures[0].blobs[0]

    @cached_property
    def logdir(self) -> str:
        return places.logdir(self.path)

    @cached_property
    def age(self) -> tuple[float, float, str]:
        return self.time, self.modified, self.path

    @property
    def modified(self) -> float:
        return max(capture.blobs[0].modified for capture in self.captures)

    @cached_property
    def stamp(self) -> float | None:
        """A link, or a folder of links, has the time in the name of what it leads to."""
        own = places.stamp(self.path)
        if own is None and self.first.is_local_file:
            return places.stamp(os.path.dirname(os.path.realpath(self.first.path)))
        return own

    @cached_property
    def writers(self) -> set[Hashable]:
        place = places.without_stamps(self.path)
        return {(place, stem(capture.blobs[0])) for capture in self.captures}


@dataclass(eq=False)
class Group:
    """One run, unless what the captures hold says otherwise."""

    folders: list[Folder]
    name: str = ""
    problems: list[UnreadableError] = field(default_factory=list)
    is_dump: bool = False  # it has compiled programs in the place of captures

    @property
    def captures(self) -> list[CaptureFiles]:
        return [capture for folder in self.folders for capture in folder.captures]

    @property
    def spans_logdirs(self) -> bool:
        return any(folder.logdir != self.folders[0].logdir for folder in self.folders)


def folders_of(captures: Sequence[CaptureFiles]) -> list[Folder]:
    parts: dict[tuple[str, str], list[CaptureFiles]] = defaultdict(list)
    for capture in captures:
        run_id = capture.manifest.run_id if capture.manifest else ""
        parts[capture.blobs[0].folder, run_id].append(capture)
    return [Folder(path, run_id, found) for (path, run_id), found in parts.items()]


def set_times(folders: Sequence[Folder]) -> None:
    """By the folder's name, else the capture's start, else the file's date, which a copy renews."""
    unstamped = [folder for folder in folders if folder.stamp is None]
    starts = [_start(folder) for folder in unstamped] if len(folders) > 1 else [None]
    for folder in folders:
        folder.time = folder.stamp or folder.modified
    if None not in starts:
        for folder, start in zip(unstamped, starts, strict=True):
            folder.time = start or 0.0


def _start(folder: Folder) -> float | None:
    """Only where seeking is free."""
    blob = folder.first
    seen = glance(blob) if blob.is_local_file and not blob.name.lower().endswith(".gz") else None
    return seen.start_ns / 1e9 if seen else None


def group(root: str, folders: Sequence[Folder]) -> list[Group]:
    """The groups, oldest first. `root` is the name of their source."""
    groups: list[Group] = []
    families: dict[Hashable, list[Group]] = defaultdict(list)
    writers: dict[Group, set[Hashable]] = {}
    for folder in sorted(folders, key=lambda folder: folder.age):
        key, must_be_close = _family(root, folder)
        for found in reversed(families[key][-_MOST_GROUPS_TRIED:]):
            is_close = folder.time - found.folders[0].time <= SAME_RUN_SECONDS
            is_repeat = not folder.run_id and not writers[found].isdisjoint(folder.writers)
            if (is_close or not must_be_close) and not is_repeat:
                found.folders.append(folder)
                writers[found] |= folder.writers
                break
        else:
            groups.append(Group([folder]))
            families[key].append(groups[-1])
            writers[groups[-1]] = set(folder.writers)
    return groups


def _family(root: str, folder: Folder) -> tuple[Hashable, bool]:
    """What folders of one run have in common, and whether their times must be close too."""
    if folder.run_id:
        return ("run id", folder.run_id), False
    archive = folder.first.archive
    if archive is not None and archive.name != root:  # one of several, as from each host
        if folder.stamp is not None:
            return ("packed", archive.folder), True
        run = posixpath.basename(folder.path) if places.is_profile_folder(folder.path) else ""
        return ("packed", archive.folder, run), False
    parent = places.without_ranks(posixpath.dirname(folder.logdir))
    if places.stamp(folder.path) is not None:
        return ("stamped", parent), True
    if places.is_profile_folder(folder.path):
        return ("named", parent, places.without_ranks(posixpath.basename(folder.path))), False
    inner = folder.path.removeprefix(root)
    if places.without_ranks(inner) != inner:
        return ("ranks", places.without_ranks(inner)), False
    return ("numbered", places.without_counters(inner)), True


def name_all(root: str, groups: Sequence[Group], with_logdirs: bool) -> None:
    """Name groups and folders by their run, after the path from `root` to their logdir if asked."""
    for found in groups:
        for folder in found.folders:
            folder.name = _name(root, folder.path, folder.logdir, with_logdirs)
        first = found.folders[0]
        found.name = first.name
        if found.spans_logdirs:
            shared = posixpath.commonprefix([f"{folder.logdir}/" for folder in found.folders])
            parent = shared.rpartition("/")[0]
            is_run = places.is_profile_folder(first.path) or first.stamp is not None
            found.name = _name(root, first.path if is_run else parent, parent, with_logdirs)


def _name(root: str, path: str, logdir: str, with_logdirs: bool) -> str:
    own = posixpath.basename(path) or path
    inner = logdir if root in ("", ".") else logdir.removeprefix(root).lstrip("/")
    if not with_logdirs or not inner:
        return own
    return inner if path == logdir else posixpath.join(inner, own)
