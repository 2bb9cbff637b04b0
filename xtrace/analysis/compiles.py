"""Each compile, and why it happened."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from xtrace.analysis.places import rank_of
from xtrace.analysis.waiting.building import host_offset
from xtrace.base.memo import remembered
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.base.wording import some
from xtrace.hlo.differences.arguments import Argument, arguments_of, contrast
from xtrace.hlo.differences.variants import family
from xtrace.hlo.identity import ProgramKey
from xtrace.store.merge.model import Merged
from xtrace.store.merge.programs import programs_of
from xtrace.store.merge.view import View
from xtrace.store.reduce.model import Compile

FIRST_CALL, SHAPES, TYPES, ANEW, EQUAL = (
    "first-call",
    "shapes",
    "types",
    "jitted-anew",
    "equal-shapes",
)
CHANGED, UNKNOWN = "changed-graph", "unknown"
_WORDS = {
    FIRST_CALL: "first call",
    SHAPES: "changed shapes",
    TYPES: "changed types",
    ANEW: "jitted anew",
    EQUAL: "equal shapes, so a changed weak type, sharding or static argument",
    CHANGED: "equal shapes, but other ops",
    "weak-type": "changed weak type",
    "sharding": "changed sharding",
    "static-argument": "changed static argument",
    "structure": "changed structure of the arguments",
    "context": "changed configuration or mesh",
    UNKNOWN: "compiled before, for a reason that is unknown",
}
_LEAST_ANEW = 2  # repeats with equal shapes; a weak type or a sharding settles after one
_MOST_COMPARED = 64  # programs of one function, since each must be decoded


class Explained(NamedTuple):
    compile: Compile
    key: ProgramKey | None  # of the program that ran next under its name
    kind: str
    detail: str = ""

    @property
    def reason(self) -> str:
        return f"{_WORDS[self.kind]} ({self.detail})" if self.detail else _WORDS[self.kind]


def compiles(view: View) -> Rows:
    merged, records = view.merged, []
    captures = {core.capture for core in view.cores}
    for row, capture in enumerate(merged.captures):
        for each in (
            explained(merged, row) if row in captures or view.selection.cores is None else ()
        ):
            own, backend = each.compile, each.compile.backend
            if view.selection.has_program(each.key or ProgramKey(own.program)):
                records.append(
                    {
                        "program": own.program,
                        "start": own.start + host_offset(merged, row),
                        "duration": own.duration,
                        "trace": own.trace or np.nan,
                        "lower": own.lower or np.nan,
                        "optimize": (backend and backend.optimize) or np.nan,
                        "codegen": (backend and backend.codegen) or np.nan,
                        "slowest_pass": (backend and backend.slowest_pass) or None,
                        "reason": each.reason,
                        "slowest_pass_time": (backend and backend.pass_time) or np.nan,
                        "host": capture.hostname,
                        "rank": rank_of(merged, row),
                    }
                )
    return Rows.of_records(TABLES["compiles"], records)


@remembered
def explained(merged: Merged, capture: int) -> list[Explained]:
    own = merged.captures[capture].host.compiles
    debuts = _debuts(merged, capture) if own else {}
    by_name: dict[str, list[Compile]] = defaultdict(list)
    for each in own:
        by_name[family(each.program)].append(each)
    found = [
        one
        for name, each in by_name.items()
        for one in _of_function(merged, each, debuts.get(name, []))
    ]
    return sorted(found, key=lambda one: one.compile.start)


def _debuts(merged: Merged, capture: int) -> dict[str, list[tuple[int, ProgramKey]]]:
    """By function, when each of its programs first ran."""
    found: dict[str, list[tuple[int, ProgramKey]]] = defaultdict(list)
    for core in [core for core in merged.captures[capture].cores if len(core.launches)][:1]:
        programs, rows = np.unique(core.launches.program, return_index=True)
        starts = (core.launches.start[rows] + (core.skew or 0)).tolist()
        for start, program in sorted(zip(starts, programs.tolist(), strict=True)):
            key = core.launches.programs[program]
            found[family(key.name)].append((start, key))
    return found


def _of_function(
    merged: Merged, own: list[Compile], debuts: list[tuple[int, ProgramKey]]
) -> list[Explained]:
    earlier = [key for start, key in debuts if start < own[0].start]
    waiting, found = debuts[len(earlier) :], list[Explained]()
    for each, following in zip(own, [*own[1:], None], strict=True):
        ran = [
            key
            for start, key in waiting[:1]
            if following is None or start < following.start + following.duration
        ]
        # A host that runs ahead may compile twice before the first of them runs.
        key = waiting.pop(0)[1] if ran or len(waiting) >= len(own) - len(found) else None
        is_first = not earlier and not found
        kind, detail = (FIRST_CALL, "") if is_first else _compared(merged, earlier, key)
        found.append(Explained(each, key, kind, detail))
        earlier += [key] if key else []
    kinds = Counter(one.kind for one in found)
    repeats = (EQUAL, UNKNOWN) if not debuts[1:] or kinds[EQUAL] else (EQUAL,)
    if sum(kinds[kind] for kind in repeats) >= _LEAST_ANEW:
        found = [
            one._replace(kind=ANEW, detail="") if one.kind in repeats else one for one in found
        ]
    return [_as_observed(one) for one in found]


def _as_observed(found: Explained) -> Explained:
    seen = found.compile.reason
    if seen is None or (seen.kind in (UNKNOWN, FIRST_CALL) and found.kind != FIRST_CALL):
        return found
    return found._replace(
        kind=FIRST_CALL if seen.kind == UNKNOWN else seen.kind, detail=seen.detail
    )


def _compared(merged: Merged, earlier: list[ProgramKey], key: ProgramKey | None) -> tuple[str, str]:
    new = _arguments(merged, key) if key else None
    known = [
        (k, old) for k in earlier[-_MOST_COMPARED:] if (old := _arguments(merged, k)) is not None
    ]
    if key is None or new is None or not known:
        return UNKNOWN, ""
    alike = [k for k, old in known if [a.array for a in old] == [a.array for a in new]]
    names = [each.name for each in new]
    if alike and all([a.name for a in old] != names for k, old in known if k in alike):
        return "structure", "its arrays have other names"
    if alike:
        is_same = any(_content(k) == _content(key) for k in alike)
        scalars = [each.name for each in new if each.name and not each.array.dimensions]
        suspects = f"its scalars, which can be weak, are {some(scalars, 3)}" if scalars else ""
        return (EQUAL, suspects) if is_same else (CHANGED, "")
    last = known[-1][1]
    if len(last) != len(new):
        return "structure", f"{len(last)} arrays, then {len(new)}"
    pairs = zip(last, new, strict=True)
    is_retyped = all(old.array.dimensions == now.array.dimensions for old, now in pairs)
    return (TYPES if is_retyped else SHAPES), contrast([last, new])


def _content(key: ProgramKey) -> object:
    """Without the number that tells the copies of one program apart."""
    return key.fingerprint.partition("/")[0] or key.id


@remembered
def _arguments(merged: Merged, key: ProgramKey) -> list[Argument] | None:
    program = programs_of(merged).get(key)
    return None if program is None else arguments_of(program)
