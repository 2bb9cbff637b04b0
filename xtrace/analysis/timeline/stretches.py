"""Where a click or a search stops in a track of modules.

That is a whole pass, unless the module is called again and again within a launch, as when many
layers share a name. Then it is each stretch of pieces that lie close together.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace.analysis.tracks import Passes
from xtrace.base.arrays import Array, Codes, Ints, distinct

_LEAST_REPEATS = 3  # of the names that open a pass's pieces; interleaving alone repeats few
_MOST_SCATTERED_FILL = 0.8  # of its length, that a scattered pass's pieces cover
_LONGEST_INNER_GAP = 0.25  # within a stretch, as a share of the pass's longest piece


class Stretches(NamedTuple):
    """In order of start."""

    first_span: Ints
    length: Ints
    of_span: Ints


def stretches_of(
    start: Ints, covered: Ints, of_pass: Codes, passes: Passes, opening: Array
) -> Stretches:
    """The arguments are a `Lane`'s, and a number for the name of each span's first op."""
    by_pass = np.argsort(of_pass, kind="stable")
    own, begin, length = of_pass[by_pass], start[by_pass], np.diff(covered)[by_pass]
    opens = np.append(True, own[1:] != own[:-1])
    heads = np.flatnonzero(opens)
    names = np.bincount(of_pass[distinct(of_pass, opening)[1]])
    is_scattered = (passes.pieces >= _LEAST_REPEATS * names) & (
        np.add.reduceat(length, heads) < _MOST_SCATTERED_FILL * passes.length
    )
    bridged = _LONGEST_INNER_GAP * np.maximum.reduceat(length, heads)
    opens[1:] |= is_scattered[own[1:]] & (np.diff(begin) - length[:-1] > bridged[own[1:]])
    heads = np.flatnonzero(opens)
    reach = np.maximum.reduceat(begin + length, heads) - begin[heads]
    reach = np.where(is_scattered[own[heads]], reach, passes.length[own[heads]])
    by_start = np.argsort(by_pass[heads])
    of_span = np.empty(len(start), np.int64)
    of_span[by_pass] = np.argsort(by_start)[np.cumsum(opens) - 1]
    return Stretches(by_pass[heads][by_start], reach[by_start], of_span)
