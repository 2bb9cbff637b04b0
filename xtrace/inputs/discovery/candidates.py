"""Picks the captures out of a listing, and says why it passes over what might have been one."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from xtrace.base.errors import ForeignFormatError, NoCaptureError, UnreadableError
from xtrace.base.limits import MAX_SNIFFED_FILES
from xtrace.inputs import manifest, readers
from xtrace.inputs.discovery import places
from xtrace.inputs.readers.model import PROGRAM_FORMAT
from xtrace.inputs.sources import names, neuron
from xtrace.inputs.sources.blob import Blob, CaptureFiles, stem
from xtrace.inputs.sources.listing import Listing, local_blob

_MOST_MANIFEST_BYTES = 8 << 20  # it may list every server of a pod, each with why it failed
_PERFETTO_STEM = "perfetto_trace"  # JAX's second copy of the JSON, which names no host
_HINT = re.compile(r"xplane|trace.*\.json", re.IGNORECASE)
_PROTOBUF, _LEGACY, _JSON = range(3)  # in the order of how much they hold


@dataclass
class Candidates:
    captures: list[CaptureFiles] = field(default_factory=list)
    broken_manifests: list[UnreadableError] = field(default_factory=list)
    passed_over: list[UnreadableError] = field(default_factory=list)


def in_files(files: list[Blob]) -> Candidates:
    """Among files that the user named. A shell's `*` brings others along."""
    if all(map(neuron.is_neuron_file, files)):
        raise neuron.describe(files[0].name, files)
    if len(files) > 1:
        files = [b for b in files if not (names.is_manifest(b.name) or names.is_stray(b.name))]
    found = Candidates(_pair(files))
    _read_manifests(found, [beside for blob in files for beside in _manifest_beside(blob)])
    return found


def in_folder(listing: Listing) -> Candidates:
    found = Candidates(passed_over=list(listing.closed_folders))
    named = [blob for blob in listing.blobs if names.is_capture(blob.name)]
    blobs = [*_without_foreign_json(named, found), *_by_content(listing, named, found)]
    if any(map(neuron.is_neuron_file, listing.blobs)):
        found.passed_over.insert(0, neuron.describe(listing.name, listing.blobs))
    if not blobs:
        raise _no_capture(listing, found.passed_over)
    found.captures = _pair(blobs)
    found.passed_over += _unopened(listing, blobs, found.passed_over)
    _read_manifests(found, [blob for blob in listing.blobs if names.is_manifest(blob.name)])
    return found


def passed_over_program(name: str) -> NoCaptureError:
    cause = "beside a capture, a program is read only if the capture ran it and lacks its HLO"
    return NoCaptureError(name, cause, "Give it by itself.")


def _without_foreign_json(named: list[Blob], found: Candidates) -> Iterator[Blob]:
    """A Kineto trace or an export must not become a run. A protobuf's own JSON needs no look."""
    protobufs = {(blob.folder, stem(blob)) for blob in named if _format(blob) == _PROTOBUF}
    for blob in named:
        is_alone = (blob.folder, stem(blob)) not in protobufs
        error = _refusal(blob) if is_alone and _format(blob) == _JSON else None
        if isinstance(error, ForeignFormatError):
            found.passed_over.append(error)
        else:
            yield blob


def _by_content(listing: Listing, named: list[Blob], found: Candidates) -> Iterator[Blob]:
    """Captures under other names, in the places where captures lie."""
    folders = {blob.folder for blob in named}

    def is_near(blob: Blob) -> bool:
        return _is_hinted(blob) or blob.folder in folders or places.is_profile_folder(blob.folder)

    others = [blob for blob in listing.blobs if not _is_known_by_name(blob)]
    others = [blob for blob in others if blob.size or _is_hinted(blob)]
    near = list(filter(is_near, others))
    others = near if named else near + [blob for blob in others if not is_near(blob)]
    for blob in others[:MAX_SNIFFED_FILES]:
        error = _refusal(blob)
        if error is None:
            yield blob
        elif _is_hinted(blob) or not isinstance(error, NoCaptureError):
            found.passed_over.append(error)
    cause = f"only the first {MAX_SNIFFED_FILES:,} files not named like captures are looked into"
    found.passed_over += [
        UnreadableError(blob.name, cause, "Give a capture among the rest by its own path.")
        for blob in others[MAX_SNIFFED_FILES:]
    ]


def _is_hinted(blob: Blob) -> bool:
    """Whether its name hints at a capture, as `host.xplane.pb.part` does."""
    return bool(_HINT.search(blob.file_name))


