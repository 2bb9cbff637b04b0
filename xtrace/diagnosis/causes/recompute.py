"""Checkpointing while memory is, or may be, to spare."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from xtrace.base.byte_sizes import size_text
from xtrace.base.wording import duration
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.causes.peak import free_bytes
from xtrace.diagnosis.causes.platform import worded
from xtrace.hlo.frames import Frame, Stack, users_frame
from xtrace.hlo.kinds import MATMUL, kind_of
from xtrace.hlo.libraries import is_library
from xtrace.hlo.scopes.model import RECOMPUTE

_LEAST_SHARE = 0.05
# Where nothing tells what is free, more than half of a small accelerator is not worth a try.
_MOST_UNCHECKED_BYTES = 8 << 30
_MOST_STACKS = 50
_CHECKPOINT_NAMES = ("/remat2", "/checkpoint")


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
    free = free_bytes(profile.view)
    needed = _results_bytes(profile, group.ops, _MOST_UNCHECKED_BYTES if free is None else free)
    if needed is None:
        return
    remedy = _remedy(profile, group.ops)
    evidence = {"recompute_us": group.weight, "needed_bytes": needed}
    if free is None:
        room = ", and the capacity is unknown"
        remedy = f"If they fit, {remedy[0].lower()}{remedy[1:]}"
    else:
        room, evidence["free_bytes"] = f"; {size_text(free)} is free", free
    if profile.device == "cpu":
        remedy += " Measure it: on a CPU, keeping them often costs more."
    yield Advice(
        "recompute",
        f"The backward pass spends {duration(group.weight)} computing activations again. Keeping "
        f"them takes at most {size_text(needed)} per device{room}.",
        remedy,
        group.module,
        _checkpoint_line(profile, group.ops) or group.source,
        group.weight,
        is_upper_bound=free is None,
        evidence=evidence,
        ops=group.ops,
    )


def _remedy(profile: OpProfile, rows: Sequence[int]) -> str:
    ops = filter(None, map(profile.instruction, rows[:_MOST_STACKS]))
    policy = ", or save matmuls with policy=jax.checkpoint_policies.dots_saveable"
    if not any(kind_of(op) == MATMUL for op in ops):
        policy = ", or save more with its policy"
    return worded(
        profile,
        "Turn gradient checkpointing off there, or apply it to only some of the layers.",
        jax=f"Remove jax.checkpoint (remat) there{policy}.",
    )


def _checkpoint_line(profile: OpProfile, rows: Sequence[int]) -> str:
    """Where the checkpointed function is called, or else the deepest line that all of it is under."""
    ops = [op for op in map(profile.instruction, rows[:_MOST_STACKS]) if op and op.stack]
    if not ops or ops[0].computation is None:
        return ""
    program, stacks = ops[0].computation.program, [op.stack for op in ops]
    origins = (origin for part in program.computations.values() for origin in part.origins)
    marked = {o.frame_id for o in origins if o.label.op_name.endswith(_CHECKPOINT_NAMES)}
    calls = {users_frame(program.frames.stack(frame_id)) for frame_id in marked}
    # A frame that recurs in a stack is a wrapper around every layer.
    own = [f for f in stacks[0] if not is_library(f.file) and stacks[0].count(f) == 1]
    found = [f for f in own if f in calls] or [f for f in own if _is_above_most(f, stacks)]
    return found[0].place if found else ""


def _is_above_most(frame: Frame, stacks: Sequence[Stack]) -> bool:
    """A few ops have the stack of a forward op that the compiler merged them with."""
    return sum(frame in stack for stack in stacks) >= 0.9 * len(stacks)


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
