"""Runs the reduction of each capture: here, in local processes, or on any executor."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from xtrace.errors import XtraceError
from xtrace.loading import cluster
from xtrace.naming.named import AUTO
from xtrace.packed import Planes
from xtrace.reduce.capture import Outcome, reduce_files
from xtrace.reduce.sharing import Common, Remainder
from xtrace.sources.blob import CaptureFiles

Progress = Callable[[int, int], None]

# Each thread holds one core's events, so more of them trade memory for little time.
_MOST_THREADS = 4


def default_threads() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MOST_THREADS)


def reduce_all(
    captures: Sequence[CaptureFiles],
    jobs: int | None,
    executor: Any,
    progress: Progress | None,
    names: str = AUTO,
) -> list[Outcome]:
    """By default one capture at a time, so that memory follows the largest and not their sum."""
    if jobs is not None and jobs < 1:
        raise XtraceError(f"The number of jobs must be at least 1, not {jobs}.")
    progress = progress or (lambda *_: None)
    progress(0, len(captures))
    outcomes: dict[int, Outcome] = {}
    with closing(_completed(captures, jobs, executor, names)) as completed:
        for index, outcome in completed:
            outcomes[index] = outcome
            progress(len(outcomes), len(captures))
    return [outcomes[index] for index in range(len(captures))]


def _reduce_and_pack(files: CaptureFiles, threads: int, names: str) -> Outcome:
    """On the worker, so that less is sent too. For one capture it would only cost time."""
    outcome = reduce_files(files, threads, names)
    planes: Planes = {}
    for core in outcome.summary.cores if outcome.summary else ():
        core.pack(planes)
    return outcome


def _completed(
    captures: Sequence[CaptureFiles], jobs: int | None, executor: Any, names: str
) -> Generator[tuple[int, Outcome], None, None]:
    reduce = partial(_reduce_and_pack if len(captures) > 1 else reduce_files, names=names)
    if isinstance(executor, str):
        with cluster.dask_client(executor) as client:
            yield from _completed(captures, jobs, client, names)
    elif hasattr(executor, "get_executor"):
        yield from cluster.completed(executor, partial(reduce, threads=1), captures)
    elif executor is not None:
        yield from _sharing(_on_executor(executor, partial(reduce, threads=1), captures))
    elif jobs and jobs > 1 and len(captures) > 1:
        with _processes(min(jobs, len(captures))) as pool:
            yield from _completed(captures, jobs, pool, names)
    else:
        threads = jobs or default_threads()
        yield from _sharing((i, reduce(files, threads)) for i, files in enumerate(captures))


def _sharing(
    completed: Generator[tuple[int, Outcome], None, None],
) -> Iterator[tuple[int, Outcome]]:
    common = None
    with closing(completed):
        for index, (summary, problems) in completed:
            if summary and common:
                summary = Remainder.of(summary, common).joined(common)
            elif summary:
                common = Common.of(summary)
            yield index, Outcome(summary, problems)


def _on_executor(
    executor: Executor, reduce: Callable[[CaptureFiles], Outcome], captures: Sequence[CaptureFiles]
) -> Generator[tuple[int, Outcome], None, None]:
    futures = {executor.submit(reduce, files): i for i, files in enumerate(captures)}
    try:
        for future in as_completed(futures):
            index = futures.pop(future)  # or it would keep the result's own ops alive
            try:
                outcome = future.result()
            except BrokenExecutor as error:
                raise XtraceError(
                    "A worker process died, most likely for lack of memory. Use fewer jobs."
                ) from error
            except Exception as error:
                outcome = cluster.failed(captures[index], error)
            yield index, outcome
    finally:
        for future in futures:
            future.cancel()


@contextmanager
def _processes(jobs: int) -> Iterator[Executor]:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    before = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(
        jobs,
        multiprocessing.get_context("spawn"),  # forking a process that has loaded JAX can hang
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
    try:
        yield pool
    except BaseException:
        for worker in set(multiprocessing.active_children()) - before:
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
