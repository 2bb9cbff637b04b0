"""Baselines, and the history of many runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from xtrace.api.loading import listed, read, runs_of
from xtrace.base.errors import BaselineError, UnreadableError, XtraceError
from xtrace.inputs import baseline_file
from xtrace.inputs.discovery.survey import survey
from xtrace.inputs.sources.blob import Blob
from xtrace.inputs.sources.listing import Source
from xtrace.inputs.topology import declared_cores
from xtrace.reports.comparison_sides import Baseline, Side, TraceSide, side_of, with_declared_cores
from xtrace.reports.history import Entry, History
from xtrace.trace import Trace, view_of, whole_of

Run = Trace | Baseline


def load_baseline(
    source: Source, expect_cores: int | None = None, topology: str | None = None
) -> Baseline:
    """Read what `xtrace.export(trace, "baseline", out)` wrote, for `diff`, `compare` or `history`.

    `expect_cores` and `topology` are those of `load`.
    """
    blob, *others = baseline_file.baselines_in(listed([source])[0])
    if others:
        remedy = f"Give one of them, such as {others[-1].name}."
        raise UnreadableError(blob.folder, f"it holds {len(others) + 1} baselines", remedy)
    return _baseline(blob, declared_cores(expect_cores, topology))


def history(
    sources: Run | Source | Iterable[Run | Source],
    select: Mapping[str, Any] | None = None,
    **options: Any,
) -> History:
    """The step, MFU and peak of each run, and where they moved. Its `table` has a row for each.

    Args:
        sources: Traces, baselines, or what `load` and `load_baseline` take, in their order. A
            logdir gives all its runs, the oldest first, and a folder of baselines all of those.
        select: The arguments of `Trace.select`, for each run.
        options: Passed on to `load`.
    """
    is_one = isinstance(sources, Run | str | bytes) or not isinstance(sources, Iterable)
    given: Any = [sources] if is_one else sources

    def entries() -> Iterator[Entry]:
        for source in given:
            found = [(source.run, source)] if isinstance(source, Run) else _runs(source, options)
            for name, run in found:
                if isinstance(run, XtraceError):
                    yield Entry(name, run)
                else:
                    side = _small(run.select(**select or {}), name)
                    yield Entry(name or side.run, side)

    report = History(entries())
    if not len(report.table):
        raise XtraceError("Give at least one run or baseline.")
    return report


def _runs(source: Source, options: dict[str, Any]) -> Iterator[tuple[str, Run | XtraceError]]:
    """One at a time. A run that cannot be read is an error only if it is all that was given."""
    try:
        found = survey(listed([source]))
        names = [options["run"]] if options.get("run") else runs_of(found)[::-1]
        if len(names) == 1:
            yield found.name, read(found, **options)
            return
    except BaselineError:
        declared = declared_cores(options.get("expect_cores"), options.get("topology"))
        for blob in baseline_file.baselines_in(source):
            yield blob.name, _baseline(blob, declared)
        return
    for name in names:
        try:
            yield name, read(found, **{**options, "run": name})
        except UnreadableError as error:
            yield name, error


def _baseline(blob: Blob, cores: int | None) -> Baseline:
    return Baseline(with_declared_cores(baseline_file.read(blob), cores), blob.name)


def _small(run: Run, name: str) -> Side:
    """So that only one trace is held at a time."""
    if isinstance(run, Baseline):
        return side_of(run)
    return Side(TraceSide(view_of(run), whole_of(run)).stored(), name)
