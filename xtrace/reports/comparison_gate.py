"""The pairs of runs that the gate refuses, because passing them would prove nothing."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from xtrace.analysis.census import is_one_whole_mesh
from xtrace.analysis.diff import like_with_like
from xtrace.analysis.steps import periods
from xtrace.base.errors import XtraceError
from xtrace.base.wording import count, some
from xtrace.diagnosis import checks
from xtrace.store.merge.view import View
from xtrace.store.reduce.model import FoundBy

_SIDES = ("old", "new")
# With these, the slowest core may be the one that is absent.
_HIDING_CORES = ("damaged-capture", "missing-cores")


def require_comparable(views: tuple[View, View], wholes: tuple[View, View]) -> None:
    """`wholes` are the same runs without filters."""
    views[1].merged.require_times("steps for --fail-over to compare")
    if reason := next(_reasons(views, wholes), None):
        raise XtraceError(f"--fail-over cannot judge these runs. {reason}")


def _reasons(views: tuple[View, View], wholes: tuple[View, View]) -> Iterator[str]:
    old, new = views
    for side, view in zip(_SIDES, like_with_like(old, new), strict=True):
        if not len(periods(view)):
            yield (
                f"The {side} run, {view.merged.run}, has no step time, because no complete step "
                "is followed by another. Capture at least three steps."
            )
    if old.selection == new.selection and _recordings(old) == _recordings(new):
        yield (
            f"Both are the same recording, {new.merged.run}. Give two runs; for those of one "
            "logdir, name the older with --old-run."
        )
    for side, whole in zip(_SIDES, wholes, strict=True):
        for error in checks.errors(whole):
            if error.code in _HIDING_CORES:
                yield f"The {side} run has {error.code}: {error.message} {error.remedy}"
    was, now = (sum(core.computed for core in view.cores) for view in views)
    if was != now and not all(map(is_one_whole_mesh, wholes)):
        yield (
            f"The old run has {count(was, 'core')} and the new has {now}. Give all files of both "
            "runs, or choose the same cores with --core."
        )
    for side, view, other in zip(_SIDES, views, views[::-1], strict=True):
        if view.basis.series not in other.by_series and not _is_one_step_found_two_ways(old, new):
            yield (
                f"The {side} run's steps are {view.basis.series}, and the other has only "
                f"{some(list(other.by_series))}. Record the same kind of step under one name, or "
                "choose one that both have with --series."
            )


def _recordings(view: View) -> set[tuple[object, ...]]:
    """Equal for a capture and its copy, packed or not."""
    return {(capture.digest, capture.start_ns) for capture in view.merged.captures}


def _is_one_step_found_two_ways(old: View, new: View) -> bool:
    """A step that the job does not mark is named after its program."""
    kinds = (view.merged.series[view.basis.series or ""].found_by for view in (old, new))
    is_named_by_job = [kind in (FoundBy.MARKERS, FoundBy.ANNOTATION) for kind in kinds]
    return sum(is_named_by_job) == 1 and _main_program(old) == _main_program(new)


def _main_program(view: View) -> str:
    names = view.merged.ops.program.map(lambda key: key.name)
    return names.values[int(np.argmax(np.bincount(names.codes, view.op_time)))]
