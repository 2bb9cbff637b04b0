"""Communication with nothing beside it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from xtrace.analysis.collectives import waiting_share
from xtrace.base.arrays import Ints, group_rows
from xtrace.base.wording import duration, percent
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.causes.platform import is_amd, is_before_hopper, model
from xtrace.diagnosis.checks.framework import JAX, framework
from xtrace.hlo.collectives import Collective
from xtrace.hlo.scopes.model import BACKWARD, FORWARD

_LEAST_SHARE = 0.05
_NOTEWORTHY_WAIT = 0.1
_MOST_WAIT = 2 / 3  # then the late core is the matter, which `straggler` reports
_ACROSS_SLICES = " across slices"
_OVERLAP = "--xla_tpu_overlap_compute_collective_tc=true"
_FUSING = (
    "--xla_tpu_enable_async_collective_fusion=true "
    "--xla_tpu_enable_async_collective_fusion_multiple_steps=true"
)
_BETWEEN_SLICES = (
    "--xla_tpu_enable_data_parallel_all_reduce_opt=true "
    "--xla_tpu_data_parallel_opt_different_sized_ops=true"
)


def exposed_collective(profile: OpProfile) -> Iterator[Advice]:
    step, view = profile.step, profile.view
    if step is None or step.communication_us < _LEAST_SHARE * step.length_us:
        return
    exposed_us = profile.op_us
    # Time spent waiting for a late core is that core's doing, and no overlap wins it back.
    moving_us = exposed_us * (1 - waiting_share(view))
    rows = np.flatnonzero(profile.ops.is_collective & profile.unclaimed & (exposed_us > 0))
    kinds = profile.ops.collective.take(rows).map(_kind)
    found = [
        (profile.group(rows[own], moving_us), kinds[own[0]]) for own in group_rows(kinds.codes)
    ]
    cover_us = step.compute_us  # no more can be hidden than there is compute to hide it behind
    for group, kind in sorted(found, key=lambda each: -each[0].weight):
        saving_us, alone_us = min(group.weight, cover_us), float(exposed_us[group.rows].sum())
        waited = 1 - group.weight / alone_us
        if saving_us < _LEAST_SHARE * step.length_us or waited > _MOST_WAIT:
            continue
        cover_us -= saving_us
        message = f"Cores spend {duration(alone_us)} in {kind} with no compute beside it"
        if waited >= _NOTEWORTHY_WAIT:
            message += f", {percent(waited)} of it waiting for a late core"
        if saving_us < group.weight:
            message += f"; only {duration(saving_us)} of compute is left to hide it"
        yield Advice(
            "exposed-collective",
            f"{message}.",
            _remedy(profile, kind, np.array(group.rows)),
            group.module,
            group.source if group.module else "",
            saving_us,
            is_upper_bound=True,
            evidence={"exposed_us": alone_us, "wait_us": alone_us - group.weight},
            ops=group.ops,
        )


def _kind(collective: Collective | None) -> str:
    if collective is None:
        return ""
    return collective.kind + _ACROSS_SLICES if collective.crosses_slices else collective.kind


def _remedy(profile: OpProfile, kind: str, rows: Ints) -> str:
    if kind.endswith(_ACROSS_SLICES):
        less = "Keep only data parallelism across slices, and accumulate gradients before the sum."
        is_sum = kind.startswith("all-reduce")
        return f'{less} If unset, try LIBTPU_INIT_ARGS="{_BETWEEN_SLICES}".' if is_sum else less
    ops = profile.ops.take(rows)
    is_sum = kind in ("all-reduce", "reduce-scatter")
    is_forward = set(ops.phase.values) == {FORWARD}
    # Only JAX always names the backward pass, so elsewhere a training step can lack one.
    may_train = framework(profile.view) != JAX or BACKWARD in profile.ops.phase.values
    may_sum_gradients = is_sum and may_train and not is_forward
    if may_sum_gradients:
        less = "If it sums gradients, use a larger batch per device. If not, shard the model less."
    elif is_sum:
        less = "Shard the layers whose results it sums over fewer devices."
    else:
        less = "Give each device a larger batch, or shard over fewer devices."
    # From Hopper on, the compiler runs that scheduler unasked.
    if profile.device == "gpu" and (is_before_hopper(profile) or is_amd(profile)):
        return f"If unset, try XLA_FLAGS=--xla_gpu_enable_latency_hiding_scheduler=true. {less}"
    is_synchronous = profile.device == "tpu" and not any(ops.start_op.values)
    if (
        is_synchronous
        and (may_sum_gradients or not is_sum)
        and (flags := _tpu_flags(profile, kind))
    ):
        return f'It runs synchronously: try LIBTPU_INIT_ARGS="{flags}". {less}'
    return less


def _tpu_flags(profile: OpProfile, kind: str) -> str:
    """Only a v5e or a v6e fuses collectives with compute. A 7x gives them to its SparseCores."""
    own, chip = kind.replace("-", "_"), model(profile)
    asynchronous = f"--xla_enable_async_{own}=true"
    if kind == "collective-permute":
        return asynchronous
    if kind in ("all-gather", "all-reduce") and "Lite" in chip:
        fused = f"--xla_tpu_enable_async_collective_fusion_fuse_{own}=true"
        return f"{asynchronous} {_OVERLAP} {_FUSING} {fused}"
    is_older = chip.startswith(("TPU v4", "TPU v5"))
    return f"{asynchronous} {_OVERLAP}" if kind == "all-gather" and is_older else ""
