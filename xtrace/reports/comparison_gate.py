"""The gate on two runs, and the pairs that it refuses because passing them would prove nothing."""

from __future__ import annotations

import math
from collections.abc import Iterator

from xtrace.analysis.diff import ROUNDING
from xtrace.base.byte_sizes import size_text
from xtrace.base.errors import XtraceError
from xtrace.base.wording import count, some
from xtrace.reports.comparison_pair import NAMES, Pair
from xtrace.reports.comparison_sides import Side
from xtrace.reports.step_change import Gate, StepChange

_DAMAGE = "damaged-capture"
# With these, the slowest core may be the one that is absent.
_HIDING_CORES = (_DAMAGE, "missing-cores")


def gate(pair: Pair, threshold: float | None, memory: float | None) -> Gate:
    given = [share for share in (threshold, memory) if share is not None]
    if not given or not all(isinstance(s, int | float) and 0 <= s < math.inf for s in given):
        raise XtraceError("Give the gate a share such as 0.05: for the step, as memory=, or both.")
    verdicts = [
        *([] if threshold is None else [_on_step(pair, threshold)]),
        *([] if memory is None else [_on_memory(pair, memory)]),
    ]
    failed = any(verdict.failed for verdict in verdicts)
    message = " ".join(each.message for each in verdicts if each.message and each.failed == failed)
    return Gate(threshold, failed, message, memory)


def _on_step(pair: Pair, threshold: float) -> Gate:
    for reason in (*_without_steps(pair), *_same_recording(pair), *unlike_jobs(pair)):
        raise XtraceError(f"--fail-over cannot judge these runs. {reason}")
    main = StepChange.of(*pair.main)
    # A rare series with one period on a side has no noise to judge it by.
    others = [change for change in pair.changes.values() if not math.isnan(change.mean.noise_us)]
    names_series = max(side.about.series_count for side in pair.sides) > 1
    return Gate.of([main, *others], threshold, names_series)


def _on_memory(pair: Pair, threshold: float) -> Gate:
    """On the largest peak of each run, whichever program has it. A peak has no noise."""
    for reason in (*_without_peak(pair), *_errors(pair, (_DAMAGE,))):
        raise XtraceError(f"--fail-memory-over cannot judge these runs. {reason}")
    was, now = (side.figures.peaks[0].peak_bytes for side in pair.sides)
    if now <= was * (1 + threshold + ROUNDING):
        return Gate(None, False, "", threshold)
    growth = f"by {now / was - 1:,.1%}, " if was else ""
    span = f"from {size_text(was)} to {size_text(now)}"
    message = f"The peak of memory grew {growth}more than {100 * threshold:g}%: {span}."
    return Gate(None, True, message, threshold)


def _named(pair: Pair) -> Iterator[tuple[str, Side]]:
    return zip(NAMES, pair.sides, strict=True)


def _without_peak(pair: Pair) -> Iterator[str]:
    for name, side in _named(pair):
        if side.about.lacks_main_peak or not side.figures.peaks:
            yield (
                f"The {name} run, {side.run}, has no peak for its main program. `xtrace memory` "
                "says why."
            )


def _without_steps(pair: Pair) -> Iterator[str]:
    if not pair.has_times:
        yield (
            "They are programs without times, so there are no steps. Give a profiler's captures, "
            "or gate on the peak with --fail-memory-over."
        )
    for (name, side), series in zip(_named(pair), pair.main, strict=True):
        if not (series and series.periods_us):
            yield (
                f"The {name} run, {side.run}, has no step time, because no complete step is "
                "followed by another. Capture at least three steps."
            )


def _same_recording(pair: Pair) -> Iterator[str]:
    old, new = (side.about for side in pair.sides)
    if (old.recording, old.filter) == (new.recording, new.filter):
        yield (
            f"Both are the same recording, {pair.new.run}. Give two runs; for those of one "
            "logdir, name the older with --old-run."
        )


def _errors(pair: Pair, codes: tuple[str, ...]) -> Iterator[str]:
    for name, side in _named(pair):
        for error in (finding for finding in side.findings if finding.code in codes):
            yield f"The {name} run has {error.code}: {error.message} {error.remedy}"


def unlike_jobs(pair: Pair) -> Iterator[str]:
    """The reasons why the steps of the two may not be those of the same job."""
    yield from _errors(pair, _HIDING_CORES)
    was, now = (side.about.selected_cores for side in pair.sides)
    if was != now and not all(side.about.is_one_whole_mesh for side in pair.sides):
        yield (
            f"The old run has {count(was, 'core')} and the new has {now}. Give all files of both "
            "runs, or choose the same cores with --core."
        )
    for (name, side), other in zip(_named(pair), pair.sides[::-1], strict=True):
        is_alone = side.main and other.main and side.main.step.series not in other.series
        if side.main and is_alone and not _is_one_step_found_two_ways(pair):
            yield (
                f"The {name} run's steps are {side.main.step.series}, and the other has only "
                f"{some(list(other.series))}. Record the same kind of step under one name, or "
                "choose one that both have with --series."
            )


def _is_one_step_found_two_ways(pair: Pair) -> bool:
    """A step that the job does not mark is named after its program."""
    old, new = (side.figures.series[0] for side in pair.sides)
    return old.is_named_by_job != new.is_named_by_job and old.main_program == new.main_program
