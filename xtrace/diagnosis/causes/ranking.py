"""Makes one list of the pieces of all series, in which each cause stands once."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xtrace.analysis.peaks import largest_peak
from xtrace.analysis.recording import recording
from xtrace.analysis.steps import step_time
from xtrace.base.arrays import PS_PER_US
from xtrace.base.layers import any_layer
from xtrace.diagnosis.causes.advice import Advice, AdvisedOp
from xtrace.diagnosis.causes.commands import commands
from xtrace.diagnosis.causes.op_profile import OpProfile

_MOST_NAMED_OPS = 10
_MINOR_WEIGHT = 0.1
_LARGE_BYTES, _LARGE_SHARE = 1 << 30, 1 / 3  # of the peak
_SLIGHT_SHARE = 0.1  # of the step
_ALSO = " Other programs or layers do the same at this line."
_MOST_SHARED = 0.5  # of a piece's op time, with a larger piece


def without_repeats(profile: OpProfile, pieces: Sequence[Advice]) -> list[Advice]:
    """Equal pieces become one. Of two about the same ops, the one that saves more keeps the time."""
    by_key: dict[object, Advice] = {}
    for piece in sorted(pieces, key=_size, reverse=True):
        known = by_key.setdefault(_key(piece), piece)
        if known is not piece:
            by_key[_key(piece)] = _both(known, piece)
    found, is_taken = [], np.zeros(len(profile.ops), bool)
    for piece in sorted(by_key.values(), key=_size, reverse=True):
        rows = list(piece.ops)
        time = profile.op_us[rows] if piece.saves_time else np.zeros(len(rows))
        if time[is_taken[rows]].sum() <= _MOST_SHARED * time.sum():
            found.append(piece)
            is_taken[rows] |= piece.saves_time
        elif piece.saving_bytes:
            found.append(replace(piece, saving_us=math.nan))
    return found


def ranked(found: Sequence[tuple[OpProfile, list[Advice]]]) -> list[Advice]:
    pieces = [_completed(profile, piece) for profile, own in found for piece in own]
    by_key: dict[object, Advice] = {}
    for piece in sorted(pieces, key=_rank, reverse=True):
        known = by_key.setdefault(_key(piece), piece)
        if known is not piece:
            by_key[_key(piece)] = replace(known, total_us=known.total_us + piece.total_us)
    in_order = _with_large_memory_early(
        found[0][0], sorted(by_key.values(), key=_rank, reverse=True)
    )
    return [replace(piece, commands=tuple(commands(piece))) for piece in in_order]


def _with_large_memory_early(profile: OpProfile, in_order: list[Advice]) -> list[Advice]:
    """Gigabytes that are much of the peak go before the savings of a little time."""
    peak = largest_peak(profile.view)
    least = max(_LARGE_BYTES, _LARGE_SHARE * peak.peak_bytes if peak else 0)
    slight = (n for n, p in enumerate(in_order) if (p.saving_share or 0) < _SLIGHT_SHARE)
    place = next(slight, len(in_order))
    return in_order[:place] + sorted(in_order[place:], key=lambda p: (p.saving_bytes or 0) < least)


def _key(piece: Advice) -> tuple[object, ...]:
    """Without a place, only the same words show that two pieces are one."""
    if piece.ops:
        return piece.code, piece.remedy, any_layer(piece.module), piece.source or piece.message
    return piece.code, piece.remedy, piece.source, _without_numbers(piece.message)


def _without_numbers(text: str) -> str:
    return re.sub(r"[\d.,]+( [mun]?s\b)?", "", text)


def _both(larger: Advice, smaller: Advice) -> Advice:
    """They are of different programs, such as the shapes of one function, or of different layers."""
    if larger.is_priced or not smaller.saves_time or not set(larger.ops).isdisjoint(smaller.ops):
        return larger
    saving_us = larger.saving_us + smaller.saving_us
    also = "" if larger.message.endswith(_ALSO) else _ALSO
    module = larger.module if larger.module == smaller.module else any_layer(larger.module)
    ops = larger.ops + smaller.ops
    return replace(
        larger, message=larger.message + also, module=module, saving_us=saving_us, ops=ops
    )


def _completed(profile: OpProfile, piece: Advice) -> Advice:
    """With its saving in the whole recording and as a share, and its costliest ops by name."""
    view, ops, split = profile.view, profile.ops, profile.step
    costliest = tuple(
        AdvisedOp(
            ops.program[row].label, ops.op[row], split and float(view.op_time[row] / PS_PER_US)
        )
        for row in piece.ops[:_MOST_NAMED_OPS]
    )
    piece = replace(piece, costliest=costliest)
    whole, step = recording(view.merged), step_time(view)
    if not piece.saves_time or split is None or whole is None:
        return piece
    if piece.is_once:
        share = piece.saving_us * PS_PER_US / whole.length
        return replace(piece, saving_share=float(share), total_us=piece.saving_us)
    piece = replace(piece, saving_share=float(piece.saving_us) / split.length_us)
    if step is None or not split.is_per_step:
        return replace(piece, total_us=piece.saving_us)
    return replace(
        piece,
        series=step.series,
        names_series=len(view.merged.series) > 1,
        total_us=piece.saving_us * step.averaged,
    )


def _size(piece: Advice) -> tuple[float, int, str]:
    return piece.saving_us if piece.saves_time else 0, piece.saving_bytes or 0, piece.code


def _rank(piece: Advice) -> tuple[float, int]:
    return piece.total_us * (_MINOR_WEIGHT if piece.is_minor else 1), piece.saving_bytes or 0
