"""Finds the captures that repeat another: copied, reformatted, converted, or a part of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from xtrace.hlo.identity import ProgramKey
from xtrace.inputs.discovery import places
from xtrace.store.reduce.model import CaptureSummary, CoreSummary

_PS_PER_NS = 1000  # JSON rounds times to nanoseconds
_MOST_COMPARED = 64


def without_copies(captures: list[CaptureSummary]) -> tuple[list[CaptureSummary], list[str]]:
    """The distinct captures, and the names of the others. The fullest of each is kept."""
    kept, dropped = [], []
    similar: dict[Hashable, list[CaptureSummary]] = defaultdict(list)
    for capture in sorted(captures, key=_fullest_first):
        beginnings = [(core.device.ordinal, _first_ns(core)) for core in _working(capture)]
        earlier = similar[capture.digest][-_MOST_COMPARED:]
        earlier += similar[beginnings[0]][-_MOST_COMPARED:] if beginnings else []
        if any(_repeats(capture, original) for original in earlier):
            dropped.append(capture.blob.name)
            continue
        kept.append(capture)
        for key in (capture.digest, *beginnings):
            similar[key].append(capture)
    return kept, dropped


def _fullest_first(capture: CaptureSummary) -> tuple[bool, ...]:
    return capture.format != "xplane", _is_partial(capture), capture.manifest is None


def _repeats(capture: CaptureSummary, original: CaptureSummary) -> bool:
    if capture.manifest and original.manifest and capture.manifest.rank != original.manifest.rank:
        return False
    ours, theirs = _working(capture), _working(original)
    if capture.digest == original.digest:
        return _work(ours) == _work(theirs)
    if not ours or places.are_named_as_ranks(capture.blob, original.blob):
        return False
    if capture.format == original.format == "xplane":
        if capture.damage:  # its host and its start are at the end of the file, and may be lost
            is_same_start = capture.start_ns in (None, original.start_ns)
            return is_same_start and _work(ours) <= _work(theirs)
        is_same_origin = (capture.hostname, capture.start_ns) == (
            original.hostname,
            original.start_ns,
        )
        return is_same_origin and _work(ours) == _work(theirs)
    if _is_partial(capture):
        return _beginnings(ours) <= _beginnings(theirs)
    if capture.format == original.format:
        return _work(ours) == _work(theirs)
    # A conversion has none of the original's identity, but as many ops from the same moment on.
    counts = [sorted(core.event_count for core in cores) for cores in (ours, theirs)]
    return counts[0] == counts[1] and _beginnings(ours) == _beginnings(theirs)


def _is_partial(capture: CaptureSummary) -> bool:
    return bool(capture.damage or capture.event_cap)


def _working(capture: CaptureSummary) -> list[CoreSummary]:
    return [core for core in capture.cores if core.has_ops]


def _work(cores: list[CoreSummary]) -> set[Hashable]:
    return {(core.device, core.event_count, core.op_time, core.first) for core in cores}


def _beginnings(cores: list[CoreSummary]) -> set[Hashable]:
    return {(core.device.kind, core.device.ordinal, _first_ns(core)) for core in cores}


def _first_ns(core: CoreSummary) -> int:
    return core.first // _PS_PER_NS


def distinct_programs(summaries: list[CaptureSummary]) -> tuple[list[CaptureSummary], list[str]]:
    """The first file of each program, and the names of those that are copies."""
    kept: dict[ProgramKey, CaptureSummary] = {}
    copies = [s.blob.name for s in summaries if kept.setdefault(s.programs[0], s) is not s]
    return list(kept.values()), copies
