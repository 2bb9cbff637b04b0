"""Turns the time that a piece's ops would lose into what the step would gain."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from xtrace.analysis.waiting import edits
from xtrace.analysis.waits import waits
from xtrace.base.arrays import PS_PER_US
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.gaps import between_ops_us
from xtrace.diagnosis.causes.op_profile import OpProfile


def priced(profile: OpProfile, piece: Advice) -> Advice:
    if piece.is_priced or not piece.saves_time or not piece.ops or not profile.sample:
        return piece
    view, is_collective = profile.view, profile.ops.is_collective
    own_us, rows = np.zeros(len(profile.ops)), list(piece.ops)
    own_us[rows] = np.maximum(profile.op_us - waits(view).exposed / PS_PER_US, 0)[rows]
    if not own_us.any():
        return piece
    share = min(piece.saving_us / own_us.sum(), 1)
    computing_us = own_us * ~is_collective
    # Many small ops, or a CPU's copies, also cost the gaps between them.
    lost_us = piece.saving_us - share * own_us[is_collective].sum()
    lost_us = min(lost_us, computing_us.sum() + between_ops_us(view))
    changes = [
        edits.quicker_collectives(view.merged, np.where(is_collective & (own_us > 0), share, 0.0))
    ]
    if computing_us.any():
        saving = computing_us * lost_us / computing_us.sum() * PS_PER_US
        changes.append(edits.quicker_on_average(view, saving))
    saving_us = profile.saved_us(*changes)
    if not computing_us.any():  # a transfer is only hidden, and the pattern knows behind how much
        saving_us = min(saving_us, piece.saving_us)
    return replace(piece, saving_us=saving_us, is_priced=True)
