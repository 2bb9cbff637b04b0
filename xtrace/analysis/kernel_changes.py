"""The kernels that two runs tune differently. The ops' names tell, so this needs no HLO."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from xtrace.hlo.differences.change import SETTING, Change
from xtrace.hlo.scopes.kernel_names import Settings, split_sizes
from xtrace.store.merge.programs import programs_of
from xtrace.store.merge.view import View

_Place = tuple[str, str]  # a module and a phase
_WEIGHT = 2.0**62  # what the user has tuned explains more than any op's size
_METADATA = re.compile(r'\\?"((?:block|tile)\w{0,40})\\?": ?(\d{1,9})')


def retuned_kernels(old: View, new: View) -> Iterator[tuple[int, Change]]:
    """Each change, with a row of the new run's ops that has it."""
    before, after = _tunings(old), _tunings(new)
    for place in sorted(before.keys() & after.keys()):
        gone = sorted(before[place].keys() - after[place].keys())
        come = sorted(after[place].keys() - before[place].keys())
        for was, now in zip(gone, come, strict=False):
            rows = after[place][now]
            words = _differing(was, now), _differing(now, was)
            change = Change(SETTING, "custom-call", "kernel", *words, *place, len(rows))
            source = new.merged.ops.source[rows[0]]
            yield rows[0], change._replace(source=source, weight=_WEIGHT, detail="Pallas")


def _tunings(view: View) -> dict[_Place, dict[Settings, list[int]]]:
    ops, programs = view.merged.ops, programs_of(view.merged)
    found: dict[_Place, dict[Settings, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in np.flatnonzero(ops.category.equals("custom-call") & view.is_listed).tolist():
        settings = [each for level in ops.name[row].split("/") for each in split_sizes(level)[1]]
        if "pallas_call" in ops.name[row] and (
            call := programs.instruction(ops.program[row], ops.op[row])
        ):
            stated = call.frontend_attributes.get("kernel_metadata", "")
            settings += _METADATA.findall(stated + ops.text[row])
        if settings:
            found[ops.module[row], ops.phase[row]][tuple(dict.fromkeys(settings))].append(row)
    return found


def _differing(own: Settings, other: Settings) -> str:
    return " ".join(f"{key}={value}" for key, value in own if (key, value) not in other) or "none"
