"""What folders cannot tell: which captures are copies, and which belong to another run."""

from __future__ import annotations

from xtrace.reduce.model import COUNT, SELF, CaptureSummary
from xtrace.sources.runs import names_a_rank

_SAME_HOST_SLACK_NS = 5 * 10**9
_CLOCK_SKEW_NS = 600 * 10**9  # between hosts


def without_copies(captures: list[CaptureSummary]) -> tuple[list[CaptureSummary], list[str]]:
    """The distinct captures, and the names of the others."""
    kept, dropped = [], []
    seen: set[object] = set()
    for capture in sorted(captures, key=lambda capture: capture.format != "xplane"):
        cores = [core for core in capture.cores if core.has_ops]
        work = tuple(
            sorted((int(c.op_times[:, COUNT].sum()), int(c.op_times[:, SELF].sum())) for c in cores)
        )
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
    runs: list[list[CaptureSummary]] = []
    for capture in sorted(captures, key=_age):
        for run in reversed(runs):
            if not any(_are_apart(capture, other) for other in run):
                run.append(capture)
                break
        else:
            runs.append([capture])
    return sorted(runs, key=lambda run: _age(run[-1]))


def _age(capture: CaptureSummary) -> tuple[int, float, str]:
    return capture.start_ns or 0, capture.blob.modified, capture.blob.name


def _are_apart(a: CaptureSummary, b: CaptureSummary) -> bool:
    if a.manifest and b.manifest:
        if a.manifest.rank == b.manifest.rank:
            return True
        if a.manifest.run_id or b.manifest.run_id:
            return a.manifest.run_id != b.manifest.run_id
    if _share_a_core(a, b):
        return True
    if a.start_ns is None or b.start_ns is None:
        return False
    gap = max(a.start_ns, b.start_ns) - min(_stop_ns(a), _stop_ns(b))
    if a.hostname != b.hostname:
        return gap > _CLOCK_SKEW_NS
    # The same devices, one capture after the other. Ranks, though, may each call theirs device 0.
    if gap > 0 and _planes(a) & _planes(b) and not _are_ranks(a, b):
        return True
    return gap > _SAME_HOST_SLACK_NS


def _are_ranks(a: CaptureSummary, b: CaptureSummary) -> bool:
    in_rank_folders = (
        a.blob.folder != b.blob.folder and names_a_rank(a.blob) and names_a_rank(b.blob)
    )
    return in_rank_folders or bool(a.manifest and b.manifest)


def _planes(capture: CaptureSummary) -> set[tuple[str, int | None]]:
    return {(c.device.label, c.device.global_id) for c in capture.cores if c.has_ops}


def _share_a_core(a: CaptureSummary, b: CaptureSummary) -> bool:
    """Slices of one job repeat global ids, but not on one host."""
    return a.hostname == b.hostname and bool(_tpu_cores(a) & _tpu_cores(b) - {None})


def _tpu_cores(capture: CaptureSummary) -> set[int | None]:
    return {c.device.global_id for c in capture.cores if c.has_ops and c.device.kind == "tpu"}


def _stop_ns(capture: CaptureSummary) -> int:
    last = max((core.last for core in capture.cores), default=0)
    return capture.stop_ns or (capture.start_ns or 0) + last // 1000
