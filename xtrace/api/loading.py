"""From paths, URLs or bytes to a `Trace`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING, Any

from xtrace.analysis.serving import Tokens, tokens_by_series
from xtrace.api.lowered import Lowered, compile_lowered
from xtrace.base import native
from xtrace.base.errors import IncompleteTraceWarning, XtraceError
from xtrace.base.urls import without_secrets
from xtrace.base.wording import printable
from xtrace.hlo.cost import peaks
from xtrace.hlo.naming.named import AUTO, NAMES
from xtrace.inputs.discovery.survey import Survey, survey
from xtrace.inputs.sources.listing import Source
from xtrace.inputs.sources.names import as_text
from xtrace.inputs.topology import declared_cores
from xtrace.store.backends.ops import WHOLE_PROGRAMS
from xtrace.store.merge.combine import combine
from xtrace.store.merge.view import whole_view
from xtrace.store.reading import Progress, reduce_all
from xtrace.store.runs.choice import list_runs, read_run
from xtrace.store.workers import Workers

if TYPE_CHECKING:
    from xtrace.reports import Memory
    from xtrace.trace import Trace

_SOURCE_TYPES = (str, os.PathLike, bytes, bytearray, memoryview)
_MOST_WARNED_OF = 3
_LEAST_QUICK_BYTES = 16 << 20


def load(
    source: Source | Iterable[Source] | Lowered,
    run: str | None = None,
    expect_cores: int | None = None,
    topology: str | None = None,
    *,
    jobs: int | None = None,
    executor: Executor | str | None = None,
    progress: Progress | None = None,
    names: str = AUTO,
    peak_flops: float | None = None,
    peak_bandwidth: float | None = None,
    tokens: Tokens | None = None,
) -> Trace:
    """Read all captures of one run.

    Args:
        source: A capture file, a run folder, a logdir, an archive, a URL or bytes, or a list.
            A compiler's dump folder, or HLO as text or protobuf, gives programs without times. So does
            `jax.jit(step).lower(...)`, which is compiled here and never run.
        run: Which run, where there are several. By default the newest.
        expect_cores: How many cores the job had, instead of the inferred number.
        topology: The same as a TPU slice name, such as "v3-8".
        jobs: Read this many captures at once in local processes, or one with this many threads.
        executor: Read the captures there: any `concurrent.futures` executor, a dask client, or
            the address of a dask scheduler.
        progress: Called with the number of captures read so far and the number in all.
        names: Where modules come from: "scopes", the Python "stack", or with "auto" the scopes
            and, where they say little, the stack as well.
        peak_flops: One core's peak in FLOP/s, instead of what the capture tells, if anything.
        peak_bandwidth: The same for its main memory, in bytes per second.
        tokens: How many the whole job handles in one step, or a dict with that for each series.

    Raises:
        XtraceError: If there is nothing usable to read. Partial damage is a finding instead.

    Warns:
        UserWarning: Once, if there is an error among the findings, such as missing cores.
    """
    trace = read(
        source,
        run=run,
        expect_cores=expect_cores,
        topology=topology,
        jobs=jobs,
        executor=executor,
        progress=progress,
        names=names,
        peak_flops=peak_flops,
        peak_bandwidth=peak_bandwidth,
        tokens=tokens,
    )
    _warn_of_errors(trace)
    return trace


def _warn_of_errors(trace: Trace) -> None:
    """A table has no place for findings, so this is the only word that its reader gets."""
    from xtrace.diagnosis import checks
    from xtrace.trace import whole_of

    if errors := checks.errors(whole_of(trace)):
        listed = " ".join(f"{error.code}: {error.message}" for error in errors[:_MOST_WARNED_OF])
        text = f"{trace.run}: {listed} trace.findings() lists every finding, with its remedy."
        warnings.warn(printable(text), IncompleteTraceWarning, stacklevel=3)


def memory_report(
    source: Source | Iterable[Source] | Lowered,
    depth: int | None = None,
    fold: bool = True,
    space: int = 0,
    capacity: int | None = None,
    **options: Any,
) -> Memory:
    """The same as `load(source, **options).memory_report(depth, fold, space, capacity)`.

    From 16 MiB on it is quicker, because it reads only which programs ran and not their ops. It then
    cannot say how much time a checkpoint would cost.
    """
    # The times of this trace mean nothing, so it must not leave this function.
    return read(source, by_op=False, **options).memory_report(depth, fold, space, capacity)


def read(
    source: Source | Iterable[Source] | Lowered | Survey,
    *,
    by_op: bool = True,
    run: str | None = None,
    expect_cores: int | None = None,
    topology: str | None = None,
    jobs: int | None = None,
    executor: Executor | str | None = None,
    progress: Progress | None = None,
    names: str = AUTO,
    peak_flops: float | None = None,
    peak_bandwidth: float | None = None,
    tokens: Tokens | None = None,
) -> Trace:
    """`load` without its warning, for callers that report the findings themselves."""
    from xtrace.trace import Trace

    if names not in NAMES:
        raise XtraceError(f"names must be one of {', '.join(NAMES)}, not {repr(names)[:80]}.")
    declared = declared_cores(expect_cores, topology)
    given_peaks = peaks.given(peak_flops, peak_bandwidth)
    compiled = None
    if isinstance(source, Lowered):
        compiled = compile_lowered(source)
        source = compiled.program
    found = source if isinstance(source, Survey) else survey(listed(source))
    # Only ops can match a dump.
    is_by_op = by_op or found.has_dump or found.stored_bytes < _LEAST_QUICK_BYTES
    naming = names if is_by_op else WHOLE_PROGRAMS
    workers = Workers(jobs, executor)
    reduce = partial(reduce_all, workers=workers, progress=progress, names=naming)
    chosen = read_run(found, run and as_text(run), reduce)
    merged = combine(chosen.captures)
    if declared is not None:
        merged.require_times("cores to count")
    merged.run, merged.inputs, merged.problems = chosen.name, found.local_inputs, chosen.problems
    merged.declared_cores, merged.threads = declared, workers.threads
    merged.given_peaks, merged.tokens = given_peaks, tokens_by_series(merged, tokens)
    merged.names, merged.scanned_by, merged.workers = names, naming, workers
    for position, capture in enumerate(merged.captures):
        if capture.blob.name in chosen.opened:
            merged.opened[position] = chosen.opened[capture.blob.name]
    merged.notes[:0] = chosen.notes
    if compiled:
        merged.run, merged.capacity_bytes = merged.ops.program[0].name, compiled.capacity_bytes
        merged.refusal = compiled.refusal
    if not native.is_enabled() and any(capture.format == "xplane" for capture in chosen.captures):
        native.warn_once()
    return Trace(whole_view(merged))


def runs(source: Source | Iterable[Source]) -> list[str]:
    """The names of the runs in a logdir, or in whatever else `load` takes, newest first."""
    return runs_of(survey(listed(source)))


def runs_of(found: Survey) -> list[str]:
    reduce = partial(reduce_all, workers=Workers())
    return list_runs(found, reduce)


def listed(source: Source | Iterable[Source]) -> list[Source]:
    sources = (
        [source]
        if isinstance(source, _SOURCE_TYPES) or not isinstance(source, Iterable)
        else list(source)
    )
    if not sources or not all(isinstance(item, _SOURCE_TYPES) for item in sources):
        raise XtraceError(
            f"Give a path, a URL, bytes or a list of them, not {without_secrets(repr(source))[:80]}. "
            "For a JAX function, give what `jax.jit(step).lower(...)` returns."
        )
    return sources
