"""The device waits for dispatch."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from xtrace.base.wording import duration
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.causes.waits import waits
from xtrace.store.merge.view import View

_LEAST_DISPATCH_SHARE = 0.1
_MANY_LAUNCHES = 10
_NNX_REMEDY = (
    "nnx.jit walks the whole model at every call: nnx.split it once, and pass its state to "
    "jax.jit. Or wait for no result before the next step is launched."
)


def launch_bound(profile: OpProfile) -> Iterator[Advice]:
    if profile.step and profile.view.basis.has_period:
        yield from _dispatch(profile, profile.step.length_us)


def _dispatch(profile: OpProfile, step_us: float) -> Iterator[Advice]:
    waited, launches = waits(profile.view), _launches_per_step(profile.view)
    is_eager = launches >= _MANY_LAUNCHES
    # Between so many launches, what has no name is the Python that leads to the next one.
    idle_us = waited.dispatch + waited.nnx + (waited.unnamed if is_eager else 0)
    if idle_us < _LEAST_DISPATCH_SHARE * step_us:
        return
    programs = f"{launches:,.0f} programs" if launches >= 1.5 else "the next program"
    remedy = _eager_remedy(profile) if is_eager else _blocking_remedy(profile)
    yield Advice(
        "launch-bound",
        f"The device idles {duration(idle_us)} per step while the host launches {programs}.",
        _NNX_REMEDY if 2 * waited.nnx > idle_us else remedy,
        saving_us=idle_us,
        is_upper_bound=True,
        evidence={"idle_us": idle_us, "launches": launches},
    )


def _eager_remedy(profile: OpProfile) -> str:
    if profile.is_pytorch:
        return "Make the step one graph: call torch_xla.sync() once, and read no value before it."
    return "Put the whole step under one jax.jit, the optimizer's update included."


def _blocking_remedy(profile: OpProfile) -> str:
    calls = ".item() or wait=True" if profile.is_pytorch else "block_until_ready or float()"
    return (
        f"Launch the next step before waiting for this one (no {calls} in the loop), or give "
        "each launch more work: a larger batch, or several steps in one scan."
    )


def _launches_per_step(view: View) -> float:
    counts = [
        np.append(steps, False)[core.summary.launch_step].sum() / steps.sum()
        for core, steps in view.basis.averaged.items()
    ]
    return float(np.mean(counts))
