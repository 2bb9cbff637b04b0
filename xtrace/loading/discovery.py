"""Decides which files of the given sources to read."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from xtrace import manifest, readers
from xtrace.errors import NoCaptureError, UnreadableError, XtraceError
from xtrace.manifest import Manifest
from xtrace.sources import names, neuron
from xtrace.sources.blob import Blob
from xtrace.sources.listing import Listing, Source, list_source
from xtrace.sources.runs import CaptureFiles, Run, group_runs, logdir_of, stem
from xtrace.wording import some

_MOST_SNIFFED = 2000
_MOST_MANIFEST_BYTES = 1 << 20
_PERFETTO_STEM = "perfetto_trace"  # JAX's second copy of the JSON, which names no host


@dataclass
class Plan:
    captures: list[CaptureFiles] = field(default_factory=list)
    run: str = ""
    other_runs: list[str] = field(default_factory=list)
    problems: list[UnreadableError] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def find_runs(listing: Listing) -> list[Run]:
    """The runs in a folder or an archive, oldest first."""
    blobs = _candidates(listing.blobs)
    if not blobs:
        if any(map(neuron.is_neuron_file, listing.blobs)):
            raise neuron.describe(listing.name, listing.blobs)
        remedy = "Give the profiler's logdir, which has plugins/profile/<run>/*.xplane.pb."
        raise next(
            iter(listing.damage), UnreadableError(listing.name, "it holds no capture", remedy)
        )
    problems: list[UnreadableError] = []
    manifests = [blob for blob in listing.blobs if blob.name.lower().endswith(manifest.SUFFIX)]
    runs = group_runs(listing.name, _pair(blobs, manifests, problems))
    for run in runs:
        own = [problem for problem in problems if problem.name.rpartition("/")[0] in run.folders]
        run.problems = [*listing.damage, *own]
    return runs


def plan(sources: Sequence[Source], wanted: str | None) -> Plan:
    listings = [
        list_source(source, position * (len(sources) > 1))
        for position, source in enumerate(sources, 1)
    ]
    result = Plan(
        inputs=[
            b.outermost.path
            for found in listings
            for b in found.blobs
            if names.is_capture(b.name) or found.is_single_file
        ]
    )
    result.inputs = list(filter(None, result.inputs))
    files = [listing.blobs[0] for listing in listings if listing.is_single_file]
    if files and all(map(neuron.is_neuron_file, files)):
        raise neuron.describe(files[0].name, files)
    files = [blob for blob in files if len(files) == 1 or not _is_companion(blob)]
    result.captures += _pair(
        files, [m for blob in files for m in _manifest_beside(blob)], result.problems
    )
    every_run: list[Run] = []
    for listing in listings:
        if listing.is_single_file:
            continue
        runs = find_runs(listing)
        every_run += runs
        chosen = _choose(runs, wanted)
        if chosen is not None:
            # Naming one of the logdirs that were taken for a run's ranks means that one alone.
            named = [
                c for c in chosen.captures if f"/{logdir_of(c.blobs[0])}".endswith(f"/{wanted}")
            ]
            result.captures += named or chosen.captures
            result.problems += chosen.problems
            result.run = result.run or chosen.name
            result.other_runs += [run.name for run in reversed(runs) if run is not chosen]
        if any(map(neuron.is_neuron_file, listing.blobs)):
            result.notes.append(str(neuron.describe(listing.name, listing.blobs)))
    if wanted is not None and not result.run:
        everything = [*result.captures, *(capture for run in every_run for capture in run.captures)]
        result.captures = [c for c in everything if is_within(c.blobs[0], wanted)]
        if not result.captures:
            known = some([run.name for run in reversed(every_run)] or [b.name for b in files], 10)
            raise XtraceError(f"There is no run {wanted!r} in {listings[0].name}. It has: {known}.")
    return result


def is_within(blob: Blob, wanted: str) -> bool:
    """Whether `wanted` names the file or a folder above it."""
    return f"/{wanted.strip('/')}/" in f"/{blob.name}/" or stem(blob) == wanted


def _choose(runs: list[Run], wanted: str | None) -> Run | None:
    if wanted is None:
        return runs[-1]
    named = [run for run in runs if run.name == wanted] or [r for r in runs if r.is_called(wanted)]
    return named[-1] if named else None


def _is_companion(blob: Blob) -> bool:
    """What a shell's `*` brings along."""
    return blob.name.lower().endswith(manifest.SUFFIX) or names.is_stray(blob.name)


def _candidates(blobs: list[Blob]) -> list[Blob]:
    """Files named like captures, and those near them that are one by content."""
    named = [blob for blob in blobs if names.is_capture(blob.name)]
    folders = {blob.folder for blob in named}
    others = [
        blob
        for blob in blobs
        if (not named or blob.folder in folders)
        and blob.size
        and not (names.is_capture(blob.name) or _is_companion(blob) or neuron.is_neuron_file(blob))
    ]
    for blob in others[:_MOST_SNIFFED]:
        try:
            readers.format_of(blob)
        except NoCaptureError:
            continue
        except UnreadableError:
            if named or len(others) > 1:
                continue
        named.append(blob)
    return named


def _pair(
    blobs: list[Blob], manifests: list[Blob], problems: list[UnreadableError]
) -> list[CaptureFiles]:
    """Put together the protobuf, the JSON and the manifest of each process."""
    by_stem: dict[tuple[str, str], list[Blob]] = defaultdict(list)
    for blob in sorted(blobs, key=_preference):
        by_stem[blob.folder, stem(blob)].append(blob)
    for folder, name in list(by_stem):
        if name == _PERFETTO_STEM:
            hosts = [key for key in by_stem if key[0] == folder and key[1] != name]
            if hosts:
                copies = by_stem.pop((folder, name))
                by_stem[hosts[0]] += copies if len(hosts) == 1 else []
    captures = {key: CaptureFiles(found) for key, found in by_stem.items()}
    for blob in manifests:
        if capture := captures.get((blob.folder, stem(blob))):
            try:
                with blob.unpacked() as stream:
                    capture.manifest = Manifest.from_bytes(
                        stream.read(_MOST_MANIFEST_BYTES), blob.name
                    )
            except UnreadableError as error:
                problems.append(error)
    return list(captures.values())


def _preference(blob: Blob) -> tuple[bool, bool, str]:
    name = blob.file_name.lower()
    return "xplane" not in name and ".pb" not in name, name.endswith(".gz"), blob.name


def _manifest_beside(blob: Blob) -> list[Blob]:
    name = stem(blob) + manifest.SUFFIX
    path = os.path.join(os.path.dirname(blob.path), name)
    if not blob.path or not os.path.isfile(path):
        return []
    return [replace(blob, name=blob.name.removesuffix(blob.file_name) + name, path=path)]
