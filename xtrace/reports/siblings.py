"""Which numbered siblings of a tree, such as `block_0` to `block_11`, can share a row."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from statistics import median
from typing import TypeVar

LEAST_SIBLINGS = 6
_OUTLIER_DISTANCE = 0.25  # from the median of its siblings, as a share of that
_MOST_OUTLIERS = 3
_NUMBER = re.compile(r"(?<!\d)\d+(?=\D*$)")

Sibling = TypeVar("Sibling")


def starred(name: str) -> str:
    return _NUMBER.sub("*", name)


def alike_siblings(
    siblings: Iterable[Sibling],
    name: Callable[[Sibling], str],
    weight: Callable[[Sibling], float],
    least: int = LEAST_SIBLINGS,
) -> Iterator[list[Sibling]]:
    """Each sibling in one group. One whose weight stands out is a group of its own."""
    by_pattern = defaultdict(list)
    for sibling in siblings:
        by_pattern[starred(name(sibling))].append(sibling)
    for alike in by_pattern.values():
        alone = len(alike)
        if len(alike) >= least:
            typical = median(map(weight, alike))
            alike.sort(key=lambda sibling: -abs(weight(sibling) - typical))
            alone = sum(
                abs(weight(sibling) - typical) > _OUTLIER_DISTANCE * typical
                for sibling in alike[:_MOST_OUTLIERS]
            )
        yield from ([sibling] for sibling in alike[:alone])
        if alike[alone:]:
            yield alike[alone:]
