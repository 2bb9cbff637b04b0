"""Reduces captures on a dask cluster, whose workers also match them against each other."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from xtrace.errors import UnreadableError, XtraceError
from xtrace.reduce.capture import Outcome
from xtrace.reduce.sharing import Common, Remainder
from xtrace.sources.blob import CaptureFiles
from xtrace.urls import public_url

_CONNECT_SECONDS = 5


def failed(files: CaptureFiles, error: Exception) -> Outcome:
    cause = f"its worker failed ({type(error).__name__}: {error})"
    remedy = "Check that the workers run this version of xtrace and have memory."
    return Outcome(None, [UnreadableError(files.blobs[0].name, cause, remedy)])


def completed(
    client: Any, reduce: Callable[[CaptureFiles], Outcome], captures: Sequence[CaptureFiles]
) -> Iterator[tuple[int, Outcome]]:
    """The first usable capture comes whole. Of the others, workers send only what it lacks."""
    from distributed import as_completed

    # Files change under one name, so dask must not reuse an earlier result.
    reducing = {client.submit(reduce, files, pure=False): i for i, files in enumerate(captures)}
    matching: dict[Any, int] = {}
    ready = as_completed(reducing, loop=client.loop)
    common = on_workers = None
    try:
        for future in ready:
            if common and future in reducing and future.status == "finished":
                # Ahead of the captures that still wait, so that workers hold few results.
                remainder = client.submit(_remainder, future, on_workers, pure=False, priority=1)
                matching[remainder] = reducing.pop(future)
                ready.add(remainder)
                continue
            is_whole = future in reducing
            index = (reducing if is_whole else matching).pop(future)
            try:
                result = future.result()
            except Exception as error:  # as for a file that kills every worker
                yield index, failed(captures[index], error)
                continue
            if not is_whole and common:
                remainder, problems = result
                result = Outcome(remainder and remainder.joined(common), problems)
            elif result.summary and not common:
                common = Common.of(result.summary)
                on_workers = client.submit(_common, future, pure=False, priority=1)
            yield index, result
    finally:
        if reducing or matching:
            client.cancel([*reducing, *matching])


def _common(outcome: Outcome) -> Common | None:
    return Common.of(outcome.summary) if outcome.summary else None


def _remainder(outcome: Outcome, common: Common) -> tuple[Remainder | None, list[UnreadableError]]:
    remainder = Remainder.of(outcome.summary, common) if outcome.summary else None
    return remainder, outcome.problems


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
