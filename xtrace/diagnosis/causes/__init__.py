"""What could be better, with the evidence, a saving and a remedy. See docs/advice.md."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from xtrace.analysis.split import step_split
from xtrace.base.arrays import PS_PER_US
from xtrace.base.memo import remembered
from xtrace.diagnosis.causes.advice import Advice, AdvisedOp
from xtrace.diagnosis.causes.below_floor import below_floor
from xtrace.diagnosis.causes.data_movement import data_movement
from xtrace.diagnosis.causes.exposed_collective import exposed_collective
from xtrace.diagnosis.causes.host_work import host_work
from xtrace.diagnosis.causes.kernel_wait import kernel_wait
from xtrace.diagnosis.causes.launch_bound import launch_bound
from xtrace.diagnosis.causes.loop_stacking import loop_stacking
from xtrace.diagnosis.causes.materialized_attention import materialized_attention
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.causes.padding import padding
from xtrace.diagnosis.causes.recompute import recompute
from xtrace.diagnosis.causes.resharding import resharding
from xtrace.diagnosis.causes.tiny_ops import tiny_ops
from xtrace.diagnosis.causes.undonated import undonated
from xtrace.diagnosis.causes.wide_dtype import wide_dtype
from xtrace.store.merge.view import View

Pattern = Callable[[OpProfile], Iterator[Advice]]
_MOST_NAMED_OPS = 10

# An earlier pattern has the first claim on an op's time, so the more specific ones come first.
PATTERNS: tuple[Pattern, ...] = (
    undonated,
    wide_dtype,
    materialized_attention,
    resharding,
    loop_stacking,
    data_movement,
    kernel_wait,
    padding,
    recompute,
    exposed_collective,
    host_work,
    launch_bound,
    tiny_ops,
    below_floor,
)


@remembered
def advise(view: View) -> list[Advice]:
    """The largest saving of time first, then the largest of memory."""
    profile, found = OpProfile(view), []
    for pattern in PATTERNS:
        for piece in pattern(profile):
            if piece.saving_us >= profile.least_us:
                profile.unclaimed[list(piece.ops)] = False
                found.append(piece)
            elif piece.saving_bytes or not profile.has_times:
                found.append(piece)
    return [_completed(view, piece) for piece in sorted(found, key=_rank, reverse=True)]


def _completed(view: View, piece: Advice) -> Advice:
    """With its share of the step, and its costliest ops by name."""
    ops, step = view.merged.ops, step_split(view)
    costliest = tuple(
        AdvisedOp(
            ops.program[row].label, ops.op[row], step and float(view.op_time[row] / PS_PER_US)
        )
        for row in piece.ops[:_MOST_NAMED_OPS]
    )
    share = float(piece.saving_us) / step.length_us if step and piece.saves_time else None
    return replace(piece, saving_share=share, costliest=costliest)


def _rank(piece: Advice) -> tuple[float, int]:
    return piece.saving_us if piece.saves_time else 0, piece.saving_bytes or 0
