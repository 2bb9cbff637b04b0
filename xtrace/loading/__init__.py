"""From paths, URLs or bytes to a `Trace`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from concurrent.futures import Executor
from typing import TYPE_CHECKING

from xtrace import native
from xtrace.errors import ForeignFormatError, UnreadableError, XtraceError
from xtrace.loading import discovery
from xtrace.loading.workers import Progress, default_threads, reduce_all
from xtrace.merge.combine import combine
from xtrace.merge.same_run import split_runs, without_copies
from xtrace.merge.view import View
from xtrace.notes import Note
from xtrace.sources.listing import Source, list_source
from xtrace.sources.names import as_text
from xtrace.topology import declared_cores
from xtrace.wording import count, some

if TYPE_CHECKING:
    from xtrace.trace import Trace

_SOURCE_TYPES = (str, os.PathLike, bytes, bytearray, memoryview)


def load(
    source: Source | Iterable[Source],
    run: str | None = None,
    expect_cores: int | None = None,
    topology: str | None = None,
    *,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Trace:
    """Read all captures of one run.

    Args:
        source: A capture file, a run folder, a logdir, an archive, a URL or bytes, or a list.
        run: Which run, where there are several. By default the newest.
        expect_cores: How many cores the job had, instead of the inferred number.
        topology: The same as a TPU slice name, such as "v3-8".
        jobs: Read this many captures at once in local processes, or one with this many threads.
        executor: Read the captures there: any `concurrent.futures` executor, or a dask client.
        progress: Called with the number of captures read so far and the number in all.

    Raises:
        XtraceError: If there is nothing usable to read. Partial damage is a finding instead.
    """
    declared = declared_cores(expect_cores, topology)
    run = run and as_text(run)
    plan = discovery.plan(_listed(source), run)
    outcomes = reduce_all(plan.captures, jobs, executor, progress)
    from xtrace.trace import Trace

    problems = [problem for outcome in outcomes for problem in outcome.problems]
    captures, copies = without_copies([o.summary for o in outcomes if o.summary])
    if not captures:
        raise _nothing_usable(problems, plan)
    runs = split_runs(captures)
    asked_for = [r for r in runs if run and any(discovery.is_within(c.blob, run) for c in r)]
    chosen = (asked_for or runs)[-1]
    other_runs = [found[0].blob.name for found in reversed(runs) if found is not chosen]

    merged = combine(chosen)
    merged.run = plan.run if len(runs) == 1 else chosen[0].blob.name
    merged.inputs = plan.inputs
    merged.declared_cores, merged.threads = declared, jobs or default_threads()
    merged.problems = [
        p for p in (*plan.problems, *problems) if not isinstance(p, ForeignFormatError)
    ]
    foreign = [str(p) for p in problems if isinstance(p, ForeignFormatError)]
    merged.notes += [Note("foreign-file", text) for text in plan.notes + foreign]
    if (others := other_runs + plan.other_runs) and run is None:
        merged.notes.insert(
            0,
            Note(
                "newest-run",
                f"Using the newest of {len(others) + 1} runs, {merged.run}. "
                f"--run chooses another: {some(others, 3)}.",
            ),
        )
    if copies:
        merged.notes.append(
            Note("copies", f"Left out as {count(len(copies), 'copy', 'copies')}: {some(copies)}.")
        )
    if not native.is_enabled() and any(capture.format == "xplane" for capture in chosen):
        native.warn_once()
    return Trace(View(merged))


def runs(source: Source) -> list[str]:
    """The names of the runs in a logdir, newest first, as `load` takes them."""
    listing = list_source(source, 0)
    if listing.is_single_file:
        return [listing.name]
    return [run.name for run in reversed(discovery.find_runs(listing))]


def _listed(source: Source | Iterable[Source]) -> list[Source]:
    listed = (
        [source]
        if isinstance(source, _SOURCE_TYPES) or not isinstance(source, Iterable)
        else list(source)
    )
    if not listed or not all(isinstance(item, _SOURCE_TYPES) for item in listed):
        raise XtraceError(f"Give a path, a URL, bytes or a list of them, not {repr(source)[:80]}.")
    return listed


def _nothing_usable(problems: list[UnreadableError], plan: discovery.Plan) -> XtraceError:
    if not problems:
        return XtraceError("None of the given files is a capture. Give the folder that holds them.")
    first = problems[0]
    remedy = first.remedy
    if len(problems) > 1:
        remedy += f" {count(len(problems) - 1, 'other file')} cannot be used either."
    if plan.other_runs:
        remedy += f" --run chooses another run: {some(plan.other_runs, 3)}."
    return type(first)(first.name, first.cause, remedy)
