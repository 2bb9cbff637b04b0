"""Which step marker or annotation of the host each launch belongs to."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xtrace.base import limits
from xtrace.base.arrays import MISSING, Flags, Ints, distinct, flags, join, sum_by
from xtrace.base.interned import Interned
from xtrace.store.backends.host import Host
from xtrace.store.backends.host_roles import ANNOTATION, STEP
from xtrace.store.backends.model import Launches

NO_SPAN = -1
_VARIANT = re.compile(r"(?<=[^\W\d])[-_ :=#(\[]+\d[-\d_x, ]{0,40}[)\]]?$")
_STEP_WORD = re.compile(r"step|iter", re.IGNORECASE)
_LEAST_DISTINCT_CHILDREN = 0.8
_LEAST_LOOP_STEPS = 4
_LEAST_LAUNCHING_SHARE = 0.2


class Origins(NamedTuple):
    """For each launch a row of the host's spans, or NO_SPAN."""

    marker: Ints
    annotation: Ints  # one that recurs, and so can stand for a step
    launching: frozenset[str]  # the annotations that hold much of the device's work


def without_variant(name: str) -> str:
    """`prefill_512` and `train 17` are kinds of `prefill` and `train`."""
    return _VARIANT.sub("", name) if len(name) < 200 else name


def span_names(host: Host, rows: Ints) -> Interned[str]:
    labels = Interned(host.label.astype(np.int32), host.labels)
    return labels.take(rows).map(without_variant)


def find_origins(host: Host, launches: Launches, innermost: Ints) -> Origins:
    """`innermost` is the span that issued each launch, or MISSING."""
    marker, annotation = np.full(len(launches), NO_SPAN), np.full(len(launches), NO_SPAN)
    levels = list(_levels(host, innermost))
    if not levels:
        return Origins(marker, annotation, frozenset())
    is_step = _could_be_steps(host, launches, levels)
    held, time = np.zeros(len(host.labels)), launches.end - launches.start
    for rows, spans in levels:  # outer spans overwrite inner ones
        is_marker = host.role[spans] == STEP
        marker[rows[is_marker]] = spans[is_marker]
        annotation[rows[is_step[spans]]] = spans[is_step[spans]]
        np.add.at(held, host.label[spans], time[rows])
    heavy = np.flatnonzero(held > _LEAST_LAUNCHING_SHARE * time.sum())
    return Origins(marker, annotation, frozenset(host.labels[label] for label in heavy.tolist()))


def _levels(host: Host, innermost: Ints) -> Iterator[tuple[Ints, Ints]]:
    """From the inside out: the launches that have a span at this level, and those spans."""
    rows = np.flatnonzero(innermost != MISSING)
    spans = innermost[rows]
    for _ in range(limits.MAX_NAME_DEPTH):
        if not len(rows):
            return
        yield rows, spans
        spans = host.parent[spans]
        rows, spans = rows[spans >= 0], spans[spans >= 0]


def _could_be_steps(host: Host, launches: Launches, levels: list[tuple[Ints, Ints]]) -> Flags:
    """For each span of the host, whether it is an annotation that recurs and is no outer loop."""
    spans = np.unique(join([spans for _, spans in levels]))
    spans = spans[host.role[spans] == ANNOTATION]
    names = span_names(host, spans)
    name_of = np.full(len(host.start) + 1, -1)  # the last entry stands for no span
    name_of[spans] = names.codes

    def repeats(holder: Ints, child: Ints) -> Flags:
        """By name, whether its spans usually hold one kind of child several times."""
        holder, child = holder[name_of[holder] >= 0], child[name_of[holder] >= 0]
        different = holder[distinct(holder, child)[1]]
        kinds, children = (
            np.bincount(name_of[rows], minlength=len(names.values)) for rows in (different, holder)
        )
        return kinds < _LEAST_DISTINCT_CHILDREN * children

    occurrences = sum_by(names.codes, np.ones_like(spans), len(names.values))
    rows, innermost = levels[0]
    holds_steps = repeats(host.parent[spans], name_of[spans])
    # Two long spans with the same program over and over are epochs, not steps.
    is_loop = repeats(innermost, launches.program[rows].astype(np.int64))
    is_loop &= occurrences < _LEAST_LOOP_STEPS
    is_called_step = flags(map(_STEP_WORD.search, names.values))
    is_step = (occurrences > 1) & (is_called_step | ~(holds_steps | is_loop))
    by_span: Flags = np.append(is_step, False)[name_of[:-1]]
    return by_span
