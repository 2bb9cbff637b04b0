"""What folders cannot tell: which captures are copies, and which belong to another run."""

from __future__ import annotations

from typing import NamedTuple

from xtrace.backends.model import SPARSE_CORE, Device
from xtrace.reduce.model import CaptureSummary
from xtrace.sources.runs import logdir_of, names_a_rank

_SLACK_NS = 5 * 10**9
_CLOCK_SKEW_NS = 600 * 10**9  # between hosts


def without_copies(captures: list[CaptureSummary]) -> tuple[list[CaptureSummary], list[str]]:
    """The distinct captures, and the names of the others."""
    kept, dropped = [], []
    seen: set[object] = set()
    for capture in sorted(captures, key=lambda capture: capture.format != "xplane"):
        cores = [core for core in capture.cores if core.has_ops]
        work = tuple(sorted((c.event_count, c.op_time) for c in cores))
        rank = capture.manifest.rank if capture.manifest else None
        identity = (capture.digest, work, tuple(core.device for core in cores))
        # A conversion has none of the original's identity, but the same work at the same time.
        content = (
            tuple(count for count, _ in work),
            min((c.first for c in cores), default=0) // 10**3,
        )
        is_conversion = capture.format != "xplane" and any(
            (other, content) in seen
            for other in ("xplane", "json", "legacy")
            if other != capture.format
        )
        if (
            (identity, rank) in seen
            or (rank is None and identity in seen)
            or (work and is_conversion)
        ):
            dropped.append(capture.blob.name)
        else:
            kept.append(capture)
            seen.update((identity, (identity, rank), (capture.format, content)))
    return kept, dropped


def split_runs(captures: list[CaptureSummary]) -> list[list[CaptureSummary]]:
    """The runs among `captures`, oldest first."""
    runs: list[list[_Facts]] = []
    for facts in map(_facts, sorted(captures, key=_age)):
        for run in reversed(runs):
            if not any(_are_apart(facts, other) for other in run):
                run.append(facts)
                break
        else:
            runs.append([facts])
    found = [[facts.capture for facts in run] for run in runs]
    return sorted(found, key=lambda run: _age(run[-1]))


def _age(capture: CaptureSummary) -> tuple[int, float, str]:
    return capture.start_ns or 0, capture.blob.modified, capture.blob.name


class _Facts(NamedTuple):
    capture: CaptureSummary
    logdir: str
    is_rank: bool
    devices: set[Device]
    global_ids: set[int]
    is_whole_job: bool  # by its own evidence, the job had no other devices
    stop_ns: int


def _facts(capture: CaptureSummary) -> _Facts:
    cores = [core for core in capture.cores if core.has_ops and core.device.kind != SPARSE_CORE]
    devices = {core.device for core in cores}
    last = max((core.last for core in cores), default=0)
    return _Facts(
        capture,
        logdir_of(capture.blob),
        names_a_rank(capture.blob),
        devices,
        {device.global_id for device in devices if device.global_id is not None},
        0 < capture.job_devices <= sum(0.5 if device.megacore else 1 for device in devices),
        capture.stop_ns or (capture.start_ns or 0) + last // 1000,
    )


def _are_apart(a: _Facts, b: _Facts) -> bool:
    first, second = a.capture.manifest, b.capture.manifest
    if first and second and (first.rank == second.rank or first.run_id or second.run_id):
        return first.rank == second.rank or first.run_id != second.run_id
    are_ranks = bool(first and second) or (a.logdir != b.logdir and a.is_rank and b.is_rank)
    repeat_ids = bool(a.global_ids & b.global_ids)
    same_host = a.capture.hostname == b.capture.hostname
    # Slices of one job repeat TPU ids, but not on one host.
    if same_host and repeat_ids and any(device.kind == "tpu" for device in a.devices):
        return True
    if a.logdir != b.logdir and not are_ranks and (repeat_ids or a.is_whole_job or b.is_whole_job):
        return True
    if a.capture.start_ns is None or b.capture.start_ns is None:
        return False
    gap = max(a.capture.start_ns, b.capture.start_ns) - min(a.stop_ns, b.stop_ns)
    # The same devices, one capture after the other. Ranks, though, may each call theirs device 0.
    if same_host and gap > 0 and a.devices & b.devices and not are_ranks:
        return True
    return gap > (_SLACK_NS if same_host or repeat_ids else _CLOCK_SKEW_NS)
