"""How many cores the trace has, how many the job had, and by what evidence."""

from __future__ import annotations

import re
from typing import NamedTuple

from xtrace.base.memo import remembered
from xtrace.store.merge.model import Core, Merged
from xtrace.store.merge.view import View

_MOST_TPU_CORES = 20_000
# Ranks are numbered without gaps, unlike hosts, workers and process ids.
_RANK_IN_PATH = re.compile(r"(?:rank|replica|(?<![a-z])dp)[-_=]?(\d{1,4})(?!\d)", re.IGNORECASE)


class Census(NamedTuple):
    found: int | None  # None where ops name no device
    expected: int | None
    evidence: str = ""
    missing_ids: tuple[int, ...] = ()  # where they can be told
    absent_ranks: tuple[int, ...] = ()
    world_size: int = 0


class _Evidence(NamedTuple):
    devices: int
    source: str
    ids: frozenset[int] | None = None


@remembered
def census(view: View) -> Census:
    """Counts the cores of the whole run, whatever is selected."""
    if not view.merged.has_times:
        return Census(None, None)
    merged = view.merged
    manifests = [capture.manifest for capture in merged.captures if capture.manifest]
    world_size = max((manifest.world_size for manifest in manifests), default=0)
    absent = tuple(sorted(set(range(world_size)) - {manifest.rank for manifest in manifests}))
    if world_size <= len(merged.captures):  # a rank whose manifest is lost is still here
        absent = ()
    if any(core.summary.device.ordinal is None for core in merged.cores):
        return Census(None, None, absent_ranks=absent, world_size=world_size)
    cores = [core for core in merged.cores if core.computed]
    found = len(cores)
    width = _width(cores)
    evidence = _infer(merged, cores)
    ranks, ranks_source = len(manifests), "the recording's manifests"
    is_one_mesh = evidence is not None and evidence.devices * width >= found
    if not manifests and not is_one_mesh and (named := _ranks_in_paths(merged)):
        first = 1 if min(named) == 1 else 0  # some launchers count from 1
        absent = tuple(sorted(set(range(first, max(named))) - named))
        world_size = len(named) + len(absent) if absent else 0
        ranks, ranks_source = len(named), "the ranks in the paths"
    if merged.declared_cores is not None:
        expected, source = merged.declared_cores, "you declared them"
        ids = evidence.ids if evidence and evidence.devices * width == expected else None
        absent = absent if found < expected else ()
    else:
        # An address that did not answer may have no process behind it, and so proves no core.
        lacks_ranks = bool(absent) and not any(manifest.request for manifest in manifests)
        if not evidence and not (lacks_ranks and cores):
            return Census(found, None, absent_ranks=absent, world_size=world_size)
        expected, source, ids = evidence or (0, "", None)
        if 0 < expected * width < found:
            source = f"count alone, since {source} imply only {expected * width}"
        expected = max(expected * width, found)
        by_ranks = found + len(absent) * -(-found // max(ranks, 1))
        if lacks_ranks and expected <= found:
            expected, source, ids = by_ranks, ranks_source, None
    missing = _missing_ids(merged, cores, ids, expected, width) if found < expected else ()
    return Census(found, expected, source, missing, absent, world_size)


def is_one_whole_mesh(view: View) -> bool:
    """Whether the programs themselves span just the cores found, so that none can be lost unseen."""
    cores = [core for core in view.merged.cores if core.computed]
    evidence = _infer(view.merged, cores)
    return evidence is not None and evidence.devices * _width(cores) == len(cores)


def _width(cores: list[Core]) -> int:
    """The cores of one device."""
    return 2 if any(core.summary.device.megacore for core in cores) else 1


def devices_per_core(view: View) -> int:
    """More than 1 where the ops of several devices name none, and so share a core."""
    if all(core.summary.device.ordinal is not None for core in view.merged.cores):
        return 1
    sizes = (len(ids) for c in view.merged.captures for ids in c.assigned_devices.values())
    return max(sizes, default=1)


def _ranks_in_paths(merged: Merged) -> set[int]:
    """The ranks in paths such as `dp_rank_0/...`, if just one such number tells the paths apart."""
    stated = [_RANK_IN_PATH.findall(capture.blob.name) for capture in merged.captures]
    if len(set(map(len, stated))) != 1:
        return set()
    numbers = (set(map(int, column)) for column in zip(*stated, strict=True))
    varying = [own for own in numbers if len(own) > 1]
    return varying[0] if len(varying) == 1 else set()


def _infer(merged: Merged, cores: list[Core]) -> _Evidence | None:
    """The best evidence first. A later one wins only by implying more devices."""
    if not cores:
        return None
    ran = set(merged.ops.program.take(~merged.ops.is_copy).values)
    assigned = frozenset(
        device
        for capture in merged.captures
        for program, devices in capture.assigned_devices.items()
        if program in ran
        for device in devices
    )
    grouped = [fact.groups for fact in merged.ops.collective.values if fact and fact.groups]
    candidates = [
        _Evidence(len(assigned), "the programs' device assignments", assigned),
        _Evidence(max((groups.device_count for groups in grouped), default=0), "replica groups"),
        _Evidence(
            max(c.host.launched_devices for c in merged.captures), "the host's launch events"
        ),
    ]
    best = max(candidates, key=lambda evidence: evidence.devices)
    return best if best.devices else _from_global_ids(merged, cores)


def _from_global_ids(merged: Merged, cores: list[Core]) -> _Evidence | None:
    """TPU cores count from 0, so a block that starts later shows that others come before."""
    ids = sorted(core.id for core in (*merged.cores, *merged.empty_cores))
    is_block = ids[0] > 0 and ids[-1] - ids[0] == len(ids) - 1 and ids[-1] < _MOST_TPU_CORES
    if not (merged.has_global_ids and cores[0].summary.device.kind == "tpu" and is_block):
        return None
    return _Evidence(max(core.device_id for core in cores) + 1, "global core ids, at the least")


def _missing_ids(
    merged: Merged, cores: list[Core], devices: frozenset[int] | None, expected: int, width: int
) -> tuple[int, ...]:
    if not merged.has_global_ids and (len(merged.captures) > 1 or devices is None):
        return ()
    if devices is None:
        wanted = set(range(min(expected, _MOST_TPU_CORES)))
    else:
        wanted = {device * width + half for device in devices for half in range(width)}
    present = {core.id for core in cores}
    return tuple(sorted(wanted - present)) if present <= wanted else ()
