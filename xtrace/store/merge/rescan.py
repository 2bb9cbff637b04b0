"""Goes back to the captures for what the reduction did not keep: single events.

That happens where they were read: on the workers, if the run has any.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from xtrace.base.errors import UnreadableError, XtraceError
from xtrace.hlo.identity import RunLabels
from xtrace.inputs import readers
from xtrace.inputs.readers.messages import BrokenBytes
from xtrace.inputs.sources.blob import Blob
from xtrace.store.backends import CaptureScan
from xtrace.store.backends.host import Host
from xtrace.store.backends.model import Device, Timeline
from xtrace.store.merge.model import Core, Merged
from xtrace.store.workers import Workers, is_dask, result_of, submit

Result = TypeVar("Result")
_MOST_AHEAD = 64  # captures that workers scan before their results are taken


class _Source(NamedTuple):
    """What a worker needs to scan a capture as it was scanned at first."""

    blob: Blob
    digest: tuple[int, int, int]
    names: str
    labels: RunLabels
    threads: int
    opened: readers.Opened | None


class _Job(NamedTuple):
    use: Callable[[Timeline], Any]
    sizes: tuple[int, int]  # how many ops and events the core had


def each_timeline(
    merged: Merged, cores: Sequence[Core], job: Callable[[Core], Callable[[Timeline], Result]]
) -> Iterator[tuple[Core, Result]]:
    """Apply each core's job to its events, a capture at a time. Jobs must survive pickling."""
    if merged.keeps_events:
        results = map_timelines(merged, cores, lambda core, timeline: job(core)(timeline))
        return zip(cores, results, strict=True)
    return _scanned(merged, merged.workers, cores, job)


def map_timelines(
    merged: Merged, cores: Sequence[Core], use: Callable[[Core, Timeline], Result]
) -> list[Result]:
    """Call `use` here on each core's events, with one capture's at hand at a time."""

    def use_and_keep(core: Core, timeline: Timeline) -> Result:
        if merged.keeps_events and not core.is_sparse:
            merged.timelines[core.id] = timeline
        return use(core, timeline)

    kept = [core for core in cores if core.id in merged.timelines and not core.is_sparse]
    results = {core: use(core, merged.timelines[core.id]) for core in kept}
    waiting = [core for core in cores if core not in results]
    if merged.workers.executor is None:  # local processes would only send back what they read
        results.update(_scanned(merged, Workers(), waiting, lambda c: partial(use_and_keep, c)))
    else:
        for own in _by_capture(waiting).values():
            sent = _scanned(merged, merged.workers, own, lambda _: _itself)
            results.update((core, use_and_keep(core, timeline)) for core, timeline in sent)
    return [results[core] for core in cores]


def host_of(merged: Merged, capture: int) -> Host:
    if capture in merged.hosts:
        return merged.hosts[capture]
    workers = Workers(executor=merged.workers.executor)
    hosts: list[Host] = list(_on_workers(merged, workers, [(capture, _host)]))
    host = hosts[0]
    if merged.keeps_events:
        merged.hosts[capture] = host
    return host


def _by_capture(cores: Sequence[Core]) -> dict[int, list[Core]]:
    found: dict[int, list[Core]] = defaultdict(list)
    for core in sorted(cores, key=lambda core: core.capture):
        found[core.capture].append(core)
    return found


def _scanned(
    merged: Merged,
    workers: Workers,
    cores: Sequence[Core],
    job: Callable[[Core], Callable[[Timeline], Result]],
) -> Iterator[tuple[Core, Result]]:
    def scan(own: list[Core], source: _Source) -> Callable[[], Any]:
        jobs = {
            c.summary.device: _Job(job(c), (len(c.op_rows), c.summary.event_count)) for c in own
        }
        return partial(_scan, source, jobs)

    groups = _by_capture(cores)
    tasks = [(capture, partial(scan, own)) for capture, own in groups.items()]
    for own, results in zip(groups.values(), _on_workers(merged, workers, tasks), strict=True):
        yield from ((core, results.pop(core.summary.device)) for core in own)


def _on_workers(
    merged: Merged,
    workers: Workers,
    tasks: Sequence[tuple[int, Callable[[_Source], Callable[[], Any]]]],
) -> Iterator[Any]:
    """Each task is a capture, and what makes the call that scans it. Results come in order."""
    if not tasks:
        return
    with workers.pool(len(tasks)) as pool:
        is_here = pool is None or _is_shut_down(pool)
        waiting: deque[tuple[Any, str]] = deque()
        try:
            for capture, prepare in tasks:
                source = _source(merged, capture, is_here)
                if is_here:
                    yield prepare(source)()
                    continue
                waiting.append((submit(pool, prepare(source)), source.blob.name))
                if len(waiting) >= _MOST_AHEAD:
                    yield result_of(*waiting.popleft())
            while waiting:
                yield result_of(*waiting.popleft())
        finally:
            for future, _ in waiting:
                future.cancel()


def _is_shut_down(pool: Any) -> bool:
    """A trace may outlive the `with` block of the executor that read it."""
    if is_dask(pool):
        return bool(pool.status != "running")
    try:
        pool.submit(int).cancel()
    except RuntimeError:
        return True
    return False


def _source(merged: Merged, capture: int, is_here: bool) -> _Source:
    summary = merged.captures[capture]
    if summary.blob.has_changed():
        raise changed(summary.blob)
    threads, opened = (merged.threads, merged.opened.get(capture)) if is_here else (1, None)
    return _Source(summary.blob, summary.digest, merged.scanned_by, merged.labels, threads, opened)


def _itself(timeline: Timeline) -> Timeline:
    return timeline


def _host(source: _Source) -> Callable[[], Host]:
    return partial(_read_host, source)


def _read_host(source: _Source) -> Host:
    return _open(source, with_host=True).host


def _scan(source: _Source, jobs: Mapping[Device, _Job]) -> dict[Device, Any]:
    def visit(timeline: Timeline) -> dict[Device, Any]:
        job = jobs.get(timeline.device)
        untimed = 0 if timeline.untimed is None else timeline.untimed.executions.sum()
        if job is None or job.sizes != (len(timeline.ops), len(timeline.start) + untimed):
            return {}
        return {timeline.device: job.use(timeline)}

    found = _open(source, with_host=False).run(visit, {device.label for device in jobs})
    results = {device: result for part in found for device, result in part.items()}
    if len(results) < len(jobs):
        raise changed(source.blob)
    return results


def _open(source: _Source, with_host: bool) -> CaptureScan:
    try:
        capture, content = source.opened or readers.read(source.blob)
        if content.digest() != source.digest:
            raise changed(source.blob)
        return CaptureScan(capture, source.threads, source.names, source.labels, with_host)
    except (UnreadableError, BrokenBytes) as error:
        raise changed(source.blob) from error


def changed(blob: Blob) -> XtraceError:
    return XtraceError(
        f"{blob.name}: the file has changed or gone since it was loaded. Load it again."
    )
