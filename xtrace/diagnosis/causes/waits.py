"""The idle time of the mean step, sorted by who is to blame. No cause is in two of the lists."""

from __future__ import annotations

import re
from typing import NamedTuple

from xtrace.analysis.idle import idle_per_step
from xtrace.analysis.split import working_cores
from xtrace.base.arrays import PS_PER_US
from xtrace.base.memo import remembered
from xtrace.diagnosis.checks.speed import tracing_annotations
from xtrace.store.merge.view import View
from xtrace.store.reduce.idle import ANNOTATION, BETWEEN_OPS, PYTHON, UNEXPLAINED
from xtrace.store.reduce.model import Cause
from xtrace.store.reduce.origins import without_variant

# The Python tracer gives only a file's name. These are JAX's own, on the way to a launch.
_LAUNCHING_FRAME = re.compile(
    r"^jaxlib\.|^block_until_ready |^try_to_block "
    r"|\((api_util|dispatch|partial_eval|pjit|pxla|traceback_util|tree_util)\.py:"
)
_NNX_FRAME = re.compile(
    r"\((compilation|graphlib|extract)\.py:|^\w*(flatten|split|merge)\w* \(graph\.py:"
)


class HostWaits(NamedTuple):
    """In microseconds per step. Compiles are in none of these, since they have a finding."""

    dispatch: float
    nnx: float  # `nnx.jit` takes the model apart for a launch, and puts it together again
    between_ops: float  # within a program
    unnamed: float  # under no annotation, or under one that spans the whole step
    tracing: float  # a lazy framework builds the next graph
    named: dict[Cause, float]


@remembered
def waits(view: View) -> HostWaits:
    spanning = {name for core in view.cores for name in core.summary.launching_annotations}
    traced = tracing_annotations(view)
    dispatch = nnx = between_ops = unnamed = tracing = 0.0
    named = {}
    by_cause = {} if view.selection.filters_ops else idle_per_step(view, working_cores(view))
    for cause, picoseconds in by_cause.items():
        time, annotation = picoseconds / PS_PER_US, cause.name if cause.kind == ANNOTATION else None
        is_step = annotation and without_variant(annotation) in view.merged.series
        if cause.kind == "dispatch" or (
            cause.kind == PYTHON and _LAUNCHING_FRAME.search(cause.name)
        ):
            dispatch += time
        elif cause.kind == PYTHON and _NNX_FRAME.search(cause.name):
            nnx += time
        elif cause == BETWEEN_OPS:
            between_ops += time
        elif cause == UNEXPLAINED or annotation in spanning or is_step:
            unnamed += time
        elif annotation in traced:
            tracing += time
        elif cause.kind != "compile" and time > 0:
            named[cause] = time
    return HostWaits(dispatch, nnx, between_ops, unnamed, tracing, named)
