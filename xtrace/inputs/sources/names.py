"""What a file's name says about it."""

from __future__ import annotations

import re

from xtrace.inputs import manifest

# Browsers and file managers mark a second copy before any of the dots: `host.xplane (1).pb`.
_COPY = r"(?: ?\(\d+\)| - copy(?: \(\d+\))?| copy(?: \d+)?)?"
_CAPTURE = re.compile(
    rf"(xplane{_COPY}\.(pb|riegeli)|(?<!\.x)trace{_COPY}\.json|\.trace){_COPY}(\.gz)?$",
    re.IGNORECASE,
)
_SUFFIXES = re.compile(rf"(\.(xplane|pb|riegeli|trace|xtrace|json|gz){_COPY})+$", re.IGNORECASE)
_PROGRAM = re.compile(rf"\.hlo(_proto)?{_COPY}\.pb(\.gz)?$", re.IGNORECASE)
_ARCHIVE = re.compile(rf"\.(zip|tar|tgz|tar{_COPY}\.(gz|bz2|xz))$", re.IGNORECASE)
# What operating systems, TensorBoard, XProf and xtrace's exports leave among captures.
_STRAY = re.compile(
    r"(^|/)(\._[^/]*|\.DS_Store|events\.out\.tfevents[^/]*|xtrace-export\.json)$|(^|/)__MACOSX/"
    r"|\.(op_stats(_v\d+)?\.pb|sstable|profile-empty)$"
    # What a recording or an export is still writing, or was when it was killed.
    r"|/\.[^/]*\.part$|(^|/)\.xtrace-\w{8}/",
    re.IGNORECASE,
)


def as_text(path: str) -> str:
    """A path with the bytes that are not UTF-8 spelled out, so that every output can hold it."""
    try:
        return path.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:  # Windows allows half a surrogate pair
        return path.encode(errors="backslashreplace").decode()


def without_suffixes(file_name: str) -> str:
    return _SUFFIXES.sub("", file_name)


def is_capture(name: str) -> bool:
    return bool(_CAPTURE.search(name))


def is_program(name: str) -> bool:
    return bool(_PROGRAM.search(name))


def is_manifest(name: str) -> bool:
    return name.lower().endswith(manifest.SUFFIX)


def is_archive(name: str) -> bool:
    return bool(_ARCHIVE.search(name))


def is_stray(name: str) -> bool:
    return bool(_STRAY.search(name))
