"""A core's name-scope tracks as one list of nested spans, which is how trace viewers take them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace.analyses.events import core_tracks
from xtrace.arrays import Codes, Ints, join
from xtrace.backends.model import Timeline
from xtrace.merge.model import Core
from xtrace.merge.view import View


class ScopeSpans(NamedTuple):
    """By start, with a module before its submodules. Times are in the capture's clock."""

    module: Ints  # rows of the hierarchy
    phase: Codes
    start: Ints
    end: Ints


def scope_spans(view: View, core: Core, timeline: Timeline) -> ScopeSpans:
    tracks = core_tracks(view, core, timeline)
    first = join([track.first_event for track in tracks])
    order = np.argsort(first, kind="stable")
    return ScopeSpans(
        join([track.module for track in tracks])[order],
        view.merged.ops.phase_number[core.op_rows[timeline.op[first[order]]]],
        join([track.start for track in tracks])[order],
        join([track.end for track in tracks])[order],
    )
