"""The device runs very many tiny ops."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from xtrace.base.arrays import PS_PER_US
from xtrace.base.wording import count, duration
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.gaps import between_ops_us
from xtrace.diagnosis.causes.op_profile import OpProfile

_MANY_OPS = 1000
_TINY_US = 5
_LEAST_TINY_SHARE = 0.25


def tiny_ops(profile: OpProfile) -> Iterator[Advice]:
    if not profile.step or not profile.view.basis.has_period:
        return
    view, step_us = profile.view, profile.step.length_us
    is_tiny = view.op_time / PS_PER_US < _TINY_US * view.op_executions
    is_tiny &= profile.unclaimed & profile.ops.is_compute & ~profile.ops.is_control_flow
    executions = float(view.op_executions[is_tiny].sum())
    if executions < max(_MANY_OPS, view.op_executions.sum() / 2):
        return
    group = profile.group(np.flatnonzero(is_tiny), profile.op_us)
    gaps_us = between_ops_us(view)
    saving_us = group.weight + gaps_us - float(np.nansum(profile.floor_us[group.rows]))
    if saving_us >= _LEAST_TINY_SHARE * step_us:
        how = "one op on the stacked tensors" if profile.is_pytorch else "jax.vmap"
        yield Advice(
            "launch-bound",
            f"A step has {executions:,.0f} executions of {count(len(group.ops), 'op')}, each under "
            f"{_TINY_US} us. They take {duration(group.weight)}, and the gaps between ops {duration(gaps_us)}.",
            f"Give each op more work: replace a loop over examples or small arrays with {how}, "
            "or use a larger batch.",
            group.module,
            group.source,
            saving_us,
            is_upper_bound=True,
            evidence={"executions": executions, "op_us": group.weight, "idle_us": gaps_us},
            ops=group.ops,
        )
