"""Reads the captures of a run, each once, and keeps what they have in common once."""

from __future__ import annotations

import gc
import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import cache, partial
from typing import Any

from xtrace.base.errors import UnreadableError
from xtrace.base.packed import Planes
from xtrace.base.shelf import Shelf
from xtrace.hlo.naming.named import AUTO
from xtrace.inputs.readers.model import PROGRAM_FORMAT
from xtrace.inputs.sources.blob import CaptureFiles
from xtrace.store.cache import CachedRun
from xtrace.store.reduce.capture import Outcome, reduce_files
from xtrace.store.reduce.model import CaptureSummary
from xtrace.store.reduce.sharing import Common, Remainder
from xtrace.store.workers import Workers, is_dask, result_of, submit

Progress = Callable[[int, int], None]
_Reduce = Callable[[CaptureFiles], Outcome]
# Of several captures, only so much stays open, since each may be an unpacked copy.
_MOST_OPEN_BYTES = 64 << 20
_MOST_OPEN = 16
_MOST_IN_MEMORY = 16  # captures whose long columns need no temporary file
# A decoded program is full of cycles, and the command turns the collector off while it reads.
_CAPTURES_PER_COLLECTION = 32
_CAPTURES_PER_FULL_COLLECTION = 128  # for the programs that were kept for a while


def reduce_all(
    captures: Sequence[CaptureFiles],
    workers: Workers,
    progress: Progress | None = None,
    names: str = AUTO,
) -> list[Outcome]:
    """By default one capture at a time, so that memory follows the largest and not their sum."""
    progress = progress or (lambda *_: None)
    progress(0, len(captures))
    cached = CachedRun(captures, names)
    outcomes = cached.load()
    if outcomes:
        progress(len(outcomes), len(captures))
    unread = [position for position in range(len(captures)) if position not in outcomes]
    began, size, shelf = time.monotonic(), 0, Shelf()
    if unread:
        with closing(_outcomes([captures[i] for i in unread], workers, names)) as completed:
            for position in unread:
                outcomes[position] = outcome = next(completed)
                size += outcome.summary.digest[0] if outcome.summary else 0
                if len(captures) > 1 and (size > _MOST_OPEN_BYTES or len(captures) > _MOST_OPEN):
                    outcomes[position] = outcome._replace(opened=None)
                if outcome.summary and len(captures) > _MOST_IN_MEMORY and os.name == "posix":
                    _shelve(outcome.summary, shelf)
                progress(len(outcomes), len(captures))
                del outcome  # or it would stay open while the next is read
                if len(outcomes) % _CAPTURES_PER_COLLECTION == 0:
                    gc.collect(0 if len(outcomes) % _CAPTURES_PER_FULL_COLLECTION else 2)
            next(completed, None)  # so that the workers end of their own accord
    in_order = [outcomes[position] for position in range(len(captures))]
    if any(not outcomes[position].problems for position in unread):
        cached.store(in_order, time.monotonic() - began)
    return in_order


def _outcomes(
    captures: Sequence[CaptureFiles], workers: Workers, names: str
) -> Generator[Outcome, None, None]:
    reduce = partial(_reduce_and_pack if len(captures) > 1 else reduce_files, names=names)
    with workers.pool(len(captures)) as pool:
        if pool is None:
            yield from _sharing(reduce(files, workers.threads) for files in captures)
            return
        for_sending = partial(_closed, partial(reduce, threads=1))
        waiting = deque(submit(pool, for_sending, files) for files in captures)
        try:
            if is_dask(pool):
                yield from _shared_on_workers(pool, waiting, captures)
            else:
                yield from _sharing(_outcome(waiting, files) for files in captures)
        finally:
            for future in waiting:
                future.cancel()


def _reduce_and_pack(files: CaptureFiles, threads: int, names: str) -> Outcome:
    """On the worker, so that less is sent too. For one capture it would only cost time."""
    outcome = reduce_files(files, threads, names)
    planes: Planes = {}
    for core in outcome.summary.cores if outcome.summary else ():
        core.pack(planes)
    if outcome.summary:
        outcome.summary.host.pack(planes)
    return outcome


def _shelve(summary: CaptureSummary, shelf: Shelf) -> None:
    put = cache(shelf.put)  # cores share their equal planes
    for table in (*summary.cores, summary.host):
        for column in table.packed_columns():
            column.shelve(put)


def _closed(reduce: _Reduce, files: CaptureFiles) -> Outcome:
    return reduce(files)._replace(opened=None)


def _outcome(waiting: deque[Any], files: CaptureFiles) -> Any:
    """The next result. Its future is dropped, or that would keep the result's own ops alive."""
    try:
        result = result_of(waiting[0], files.blobs[0].name)
    except UnreadableError as error:
        result = Outcome(None, [error])
    waiting.popleft()
    return result


def _sharing(outcomes: Iterator[Outcome]) -> Iterator[Outcome]:
    common = None

    def shared(outcome: Outcome) -> Outcome:
        nonlocal common
        if outcome.summary and common:
            return outcome._replace(summary=Remainder.of(outcome.summary, common).joined(common))
        common = common or _common(outcome)
        return outcome

    return map(shared, outcomes)


def _shared_on_workers(
    client: Any, waiting: deque[Any], captures: Sequence[CaptureFiles]
) -> Iterator[Outcome]:
    """The first usable capture comes whole. Of the others, workers send only what it lacks."""
    common, files = None, iter(captures)
    while waiting and common is None:
        first = waiting[0]
        yield (outcome := _outcome(waiting, next(files)))
        common = _common(outcome)
    if common is None:
        return
    # Ahead of the captures that still wait, so that workers hold few results.
    soon = partial(client.submit, pure=False, priority=1)
    on_workers = soon(_common, first)
    for _ in range(len(waiting)):
        waiting.append(soon(_remainder, waiting.popleft(), on_workers))
    for own in files:
        remainder, problems = _outcome(waiting, own)[:2]
        yield Outcome(remainder and remainder.joined(common), problems)


def _common(outcome: Outcome) -> Common | None:
    """The programs of a dump have nothing in common."""
    summary = outcome.summary
    return Common.of(summary) if summary and summary.format != PROGRAM_FORMAT else None


def _remainder(outcome: Outcome, common: Common) -> tuple[Remainder | None, list[UnreadableError]]:
    remainder = Remainder.of(outcome.summary, common) if outcome.summary else None
    return remainder, outcome.problems
