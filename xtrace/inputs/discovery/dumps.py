"""Compiled programs: a compiler's dump, or single files of HLO."""

from __future__ import annotations

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from xtrace.base.errors import UnreadableError
from xtrace.base.limits import MAX_SNIFFED_FILES
from xtrace.base.wording import natural_key
from xtrace.inputs import readers
from xtrace.inputs.discovery.layout import Folder, Group
from xtrace.inputs.readers.model import PROGRAM_FORMAT
from xtrace.inputs.sources import names
from xtrace.inputs.sources.blob import Blob, CaptureFiles
from xtrace.inputs.sources.listing import Listing, local_blob

_STAGE = re.compile(r"(before|after)_optimizations(_after_buffer_assignment)?\.(hlo|txt)")
_TEXT_ENDING = re.compile(r"(_after_buffer_assignment)?(\.hlo)?(\.txt)?(\.[gx]z)?$")
_PACKINGS = ("", ".gz", ".xz")


def groups_in(listings: Sequence[Listing]) -> list[Group]:
    """One group for each folder of programs, oldest first. No group where there is a capture too."""
    named = (blob for listing in listings for blob in listing.blobs if names.is_capture(blob.name))
    if any(named):
        return []
    folders: dict[tuple[str, str], list[Blob]] = defaultdict(list)
    for listing in listings:
        for blob in _programs(listing, by_content=True):
            # Files that the user named are read together, wherever they lie.
            folders[("", "") if listing.is_single_file else (blob.folder, listing.name)].append(
                blob
            )
    if not folders or any(map(_has_unnamed_capture, listings)):
        return []
    listed = _by_name(listings)
    groups = [_group(path, source, blobs, listed) for (path, source), blobs in folders.items()]
    for group in groups:
        group.problems = [problem for listing in listings for problem in listing.damage]
    return sorted(groups, key=lambda group: group.folders[0].age)


def beside_captures(listings: Sequence[Listing], apart: Sequence[Listing]) -> tuple[Blob, ...]:
    """The best file of each program. `apart` are those of `listings` that hold no capture."""
    alone = set(map(id, apart))
    blobs = [b for each in listings for b in _programs(each, by_content=id(each) in alone)]
    return tuple(
        files.blobs[0] for files in _compilations(blobs, _by_name(listings) if blobs else {})
    )


def is_program(blob: Blob, listing: Listing) -> bool:
    """By its name. A file that the user named is also known by its content."""
    if names.is_program(blob.name) or names.is_program_text(blob.name):
        return True
    is_unknown = listing.is_single_file and not names.is_capture(blob.name)
    return is_unknown and _format(blob, is_named=True) == PROGRAM_FORMAT


def _programs(listing: Listing, by_content: bool) -> list[Blob]:
    """A folder that has none by name may have some under any name."""
    found = [blob for blob in listing.blobs if is_program(blob, listing)]
    if found or listing.is_single_file or not by_content:
        dumped = {blob.folder for blob in found if names.module_in(blob.name)}
        # What people save beside a dump repeats one of its programs, without its buffers.
        return [b for b in found if b.folder not in dumped or names.module_in(b.name)]
    others = [blob for blob in listing.blobs if blob.size][:MAX_SNIFFED_FILES]
    return [blob for blob in others if _format(blob) == PROGRAM_FORMAT]


def _by_name(listings: Sequence[Listing]) -> dict[str, Blob]:
    return {blob.name: blob for listing in listings for blob in listing.blobs}


def _group(path: str, source: str, blobs: list[Blob], listed: Mapping[str, Blob]) -> Group:
    name = path.removeprefix(source.rstrip("/")).strip("/") or posixpath.basename(path)
    folder = Folder(path, "", _compilations(blobs, listed), name=name)
    folder.time = folder.modified
    return Group([folder], name, is_dump=True)


def _compilations(blobs: list[Blob], listed: Mapping[str, Blob]) -> list[CaptureFiles]:
    """For each, the files of its most telling stage. The text stands in for a broken protobuf."""
    stages: dict[tuple[str, str], list[Blob]] = defaultdict(list)
    for blob in sorted(blobs, key=lambda blob: natural_key(blob.name)):
        module = names.module_in(blob.name)
        stages[blob.folder, module[0] if module else blob.file_name].append(blob)
    found = []
    for files in stages.values():
        best = min(map(_stage, files))
        # Of the files of single passes, the last is nearest to what runs.
        kinds = {_is_text(blob): blob for blob in files if _stage(blob) == best}
        found.append(CaptureFiles([_with_buffers(kinds[kind], listed) for kind in sorted(kinds)]))
    return found


def _stage(blob: Blob) -> int:
    """Only the optimized program has the ops that run, and their buffers. Lower is better."""
    found = _STAGE.search(blob.file_name)
    return 2 if not found else found[1] == "before"


def _is_text(blob: Blob) -> bool:
    return not names.is_program(blob.name)


def _with_buffers(blob: Blob, listed: Mapping[str, Blob]) -> Blob:
    if not _is_text(blob):
        return blob
    stem = _TEXT_ENDING.sub("", blob.file_name, count=1)
    assignment, ranges = (
        _sibling(blob, f"{stem}-{kind}.txt", listed) for kind in ("buffer-assignment", "live-range")
    )
    return replace(blob, beside=tuple(filter(None, [assignment, assignment and ranges])))


def _sibling(blob: Blob, file_name: str, listed: Mapping[str, Blob]) -> Blob | None:
    for packing in _PACKINGS:
        name = blob.name.removesuffix(blob.file_name) + file_name + packing
        path = os.path.join(os.path.dirname(blob.path), file_name + packing)
        if name in listed:
            return listed[name]
        if blob.is_local_file and os.path.isfile(path):
            return replace(local_blob(path), name=name)
    return None


def _has_unnamed_capture(listing: Listing) -> bool:
    others = [
        blob
        for blob in listing.blobs
        if blob.size and not names.is_program(blob.name) and not names.module_in(blob.name)
    ]
    return any(_format(blob) not in (None, PROGRAM_FORMAT) for blob in others[:MAX_SNIFFED_FILES])


def _format(blob: Blob, is_named: bool = False) -> str | None:
    try:
        return readers.format_of(blob, is_named)
    except UnreadableError:
        return None
