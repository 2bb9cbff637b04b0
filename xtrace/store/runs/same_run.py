"""What folders cannot tell: which of a group's captures belong to different runs."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from xtrace.base.notes import Note
from xtrace.base.wording import some
from xtrace.hlo.identity import ProgramKey
from xtrace.inputs.discovery import places
from xtrace.inputs.readers.glance import glance
from xtrace.inputs.sources.blob import Blob, CaptureFiles, stem
from xtrace.store.backends.model import SPARSE_CORE
from xtrace.store.reduce.model import CaptureSummary

_SLACK_NS = 5 * 10**9
_CLOCK_SKEW_NS = 600 * 10**9  # between hosts
# These two keep the time linear in the number of captures.
_MOST_RUNS_TRIED = 64
_MOST_NEIGHBOURS = 16


def is_plainly_one_run(captures: Sequence[CaptureFiles]) -> bool:
    """Whether manifests or headers show that `split_runs` would find one. It reads no event."""
    if len(captures) == 1:
        return True
    manifests = [capture.manifest for capture in captures if capture.manifest]
    if manifests:
        run_ids, ranks = {m.run_id for m in manifests}, {m.rank for m in manifests}
        return len(ranks) == len(captures) and len(run_ids) == 1 and "" not in run_ids
    blobs = [capture.blobs[0] for capture in captures]
    if len({(blob.folder, stem(blob)) for blob in blobs}) < len(blobs):
        return False
    seen = []
    for blob in blobs:
        if (header := glance(blob)) is None:
            return False
        seen.append(header)
    gap = max(header.start_ns for header in seen) - min(header.stop_ns for header in seen)
    if gap > _SLACK_NS or len({header.device_kinds for header in seen}) > 1:
        return False
    is_one_logdir = len({places.logdir(blob.folder) for blob in blobs}) == 1
    if is_one_logdir and len({header.hostname for header in seen}) == len(seen):
        return True
    return all(places.are_named_as_ranks(blobs[0], blob) for blob in blobs[1:])


def split_runs(captures: list[CaptureSummary]) -> list[list[CaptureSummary]]:
    """The runs among `captures`, oldest first."""
    runs: list[_Run] = []
    for facts in map(_facts, sorted(captures, key=_age)):
        run = next((run for run in reversed(runs[-_MOST_RUNS_TRIED:]) if run.takes(facts)), None)
        if run is None:
            runs.append(run := _Run())
        run.add(facts)
    found = [[facts.capture for facts in run.members] for run in runs]
    return sorted(found, key=lambda run: _age(run[-1]))


def notes_on_ranks(run: list[CaptureSummary]) -> list[Note]:
    """Says so where only their timing tells that captures of the same cores are different ranks."""
    owners: dict[Hashable, list[str]] = defaultdict(list)
    for facts in map(_facts, run):
        if facts.kinds == {"tpu"} and facts.global_ids and not facts.capture.manifest:
            owners[facts.capture.hostname, min(facts.global_ids)].append(facts.capture.blob.name)
    ranks = sorted(name for found in owners.values() if len(found) > 1 for name in found)
    if not ranks:
        return []
    shared_folder = posixpath.commonprefix(ranks).rfind("/") + 1  # commonpath mangles URLs
    names = [name[shared_folder:] for name in ranks]
    message = (
        f"{some(names, 2)} ran at the same time on one host and number their cores alike. "
        "They are taken for ranks of one job, and their cores are numbered anew."
    )
    return [Note("inferred-ranks", message)]


def _age(capture: CaptureSummary) -> tuple[int, float, str]:
    return capture.start_ns or 0, capture.blob.modified, capture.blob.name


class _Facts(NamedTuple):
    capture: CaptureSummary
    logdir: str
    kinds: set[str]
    models: set[str]
    ordinals: set[int | None]
    global_ids: set[int]
    programs: set[ProgramKey]
    is_whole_job: bool  # by its own evidence, the job had no other devices
    stop_ns: int

    @property
    def blob(self) -> Blob:
        return self.capture.blob


def _facts(capture: CaptureSummary) -> _Facts:
    cores = [core for core in capture.cores if core.has_ops and core.device.kind != SPARSE_CORE]
    devices = {core.device for core in cores}
    last = max((core.last for core in cores), default=0)
    return _Facts(
        capture,
        places.logdir(capture.blob.folder),
        {device.kind for device in devices},
        {device.model for device in devices if device.model},
        {device.ordinal for device in devices},
        {device.global_id for device in devices if device.global_id is not None},
        {program for core in cores for program in core.launches.programs},
        0 < capture.job_devices <= sum(0.5 if device.megacore else 1 for device in devices),
        capture.stop_ns or (capture.start_ns or 0) + last // 1000,
    )


class _Run:
    def __init__(self) -> None:
        self.members: list[_Facts] = []
        self._sharing: dict[Hashable, list[_Facts]] = defaultdict(list)

    def takes(self, facts: _Facts) -> bool:
        """Compares with the oldest, the newest, and those that could be its earlier self."""
        others = self.members[:_MOST_NEIGHBOURS] + self.members[-1:]
        for key in _identities(facts):
            others += self._sharing.get(key, [])[-_MOST_NEIGHBOURS:]
        distinct = {id(other): other for other in others}.values()
        return not any(_are_apart(facts, other) for other in distinct)

    def add(self, facts: _Facts) -> None:
        self.members.append(facts)
        for key in _identities(facts):
            self._sharing[key].append(facts)


def _identities(facts: _Facts) -> list[Hashable]:
    keys: list[Hashable] = [("host", facts.capture.hostname), ("file", stem(facts.blob))]
    if facts.capture.manifest:
        keys.append(("rank", facts.capture.manifest.rank))
    return keys + [("core", number) for number in facts.global_ids]


def _are_apart(a: _Facts, b: _Facts) -> bool:
    first, second = a.capture.manifest, b.capture.manifest
    if first and second and (first.rank == second.rank or first.run_id or second.run_id):
        return first.rank == second.rank or first.run_id != second.run_id
    are_ranks = bool(first and second) or places.are_named_as_ranks(a.blob, b.blob)
    if a.kinds and b.kinds and a.kinds != b.kinds:
        return True
    # A job may mix models of GPU, but not of TPU.
    if a.models and b.models and a.models != b.models and (a.kinds == {"tpu"} or not are_ranks):
        return True
    are_namesakes = (a.blob.folder, stem(a.blob)) == (b.blob.folder, stem(b.blob))
    if are_namesakes and _share_devices(a, b):
        return True
    if a.capture.start_ns is None or b.capture.start_ns is None:
        return not (are_ranks or _look_like_one_job(a, b))
    gap = max(a.capture.start_ns, b.capture.start_ns) - min(a.stop_ns, b.stop_ns)
    same_host = a.capture.hostname == b.capture.hostname
    repeat_ids = bool(a.global_ids & b.global_ids)
    if gap > (_SLACK_NS if same_host or repeat_ids else _CLOCK_SKEW_NS):
        return True
    if are_ranks:
        return False
    if same_host and _share_devices(a, b):
        # One after the other, these are the same devices. At once, each rank counts its own from 0.
        if gap > 0 or not _share_programs(a, b):
            return True
        if a.kinds == {"tpu"} and places.are_numbered_alike(a.blob, b.blob):
            return False
    return a.logdir != b.logdir and (repeat_ids or a.is_whole_job or b.is_whole_job)


def _look_like_one_job(a: _Facts, b: _Facts) -> bool:
    """Without times, lying side by side is not enough."""
    if a.is_whole_job or b.is_whole_job or not _share_programs(a, b):
        return False
    # JSON names no host, so its file's name stands in for one.
    have_hostnames = a.capture.format == b.capture.format == "xplane"
    same_host = a.capture.hostname == b.capture.hostname
    if _share_devices(a, b) and have_hostnames and same_host:
        return False
    if a.logdir != b.logdir and a.global_ids & b.global_ids:
        return False
    is_part_of_a_job = 0 < a.capture.job_devices == b.capture.job_devices
    is_one_folder = a.blob.folder == b.blob.folder
    has_other_devices = bool(a.kinds and b.kinds) and not _share_devices(a, b)
    return (
        is_part_of_a_job
        or (a.logdir == b.logdir and places.is_profile_folder(a.blob.folder))
        or (is_one_folder and (has_other_devices or (have_hostnames and a.kinds == b.kinds)))
    )


def _share_devices(a: _Facts, b: _Facts) -> bool:
    """Whether both use some number for a device."""
    if a.global_ids and b.global_ids:
        return bool(a.global_ids & b.global_ids)
    return bool(a.ordinals & b.ordinals)


def _share_programs(a: _Facts, b: _Facts) -> bool:
    """Half of the shorter list, since unrelated jobs have helpers such as `jit_add` in common."""
    # Only on TPU does an id stand for the program's content.
    ours, theirs = (
        {program if facts.kinds == {"tpu"} else program.name for program in facts.programs}
        for facts in (a, b)
    )
    return 2 * len(ours & theirs) >= min(len(ours), len(theirs))
