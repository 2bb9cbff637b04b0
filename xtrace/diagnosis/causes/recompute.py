"""Checkpointing while memory is, or may be, to spare."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from xtrace.analysis.device_memory import device_memory
from xtrace.analysis.peaks import largest_peak
from xtrace.base.byte_sizes import size_text
from xtrace.base.wording import duration
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.hlo.scopes.model import RECOMPUTE
from xtrace.store.merge.view import View

_LEAST_SHARE = 0.05
_USABLE_SHARE = 0.9  # of the capacity, as memory fragments
# Where nothing tells what is free, more than half of a small accelerator is not worth a try.
_MOST_UNCHECKED_BYTES = 8 << 30
_JAX_REMEDY = (
    "Remove jax.checkpoint (remat) there, or save matmuls with "
    "policy=jax.checkpoint_policies.dots_saveable."
)
_PYTORCH_REMEDY = "Turn gradient checkpointing off there, or apply it to only some of the layers."


def recompute(profile: OpProfile) -> Iterator[Advice]:
    if profile.step is None or not profile.view.basis.is_per_step:
        return
    ops = profile.ops
    # The compiler makes its own clones only when the program would not fit without them.
    is_asked_for = ops.phase.equals(RECOMPUTE) & ops.op.where(lambda name: ".remat" not in name)
    chosen = is_asked_for & ops.is_compute & profile.unclaimed & (profile.op_us > 0)
    group = profile.group(np.flatnonzero(chosen), profile.op_us)
    if group.weight < _LEAST_SHARE * profile.step.length_us:
        return
    free = _free_bytes(profile.view)
    needed = _results_bytes(profile, group.ops, _MOST_UNCHECKED_BYTES if free is None else free)
    if needed is None:
        return
    remedy = _PYTORCH_REMEDY if profile.is_pytorch else _JAX_REMEDY
    evidence = {"recompute_us": group.weight, "needed_bytes": needed}
    if free is None:
        room = ", and the capacity is unknown"
        remedy = f"If they fit, {remedy[0].lower()}{remedy[1:]}"
    else:
        room, evidence["free_bytes"] = f"; {size_text(free)} is free", free
    yield Advice(
        "recompute",
        f"The backward pass spends {duration(group.weight)} computing activations again. Keeping "
        f"them takes at most {size_text(needed)} per device{room}.",
        remedy,
        group.module,
        group.source,
        group.weight,
        is_upper_bound=free is None,
        evidence=evidence,
        ops=group.ops,
    )


def _results_bytes(profile: OpProfile, rows: Sequence[int], most: int) -> int | None:
    """Of all that these ops give in a step. None if that is unknown, or more than `most`."""
    executions = profile.view.op_executions / profile.ops.kernels
    size = 0
    for row in rows:
        if (instruction := profile.instruction(row)) is None:
            return None
        size += round(instruction.shape.padded_bytes * executions[row])
        if size > most:
            return None
    return size


def _free_bytes(view: View) -> int | None:
    """On the fullest device."""
    program = largest_peak(view)
    free = []
    for device in device_memory(view).records():
        used = device["peak_bytes"] or (program and program.allocated_bytes)
        if used and device["capacity_bytes"]:
            free.append(max(int(_USABLE_SHARE * device["capacity_bytes"]) - used, 0))
    return min(free, default=None)
