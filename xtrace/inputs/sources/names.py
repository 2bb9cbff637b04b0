"""What a file's name says about it."""

from __future__ import annotations

import re

from xtrace.inputs import manifest

STANDARD_INPUT = "<stdin>"
# Browsers and file managers mark a second copy before any of the dots: `host.xplane (1).pb`.
_COPY = r"(?: ?\(\d+\)| - copy(?: \(\d+\))?| copy(?: \d+)?)?"
_CAPTURE = re.compile(
    rf"(xplane{_COPY}\.(pb|riegeli)|(?<!\.x)trace{_COPY}\.json|\.trace){_COPY}(\.gz)?$",
    re.IGNORECASE,
)
_SUFFIXES = re.compile(rf"(\.(xplane|pb|riegeli|trace|xtrace|json|gz){_COPY})+$", re.IGNORECASE)
_PROGRAM = re.compile(rf"\.hlo(_proto)?{_COPY}\.pb(\.[gx]z)?$", re.IGNORECASE)
_PROGRAM_TEXT = re.compile(
    r"(\.hlo(\.txt)?|(before|after)_optimizations(_after_buffer_assignment)?\.txt)(\.[gx]z)?$"
)
# What all files of one compilation begin with. A time stamp or a prefix may come first.
_MODULE = re.compile(r"(?:[^/]*\.)?module_(?P<number>\d{1,18})\.(?P<name>[^.]*)")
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


def is_program_text(name: str) -> bool:
    return bool(_PROGRAM_TEXT.search(name, max(len(name) - 60, 0)))


def module_in(name: str) -> re.Match[str] | None:
    """Of a file of a compiler's dump: the `number` and the `name` of its module."""
    return _MODULE.match(name.rpartition("/")[2])


def module_number(name: str) -> int | None:
    found = module_in(name)
    return int(found["number"]) if found else None


def is_manifest(name: str) -> bool:
    return name.lower().endswith(manifest.SUFFIX)


def is_archive(name: str) -> bool:
    return bool(_ARCHIVE.search(name))


def is_stray(name: str) -> bool:
    return bool(_STRAY.search(name))
