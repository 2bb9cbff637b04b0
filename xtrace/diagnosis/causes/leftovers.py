"""Waits of ops for the host, and large parts of the step that no other piece accounts for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from xtrace.analysis.waits import waits
from xtrace.base.arrays import PS_PER_US
from xtrace.base.wording import duration
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.gaps import between_ops_us
from xtrace.diagnosis.causes.op_profile import OpProfile

_LEAST_INFEED_SHARE = 0.05
_LARGE_SHARE = 0.2
_OF_GAPS = ("launch-bound", "loop-copy", "undonated")


def infeed(profile: OpProfile) -> Iterator[Advice]:
    step, view = profile.step, profile.view
    rows = np.flatnonzero(profile.ops.waits_for_host & profile.unclaimed)
    if step is None or not len(rows):
        return
    group = profile.group(rows, view.op_time / PS_PER_US)
    if (idle_us := min(group.weight, step.idle_us)) >= _LEAST_INFEED_SHARE * step.length_us:
        yield Advice(
            "host-work",
            f"The device waits {duration(idle_us)} per step in an infeed or another op that waits "
            "for the host.",
            "Feed it sooner: load batches ahead, with more workers or less to do for each.",
            group.module,
            group.source,
            idle_us,
            is_upper_bound=True,
            evidence={"host_us": idle_us},
            ops=group.ops,
            is_priced=True,
        )


def leftovers(profile: OpProfile, found: Sequence[Advice]) -> Iterator[Advice]:
    """These rank low, since no fix is known."""
    step, view = profile.step, profile.view
    if step is None or not view.basis.has_period or view.selection.filters_ops:
        return
    least_us, timed = _LARGE_SHARE * step.length_us, [piece for piece in found if piece.saves_time]
    on_cpu = profile.device == "cpu"
    gaps_us = between_ops_us(view)
    if gaps_us >= least_us and not any(piece.code in _OF_GAPS and piece.ops for piece in timed):
        why, remedy = _GAPS.get(profile.device, _GAPS["tpu"])
        message = (
            f"Within its programs, the device runs no op for {duration(gaps_us)} per step. {why}"
        )
        yield _unknown("unexplained-idle", message, remedy, gaps_us)
    is_told = any(
        p.code == "late-core" or profile.ops.is_collective[list(p.ops)].any() for p in timed
    )
    if step.communication_us < least_us or is_told:
        return
    wait_us = float(waits(view).exposed.sum()) / PS_PER_US
    if 2 * wait_us > step.communication_us:
        message = f"In collectives, the cores wait {duration(wait_us)} per step for each other."
        why = " Devices that share a CPU take turns, so this is likely its scheduling."
        remedy = "Judge this on real devices, or with a free CPU core for each device."
        if not on_cpu:
            why = " No core or host stands out."
            remedy = (
                "The table critical_path shows who came last to each collective, and from what."
            )
        yield _unknown("late-core", message + why, remedy, wait_us)
    else:
        moving_us = step.communication_us - wait_us
        yield _unknown(
            "exposed-collective",
            f"Cores spend {duration(moving_us)} per step in collectives with no compute beside them.",
            "Give each device more work for what it sends, or shard over fewer devices.",
            moving_us,
        )


_GAPS = {
    "cpu": (
        "A CPU's ops go on in other threads after their events end.",
        "Record on one core (taskset -c 0) to see which ops those are.",
    ),
    "gpu": (
        "It waits for the host to launch each kernel, or to read the condition of a loop.",
        "Use fewer and larger ops, as with a larger batch, and unroll short loops.",
    ),
    "tpu": (
        "The capture does not say what it waits for.",
        "Look for the ops around the gaps in the table critical_path.",
    ),
}


def _unknown(code: str, message: str, remedy: str, time_us: float) -> Advice:
    evidence = {"time_us": time_us}
    return Advice(
        code,
        message,
        remedy,
        saving_us=time_us,
        is_upper_bound=True,
        evidence=evidence,
        is_minor=True,
    )