def _is_known_by_name(blob: Blob) -> bool:
    kinds = (names.is_capture, names.is_program, names.is_manifest, names.is_archive)
    if names.module_in(blob.name) and not _is_hinted(blob):  # a dump has thousands of files
        return True
    return any(is_kind(blob.name) for is_kind in kinds) or neuron.is_neuron_file(blob)


def _refusal(blob: Blob) -> UnreadableError | None:
    try:
        if readers.format_of(blob) == PROGRAM_FORMAT:
            return passed_over_program(blob.name)
    except UnreadableError as error:
        return error
    return None


def _unopened(
    listing: Listing, captures: list[Blob], said: list[UnreadableError]
) -> Iterator[UnreadableError]:
    """Run folders without a capture, archives among loose captures, and links."""
    used = {blob.folder for blob in captures} | {error.folder for error in said}
    archives = [blob for blob in listing.blobs if names.is_archive(blob.name)]
    used |= {blob.folder for blob in archives}
    folders = {*listing.folders, *(blob.folder for blob in listing.blobs)}
    for folder in sorted(filter(places.is_profile_folder, folders - used), reverse=True):
        cause = "there is no capture in this run's folder"
        yield UnreadableError(folder, cause, "The profiler may not have finished writing it.")
    for blob in archives:
        cause = "an archive is opened only where no capture lies loose"
        yield UnreadableError(blob.name, cause, "Give it by its own path, or unpack it.")
    leading_to_captures = {above for blob in captures for above in _with_parents(blob.name)}
    for link, target in listing.links.items():
        if target in leading_to_captures:
            yield UnreadableError(link, f"it is a link to {target}", "That counts once.")


def _with_parents(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def _no_capture(listing: Listing, passed_over: list[UnreadableError]) -> UnreadableError:
    foreign = [error for error in passed_over if isinstance(error, ForeignFormatError)]
    if foreign or listing.damage:
        return (listing.damage or foreign)[0]
    remedy = "Give the profiler's logdir, which has plugins/profile/<run>/*.xplane.pb."
    if passed_over:
        remedy += f" Passed over: {passed_over[0]}"
    return UnreadableError(listing.name, "it holds no capture", remedy)


def _pair(blobs: list[Blob]) -> list[CaptureFiles]:
    """Put the JSON of each process behind its protobuf."""
    folders: dict[str, dict[str, list[Blob]]] = defaultdict(lambda: defaultdict(list))
    for blob in sorted(blobs, key=lambda blob: (_format(blob), len(blob.name), blob.name)):
        folders[blob.folder][stem(blob)].append(blob)
    captures = []
    for stems in folders.values():
        if _PERFETTO_STEM in stems and len(stems) > 1:
            copies = stems.pop(_PERFETTO_STEM)
            if len(stems) == 1:
                next(iter(stems.values())).extend(copies)
        for name, (best, *others) in stems.items():
            # Namesakes in one format, such as `a.pb` and `a.pb.gz`, may hold different jobs.
            rivals = [b for b in others if _format(b) == _format(best) and stem(b) == name]
            captures.append(CaptureFiles([best, *(b for b in others if b not in rivals)]))
            captures += [CaptureFiles([rival]) for rival in rivals]
    return sorted(captures, key=lambda capture: capture.blobs[0].name)


def _format(blob: Blob) -> int:
    suffixes = blob.file_name.removeprefix(stem(blob)).lower()
    if "xplane" in suffixes or ".pb" in suffixes:
        return _PROTOBUF
    return _JSON if ".json" in suffixes else _LEGACY


def _read_manifests(found: Candidates, manifests: list[Blob]) -> None:
    described = {(blob.folder, stem(blob)): blob for blob in manifests}
    for capture in found.captures:
        if blob := described.get((capture.blobs[0].folder, stem(capture.blobs[0]))):
            try:
                with blob.unpacked() as stream:
                    data = stream.read(_MOST_MANIFEST_BYTES)
                capture.manifest = manifest.Manifest.from_bytes(data, blob.name)
            except UnreadableError as error:
                found.broken_manifests.append(error)


def _manifest_beside(blob: Blob) -> list[Blob]:
    folder, file_name = os.path.split(blob.path)
    path = os.path.join(folder, names.without_suffixes(file_name) + manifest.SUFFIX)
    if not blob.is_local_file or not os.path.isfile(path):
        return []
    name = blob.name.removesuffix(blob.file_name) + stem(blob) + manifest.SUFFIX
    return [replace(local_blob(path), name=name)]
