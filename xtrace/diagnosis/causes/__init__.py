"""What could be better, with the evidence, a saving and a remedy. See docs/advice.md."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from xtrace.base.memo import remembered
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.below_floor import below_floor
from xtrace.diagnosis.causes.data_movement import data_movement
from xtrace.diagnosis.causes.exposed_collective import exposed_collective
from xtrace.diagnosis.causes.host_work import host_work
from xtrace.diagnosis.causes.launch_bound import launch_bound
from xtrace.diagnosis.causes.loop_stacking import loop_stacking
from xtrace.diagnosis.causes.materialized_attention import materialized_attention
from xtrace.diagnosis.causes.padding import padding
from xtrace.diagnosis.causes.recompute import recompute
from xtrace.diagnosis.causes.resharding import resharding
from xtrace.diagnosis.causes.subject import Subject
from xtrace.diagnosis.causes.tiny_ops import tiny_ops
from xtrace.diagnosis.causes.undonated import undonated
from xtrace.diagnosis.causes.wide_dtype import wide_dtype
from xtrace.store.merge.view import View

Pattern = Callable[[Subject], Iterator[Advice]]

# An earlier pattern has the first claim on an op's time, so the more specific ones come first.
PATTERNS: tuple[Pattern, ...] = (
    undonated,
    wide_dtype,
    materialized_attention,
    resharding,
    loop_stacking,
    data_movement,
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
    subject, found = Subject(view), []
    for pattern in PATTERNS:
        for piece in pattern(subject):
            if piece.saving_us >= subject.least_us:
                subject.unclaimed[list(piece.ops)] = False
                found.append(piece)
            elif piece.saving_bytes or not subject.has_times:
                found.append(piece)
    return sorted(found, key=_rank, reverse=True)


def _rank(piece: Advice) -> tuple[float, int]:
    return piece.saving_us if piece.saves_time else 0, piece.saving_bytes or 0
