"""The time in which a core is within a program, but runs no op."""

from __future__ import annotations

from xtrace.analysis.idle import idle_per_step
from xtrace.analysis.split import working_cores
from xtrace.base.arrays import PS_PER_US
from xtrace.base.memo import remembered
from xtrace.store.merge.view import View
from xtrace.store.reduce.idle import BETWEEN_OPS


@remembered
def between_ops_us(view: View) -> float:
    """Per step. A filter on ops leaves it out, since it is no op's."""
    by_cause = {} if view.selection.filters_ops else idle_per_step(view, working_cores(view))
    return by_cause.get(BETWEEN_OPS, 0) / PS_PER_US
