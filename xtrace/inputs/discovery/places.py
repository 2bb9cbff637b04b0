"""What the path of a capture says: its logdir, its time, and whether it names a rank."""

from __future__ import annotations

import posixpath
import re
from datetime import datetime

from xtrace.inputs.sources.blob import Blob, stem

_STAMP = re.compile(r"(\d{4}(?:_\d\d){5})(?:_(\d{6}))?(?!\d)")
_PROFILE_FOLDER = re.compile(r"(?:(.*)/)?plugins/profile/[^/]+", re.IGNORECASE)
_RANK = re.compile(
    r"(rank|host|worker|proc|process|node|task|replica|engine|shard|slice|(?<![a-z])([dtpe]p|w|ip|pid))"
    r"[-_]?\d+",
    re.IGNORECASE,
)
_EXPERIMENT = re.compile(
    r"(?<![a-z])(run|exp|experiment|trial|try|test|seed|job|step|iter|iteration|epoch|v|version)"
    r"[-_]?\d",
    re.IGNORECASE,
)


def is_profile_folder(folder: str) -> bool:
    """Whether it is `plugins/profile/<run>`, into which the profiler writes one run."""
    return bool(_PROFILE_FOLDER.fullmatch(folder))


def logdir(folder: str) -> str:
    found = _PROFILE_FOLDER.fullmatch(folder)
    return (found[1] or "") if found else folder


def stamp(folder: str) -> float | None:
    """The time in the folder's name."""
    found = _STAMP.search(posixpath.basename(folder))
    if not found:
        return None
    parts = [*found[1].split("_"), found[2] or 0]
    try:
        year, month, day, hour, minute, second, microsecond = map(int, parts)
        return datetime(year, month, day, hour, minute, second, microsecond).timestamp()
    except (ValueError, OverflowError, OSError):
        return None


def without_stamps(path: str) -> str:
    return _STAMP.sub("", path)


def without_ranks(path: str) -> str:
    """Equal for `exp/rank_0/logs` and `exp/rank_1/logs`."""
    return "/".join("*" if _RANK.search(part) else part for part in path.split("/"))


def without_counters(path: str) -> str:
    """Equal for `server0` and `server1`, but not for `run0` and `run1`, which count experiments."""
    parts = path.split("/")
    return "/".join(p if _EXPERIMENT.search(p) else re.sub(r"\d+", "*", p) for p in parts)


def are_named_as_ranks(first: Blob, second: Blob) -> bool:
    """Whether their folders, or else their files, differ only as `rank_0` and `rank_1` do."""
    ours, theirs = without_stamps(first.folder), without_stamps(second.folder)
    if ours == theirs:
        ours, theirs = stem(first), stem(second)
    return ours != theirs and without_ranks(ours) == without_ranks(theirs)


def are_numbered_alike(first: Blob, second: Blob) -> bool:
    """A weaker sign of ranks: their folders differ only in a number."""
    ours, theirs = without_stamps(first.folder), without_stamps(second.folder)
    return without_counters(ours) == without_counters(theirs)


def ends_with(path: str, tail: str) -> bool:
    return f"/{path}".endswith(f"/{tail.strip('/')}")


def is_within(blob: Blob, wanted: str) -> bool:
    """Whether `wanted` names the file or a folder above it."""
    return f"/{wanted.strip('/')}/" in f"/{blob.name}/" or stem(blob) == wanted
