"""Where the work on each capture runs: here, in local processes, or on any executor."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from xtrace.base.errors import UnreadableError, XtraceError
from xtrace.base.urls import public_url

_CONNECT_SECONDS = 5
# Each thread holds one core's events, so more of them trade memory for little time.
_MOST_THREADS = 4


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None  # local processes, or threads for a single capture
    executor: Any = None  # of `concurrent.futures`, a dask client, or a dask scheduler's address

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise XtraceError(f"The number of jobs must be at least 1, not {self.jobs}.")

    @property
    def threads(self) -> int:
        """For a capture that is read in this process."""
        usable = (
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        )
        return self.jobs or min(usable or 1, _MOST_THREADS)

    @contextmanager
    def pool(self, captures: int) -> Iterator[Any]:
        """An executor or a dask client. None stands for this process, one capture at a time."""
        if isinstance(self.executor, str):
            with _dask_client(self.executor) as client:
                yield client
        elif self.executor is None and self.jobs and min(self.jobs, captures) > 1:
            with _processes(min(self.jobs, captures)) as pool:
                yield pool
        else:
            yield self.executor


def is_dask(pool: Any) -> bool:
    return hasattr(pool, "get_executor")


def submit(pool: Any, *call: Any) -> Any:
    # Files change under one name, so dask must not reuse an earlier result.
    return pool.submit(*call, pure=False) if is_dask(pool) else pool.submit(*call)


def result_of(future: Any, name: str) -> Any:
    """`name` is that of the file that the worker was given."""
    try:
        return future.result()
    except XtraceError:
        raise
    except BrokenExecutor as error:
        raise XtraceError(
            "A worker process died, most likely for lack of memory. Use fewer jobs."
        ) from error
    except Exception as error:  # as for a file that kills every worker
        cause = f"its worker failed ({type(error).__name__}: {error})"
        remedy = "Check that the workers run this version of xtrace and have memory."
        raise UnreadableError(name, cause, remedy) from error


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


@contextmanager
def _dask_client(address: str) -> Iterator[Any]:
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
        ) from (error if public_url(address) == address else None)
    try:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except (TimeoutError, asyncio.TimeoutError) as error:  # two classes before Python 3.11
            raise XtraceError(f"{address}: the scheduler has no workers. Start some.") from error
        yield client
    finally:
        with suppress(OSError):
            client.close()
