"""Finds the largest batch whose compiled program fits a device."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from xtrace.api.lowered import Lowered, OutOfMemoryError, compile_lowered
from xtrace.base.byte_sizes import size_text
from xtrace.base.errors import XtraceError
from xtrace.hlo.buffers.replay import peak_of
from xtrace.hlo.program import Program

_SECOND_TRY = 4
# Of one guess over the last that fitted, since `lower` may make real arrays of that size.
_MOST_GROWTH = 64
_MOST_BATCH = 2**31


class _Trial(NamedTuple):
    fits: bool
    spare_bytes: float  # below zero if it does not fit; NaN if the compiler does not say


def largest_batch(
    lower: Callable[[int], Lowered], capacity: int | None = None, *, multiple_of: int = 1
) -> int:
    """The largest batch whose program fits one device. It compiles a few times, and runs nothing.

    `lower(batch)` returns `jax.jit(step).lower(...)` for that batch. `capacity` is in bytes, by
    default the device's own. Only multiples of `multiple_of` are tried, as a sharded batch needs.
    Raises `XtraceError` if none fits.
    """
    if not isinstance(multiple_of, int) or multiple_of < 1:
        raise XtraceError(f"multiple_of is {multiple_of!r}. Give a whole number from 1 up.")
    if capacity is not None and not (isinstance(capacity, int | float) and 0 < capacity < math.inf):
        raise XtraceError(f"capacity is {capacity!r}. Give one device's bytes, such as 16 * 2**30.")
    trials = {1: _trial(lower, multiple_of, capacity)}
    if not trials[1].fits:
        lack = -trials[1].spare_bytes
        needs = f"needs {size_text(int(lack))} more than there is" if lack > 0 else "is too large"
        raise XtraceError(
            f"No batch fits: even that of {multiple_of} {needs}. "
            f"xtrace.memory_report(lower({multiple_of})) shows what holds the memory."
        )
    while multiple := _next_multiple(trials):
        if multiple * multiple_of > _MOST_BATCH:
            raise XtraceError(
                f"Even a batch of {max(trials) * multiple_of:,} fits, so the program hardly grows "
                "with it. Use the batch in the shapes that are lowered."
            )
        trials[multiple] = _trial(lower, multiple * multiple_of, capacity)
    return multiple_of * max(multiple for multiple, trial in trials.items() if trial.fits)


def _trial(lower: Callable[[int], Lowered], batch: int, capacity: int | None) -> _Trial:
    lowered = lower(batch)
    if not isinstance(lowered, Lowered):
        raise XtraceError(
            f"For a batch of {batch}, the function returned a {type(lowered).__name__}. "
            "Return jax.jit(step).lower(...), without .compile()."
        )
    try:
        compiled = compile_lowered(lowered)
    except OutOfMemoryError:
        return _Trial(False, math.nan)
    limit = capacity or compiled.capacity_bytes
    if not limit and not compiled.refusal:
        raise XtraceError("The device states no capacity. Pass capacity, in bytes per device.")
    needed = peak_of(Program(compiled.program)).allocated_bytes
    if needed is None:
        raise XtraceError(f"The compiler states no buffers for a batch of {batch}, so no size.")
    spare = limit - needed if limit else math.nan
    if compiled.refusal:
        return _Trial(False, spare if spare < 0 else math.nan)
    return _Trial(spare >= 0, spare)


def _next_multiple(trials: dict[int, _Trial]) -> int | None:
    """None once one fits and the next does not. `trials` are in the order in which they ran."""
    low = max(multiple for multiple, trial in trials.items() if trial.fits)
    high = min((multiple for multiple, trial in trials.items() if not trial.fits), default=None)
    if high == low + 1:
        return None
    if len(trials) == 1:
        return _SECOND_TRY
    if high is None:
        guess = _where_full(trials, sorted(trials)[-2], low)
        # Guesses that keep falling short, as when the compiler recomputes to fit, must speed up.
        least = low + 2 ** max(len(trials) - 4, 0)
        return max(int(min(guess, _MOST_GROWTH * low)), least)
    guess = _where_full(trials, *list(trials)[-2:])
    if not low <= guess < high + 1:
        guess = _where_full(trials, low, high)
    is_stuck = len(trials) > 6 and len(trials) % 2
    if math.isinf(guess) or is_stuck:
        return (low + high) // 2
    return min(max(int(guess), low + 1), high - 1)


def _where_full(trials: dict[int, _Trial], first: int, second: int) -> float:
    """The multiple at which a line through two trials uses all memory; infinite if none does."""
    growth = (trials[first].spare_bytes - trials[second].spare_bytes) / (second - first)
    return first + trials[first].spare_bytes / growth if growth > 0 else math.inf
