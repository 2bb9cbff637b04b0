"""Runs the reduction of each capture: here, in local processes, or on any executor."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from contextlib import contextmanager, suppress
from typing import Any

from xtrace.errors import UnreadableError, XtraceError
from xtrace.naming.named import AUTO
from xtrace.reduce.capture import Outcome, reduce_files
from xtrace.reduce.op_table import OpTable
from xtrace.sources.blob import CaptureFiles

Progress = Callable[[int, int], None]

# Each thread holds one core's events, so more of them trade memory for little time.
_MOST_THREADS = 4
_CONNECT_SECONDS = 5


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
    outcomes: dict[int, Outcome] = {}
    first_ops: OpTable | None = None
    for index, outcome in _completed(
        captures, jobs, executor, progress or (lambda *_: None), names
    ):
        if summary := outcome.summary:  # hosts run the same ops, so keep one copy of each
            summary.ops = summary.ops.sharing_with(first_ops) if first_ops else summary.ops
            first_ops = first_ops or summary.ops
        outcomes[index] = outcome
    return [outcomes[index] for index in range(len(captures))]


def _completed(
    captures: Sequence[CaptureFiles],
    jobs: int | None,
    executor: Any,
    progress: Progress,
    names: str,
) -> Iterator[tuple[int, Outcome]]:
    progress(0, len(captures))
    if executor is None and (len(captures) == 1 or (jobs or 1) == 1):
        for index, files in enumerate(captures):
            yield index, reduce_files(files, jobs or default_threads(), names)
            progress(index + 1, len(captures))
        return
    with _executor(executor, min(jobs or 1, len(captures))) as running:
        futures = {
            running.submit(reduce_files, files, 1, names): i for i, files in enumerate(captures)
        }
        try:
            for done, future in enumerate(as_completed(futures), 1):
                try:
                    outcome = future.result()
                except BrokenExecutor as error:
                    raise XtraceError(
                        "A worker process died, most likely for lack of memory. Use fewer jobs."
                    ) from error
                except Exception as error:  # such as dask's, for a file that kills every worker
                    name = captures[futures[future]].blobs[0].name
                    cause = f"its worker failed ({type(error).__name__}: {error})"
                    remedy = "Check that the workers run this version of xtrace and have memory."
                    outcome = Outcome(None, [UnreadableError(name, cause, remedy)])
                yield futures[future], outcome
                progress(done, len(captures))
        finally:
            for future in futures:
                future.cancel()


@contextmanager
def _executor(given: Any, jobs: int) -> Iterator[Executor]:
    if isinstance(given, str):
        with dask_client(given) as client, _executor(client, jobs) as running:
            yield running
        return
    if given is not None:
        # Files change under one name, so dask must not reuse an earlier result.
        yield given.get_executor(pure=False) if hasattr(given, "get_executor") else given
        return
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


@contextmanager
def dask_client(address: str) -> Iterator[Any]:
    import asyncio

    try:
        from distributed import Client
    except ImportError as error:
        raise XtraceError(
            "A scheduler needs dask. Run `pip install 'dask[distributed]'`."
        ) from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, asyncio.TimeoutError) as error:
        raise XtraceError(
            f"{address}: no dask scheduler can be reached there. Check the address and that it runs."
        ) from error
    try:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except (TimeoutError, asyncio.TimeoutError) as error:  # two classes before Python 3.11
            raise XtraceError(f"{address}: the scheduler has no workers. Start some.") from error
        yield client
    finally:
        with suppress(OSError):
            client.close()
