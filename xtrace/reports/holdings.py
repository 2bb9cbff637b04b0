"""What programs without times hold, which a report says in place of cores and steps."""

from __future__ import annotations

from collections import Counter

import numpy as np

from xtrace.base.wording import clipped, count
from xtrace.hlo.scopes import UNSCOPED
from xtrace.store.merge.view import View

_MOST_PROGRAMS = 5


def holdings(whole: View) -> tuple[str, ...]:
    """One line for each of the largest programs. None for a capture."""
    if whole.merged.has_times:
        return ()
    known = whole.merged.ops
    devices = {k: ids for c in whole.merged.captures for k, ids in c.assigned_devices.items()}
    sizes = Counter(known.program.tolist())
    lines = []
    for key, size in sizes.most_common(_MOST_PROGRAMS):
        own = known.take(np.flatnonzero(known.program.equals(key)))
        parts = [count(size, "op")]
        if modules := set(own.module.values) - {UNSCOPED}:
            parts[0] += f" in {count(len(modules), 'module')}"
        if starts := int(own.collective.where(lambda fact: fact and not fact.is_done).sum()):
            parts.append(count(starts, "collective"))
        if key in devices:
            parts.append(f"for {count(len(devices[key]), 'device')}")
        lines.append(f"{clipped(key.label, 100)}: {', '.join(parts)}")
    if len(sizes) > _MOST_PROGRAMS:
        lines.append(count(len(sizes) - _MOST_PROGRAMS, "smaller program"))
    return tuple(lines)
