"""A core's name-scope tracks as one list of nested spans, which is how trace viewers take them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace.analysis.tracks import core_tracks, pass_ids
from xtrace.base.arrays import Ints, join
from xtrace.store.backends.model import Timeline
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View


class ScopeSpans(NamedTuple):
    """By start, with a module before its submodules. Times are in the capture's clock."""

    module: Ints  # rows of the hierarchy
    phase: Ints
    start: Ints
    end: Ints
    pass_id: Ints
    pass_length: Ints
    pass_op_time: Ints

    @property
    def has_split_passes(self) -> bool:
        return len(self.pass_id) > int(self.pass_id.max(initial=-1)) + 1


def scope_spans(view: View, core: Core, timeline: Timeline) -> ScopeSpans:
    tracks = core_tracks(view, core, timeline)
    order = np.argsort(join([track.first_event for track in tracks]), kind="stable")
    return ScopeSpans(
        join([track.module for track in tracks])[order],
        join([track.phase for track in tracks])[order],
        join([track.start for track in tracks])[order],
        join([track.end for track in tracks])[order],
        join(pass_ids(tracks))[order],
        join([track.passes.length[track.of_pass] for track in tracks])[order],
        join([track.passes.op_time[track.of_pass] for track in tracks])[order],
    )
