"""Lists the files behind one source: a path, a URL, an archive, bytes or standard input."""

from __future__ import annotations

import os
import stat
import sys
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from xtrace.base import limits
from xtrace.base.errors import UnreadableError
from xtrace.base.urls import public_url
from xtrace.inputs.sources import names, remote
from xtrace.inputs.sources.blob import Blob, unreadable
from xtrace.inputs.sources.stash import Stash

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

_SKIPPED_FOLDERS = {".git", ".venv", ".ipynb_checkpoints", "__pycache__", "node_modules"}


@dataclass
class Listing:
    name: str
    blobs: list[Blob] = field(default_factory=list)
    is_single_file: bool = False
    damage: list[UnreadableError] = field(default_factory=list)
    # These are known of local folders only.
    folders: list[str] = field(default_factory=list)
    closed_folders: list[UnreadableError] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)  # to what is listed under its own name


def list_sources(sources: Sequence[Source]) -> list[Listing]:
    """Files whose URLs differ only in what is not shown get a number, as in `download#2`."""
    numbers = range(1, len(sources) + 1) if len(sources) > 1 else [0]
    listings = list(map(list_source, sources, numbers))
    urls_by_name: dict[str, dict[str, int]] = defaultdict(dict)
    for listing in listings:
        for index, blob in enumerate(listing.blobs):
            if remote.is_url(url := blob.outermost.path):
                namesakes = urls_by_name[blob.name]
                if (number := namesakes.setdefault(url, len(namesakes) + 1)) > 1:
                    listing.blobs[index] = replace(blob, name=f"{blob.name}#{number}")
    return listings


def list_source(source: Source, position: int = 0) -> Listing:
    """`position` numbers the name of bytes, where there are several."""
    if isinstance(source, str) and source.startswith("HloModule ") and "\n" in source:
        source = source.encode(errors="replace")  # what `compiled.as_text()` returns
    if isinstance(source, str) and source == "-":
        listing = _list_standard_input()
    elif isinstance(source, bytes | bytearray | memoryview):
        name = f"<bytes {position}>" if position else "<bytes>"
        listing = Listing(name, [Blob(name, len(source), data=bytes(source))], True)
    elif remote.is_url(path := os.fsdecode(source)):
        listing = _list_remote(path)
    else:
        listing = _list_local(path)
    if listing.is_single_file:
        listing = list_archive(listing.blobs[0]) or listing
    if not listing.is_single_file:
        listing.blobs = [blob for blob in listing.blobs if not names.is_stray(blob.name)]
        if not any(names.is_capture(blob.name) for blob in listing.blobs):
            _open_archives(listing)
    return listing


def list_archive(archive: Blob) -> Listing | None:
    """None, if the file is no archive."""
    archive.download()
    head = archive.head()
    is_zip = head.startswith((b"PK\x03\x04", b"PK\x05\x06"))
    if not (is_zip or head[257:262] == b"ustar" or head.startswith(b"BZh")):
        return None
    from xtrace.inputs.sources import archives

    blobs, damage = archives.members(archive, is_zip)
    return Listing(archive.name, [b for b in blobs if not names.is_stray(b.name)], damage=damage)


def local_blob(path: str) -> Blob:
    name = names.as_text(Path(path).as_posix())
    try:
        status = os.stat(path)
    except OSError:  # such as a dangling link: reading it will say so
        return Blob(name, 0, path=os.path.abspath(path))
    return Blob(name, status.st_size, status.st_mtime, os.path.abspath(path))


def _open_archives(listing: Listing) -> None:
    """Put their members in the place of the archives, such as one from each host."""
    blobs = []
    for blob in listing.blobs:
        if not names.is_archive(blob.name):
            blobs.append(blob)
            continue
        try:
            inside = list_archive(blob)
        except UnreadableError as error:
            listing.damage.append(error)
            continue
        if inside is None:
            cause = "it is named like an archive, but is none"
            inside = Listing(
                blob.name, damage=[UnreadableError(blob.name, cause, "Copy it again.")]
            )
        blobs += inside.blobs
        listing.damage += inside.damage
    listing.blobs = blobs


def _list_remote(url: str) -> Listing:
    files, is_single_file = remote.list_url(url)
    try:
        stash = Stash.new()
    except OSError as error:
        raise unreadable(url, error) from error
    blobs = [
        Blob(
            names.as_text(file.name),
            file.size,
            file.modified,
            file.url,
            file.version,
            copy=stash.slot(number),
        )
        for number, file in enumerate(files)
    ]
    return Listing(names.as_text(public_url(url)), blobs, is_single_file)


def _list_standard_input() -> Listing:
    name = names.STANDARD_INPUT
    if sys.stdin is None or sys.stdin.isatty():
        raise UnreadableError(name, "nothing is piped in", "Give a path, or pipe a file into `-`.")
    data = sys.stdin.buffer.read(limits.MAX_PIPED_BYTES + 1)
    if len(data) > limits.MAX_PIPED_BYTES:
        cause = f"it is longer than {limits.MAX_PIPED_BYTES >> 30} GiB"
        raise UnreadableError(name, cause, "Save it to a file first.")
    return Listing(name, [Blob(name, len(data), data=data)], True)


def _list_local(given: str) -> Listing:
    name = names.as_text(given)
    try:
        path = str(Path(os.path.expanduser(given)))
        mode = os.stat(path).st_mode
        if stat.S_ISREG(mode):
            return Listing(name, [local_blob(path)], is_single_file=True)
        if stat.S_ISDIR(mode):
            os.listdir(path)  # to raise what the walk would only note
            return _walk(name, path)
        cause, remedy = "it is not a regular file", "Save the capture to a file first."
    except (FileNotFoundError, NotADirectoryError, ValueError):
        cause, remedy = "there is no such file or folder", "Check the path."
    except OSError as error:
        cause, remedy = f"it cannot be read ({error.strerror})", "Check its permissions."
    raise UnreadableError(name, cause, remedy)


def _walk(name: str, root: str) -> Listing:
    """Links are followed last, so that what they lead to is listed under its own name."""
    listing = Listing(name)
    listed: dict[str, str] = {}  # the name for each real path
    waiting = deque([(root, os.path.realpath(root))])
    links: deque[tuple[str, str]] = deque()
    while waiting or links:
        path, real = (waiting or links).popleft()
        shown = names.as_text(Path(path).as_posix())
        if real in listed:
            listing.links[shown] = listed[real]
            continue
        listed[real] = shown
        if not os.path.isdir(path):
            if os.path.isfile(path) or not os.path.exists(path):
                listing.blobs.append(local_blob(path))
            continue
        try:
            entries = sorted(os.scandir(path), key=lambda entry: entry.name)
        except OSError as error:
            listing.closed_folders.append(unreadable(shown, error))
            continue
        listing.folders.append(shown)
        for entry in entries:
            if entry.name in _SKIPPED_FOLDERS or entry.name.startswith(".xtrace-"):
                continue
            if entry.is_symlink():
                links.append((entry.path, os.path.realpath(entry.path)))
            else:
                waiting.append((entry.path, os.path.join(real, entry.name)))
    return listing
