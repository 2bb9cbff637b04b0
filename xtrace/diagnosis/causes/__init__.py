"""What could be better, with the evidence, a saving and a remedy. See docs/advice.md."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from xtrace.analysis.recording import recording
from xtrace.analysis.steps import step_time
from xtrace.base.memo import remembered
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.batched_loop import batched_loop
from xtrace.diagnosis.causes.below_floor import below_floor
from xtrace.diagnosis.causes.callback import callback
from xtrace.diagnosis.causes.data_movement import data_movement
from xtrace.diagnosis.causes.exposed_collective import exposed_collective
from xtrace.diagnosis.causes.host_time import host_time, host_time_once
from xtrace.diagnosis.causes.kernel_wait import kernel_wait
from xtrace.diagnosis.causes.large_arrays import large_arrays
from xtrace.diagnosis.causes.late_core import late_core
from xtrace.diagnosis.causes.leftovers import infeed, leftovers
from xtrace.diagnosis.causes.loop_copy import loop_copy
from xtrace.diagnosis.causes.loop_stacking import loop_stacking
from xtrace.diagnosis.causes.materialized_attention import materialized_attention
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.causes.padding import padding
from xtrace.diagnosis.causes.pricing import priced
from xtrace.diagnosis.causes.ranking import ranked, without_repeats
from xtrace.diagnosis.causes.recompute import recompute
from xtrace.diagnosis.causes.repeated_collective import repeated_collective
from xtrace.diagnosis.causes.replicated_work import replicated_work
from xtrace.diagnosis.causes.resharding import resharding
from xtrace.diagnosis.causes.tiny_ops import tiny_ops
from xtrace.diagnosis.causes.undonated import undonated
from xtrace.diagnosis.causes.wide_dtype import wide_dtype
from xtrace.store.merge.view import View

Pattern = Callable[[OpProfile], Iterator[Advice]]
_LEAST_SERIES_SHARE = 0.03  # of the time in steps, for a series to be advised on

# A pattern is asked only about ops that no more specific tier has explained.
TIERS: tuple[tuple[Pattern, ...], ...] = (
    (callback, replicated_work, repeated_collective, loop_copy, batched_loop),
    (undonated, large_arrays, wide_dtype, materialized_attention, resharding, loop_stacking),
    (data_movement, kernel_wait, padding, late_core, infeed, host_time),
    (recompute, exposed_collective),
    (tiny_ops, below_floor),
)


@remembered
def advise(view: View) -> list[Advice]:
    """For the whole recording, with what to fix first at the front."""
    main = OpProfile(view)
    others = [OpProfile(own) for own in _other_series(view)]
    found = [(profile, _of_steps(profile)) for profile in (main, *others)]
    told = {(piece.code, piece.source, piece.host_span) for _, own in found for piece in own}
    once = [p for p in host_time_once(main) if (p.code, p.source, p.host_span) not in told]
    whole = recording(view.merged)
    if whole and whole.compiling and not view.selection.filters_ops:
        from xtrace.diagnosis.causes.compiling import compiling

        once += compiling(main)
    return ranked([*found, (main, once)])


def _other_series(view: View) -> list[View]:
    if len(view.merged.series) < 2:
        return []
    timed = {own: step for own in view.by_series.values() if (step := step_time(own))}
    times = {own: step.mean_us * step.count for own, step in timed.items() if step.has_period}
    least = _LEAST_SERIES_SHARE * sum(times.values())
    return [own for own, time in times.items() if own is not view and time >= least]


def _of_steps(profile: OpProfile) -> list[Advice]:
    found: list[Advice] = []
    for tier in TIERS:
        pieces = without_repeats(profile, [piece for pattern in tier for piece in pattern(profile)])
        for piece in pieces:
            if piece.saving_us >= profile.least_us:
                profile.unclaimed[list(piece.ops)] = False
        found += filter(None, (_if_worth_it(profile, priced(profile, piece)) for piece in pieces))
    return [*found, *leftovers(profile, found)]


def _if_worth_it(profile: OpProfile, piece: Advice) -> Advice | None:
    if piece.saving_us >= profile.least_us or not profile.has_times:
        return piece
    return replace(piece, saving_us=math.nan) if piece.saving_bytes else None
