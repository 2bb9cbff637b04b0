"""Compiled programs without a capture: a compiler's dump, or single files of HLO."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

from xtrace.base.errors import UnreadableError
from xtrace.base.limits import MAX_SNIFFED_FILES
from xtrace.base.wording import natural_key
from xtrace.inputs import readers
from xtrace.inputs.discovery.layout import Folder, Group
from xtrace.inputs.readers.model import PROGRAM_FORMAT
from xtrace.inputs.sources import names
from xtrace.inputs.sources.blob import Blob, CaptureFiles
from xtrace.inputs.sources.listing import Listing

# What all files of one compilation begin with. A time stamp or a prefix may come first.
_MODULE = re.compile(r"(?:[^/]*\.)?module_\d+\.[^.]*")
_OPTIMIZED = re.compile(r"after_optimizations\.hlo\.pb(\.gz)?$")
_UNOPTIMIZED = re.compile(r"before_optimizations\.hlo\.pb(\.gz)?$")


def groups_in(listings: Sequence[Listing]) -> list[Group]:
    """One group for each folder of programs, oldest first. No group where there is a capture too."""
    named = (blob for listing in listings for blob in listing.blobs if names.is_capture(blob.name))
    if any(named):
        return []
    found = [(each, [b for b in each.blobs if is_program(b, each)]) for each in listings]
    if not any(blobs for _, blobs in found) or any(map(_has_unnamed_capture, listings)):
        return []
    folders: dict[tuple[str, str], list[Blob]] = defaultdict(list)
    for listing, blobs in found:
        for blob in blobs:  # files that the user named are read together, wherever they lie
            place = ("", "") if listing.is_single_file else (blob.folder, listing.name)
            folders[place].append(blob)
    groups = [_group(path, source, blobs) for (path, source), blobs in folders.items()]
    for group in groups:
        group.problems = [problem for listing in listings for problem in listing.damage]
    return sorted(groups, key=lambda group: group.folders[0].age)


def is_program(blob: Blob, listing: Listing) -> bool:
    """By its name. A file that the user named is also known by its content."""
    if names.is_program(blob.name):
        return True
    is_unknown = listing.is_single_file and not names.is_capture(blob.name)
    return is_unknown and not _MODULE.match(blob.file_name) and _format(blob) == PROGRAM_FORMAT


def refuse_text_only(listing: Listing) -> None:
    """XLA dumps text unless it is told otherwise."""
    if any(_MODULE.match(blob.file_name) and blob.name.endswith(".txt") for blob in listing.blobs):
        raise UnreadableError(
            listing.name,
            "it is a compiler's dump in text, and xtrace reads the .hlo.pb files of one",
            "Compile again with --xla_dump_hlo_as_proto added to XLA_FLAGS.",
        )


def _group(path: str, source: str, blobs: list[Blob]) -> Group:
    stages: dict[tuple[str, str], list[Blob]] = defaultdict(list)
    for blob in sorted(blobs, key=lambda blob: natural_key(blob.name)):
        module = _MODULE.match(blob.file_name)
        stages[blob.folder, module[0] if module else blob.file_name].append(blob)
    captures = [CaptureFiles([min(files, key=_most_telling_first)]) for files in stages.values()]
    name = path.removeprefix(source.rstrip("/")).strip("/") or posixpath.basename(path)
    folder = Folder(path, "", captures, name=name)
    folder.time = folder.modified
    return Group([folder], name, is_dump=True)


def _most_telling_first(blob: Blob) -> tuple[bool, bool]:
    """Only the optimized program has the ops that run, and their buffers."""
    return not _OPTIMIZED.search(blob.name), not _UNOPTIMIZED.search(blob.name)


def _has_unnamed_capture(listing: Listing) -> bool:
    others = [
        blob
        for blob in listing.blobs
        if blob.size and not names.is_program(blob.name) and not _MODULE.match(blob.file_name)
    ]
    return any(_format(blob) not in (None, PROGRAM_FORMAT) for blob in others[:MAX_SNIFFED_FILES])


def _format(blob: Blob) -> str | None:
    try:
        return readers.format_of(blob)
    except UnreadableError:
        return None
