"""Spells an op's module as a `tf_op` that XProf splits into scopes and that xtrace reads back.

XProf cuts at the first colon, wants a lower-case type after it, and takes every `/` before it
as the end of a scope. It shows no scope for the last piece, so that piece can carry the phase.
"""

from __future__ import annotations

import re
from functools import lru_cache

from xtrace.exports.xplane.draft import PlaneDraft
from xtrace.hlo import scopes
from xtrace.hlo.from_text import name_in
from xtrace.hlo.identity import NO_PROGRAM
from xtrace.hlo.scopes.model import BACKWARD, FORWARD, OTHER, RECOMPUTE, UNSCOPED, split
from xtrace.inputs.readers.messages import text
from xtrace.inputs.readers.model import as_int, as_text
from xtrace.store.backends.model import Op

ORIGINAL = "original_tf_op"
_COLON = "\N{MODIFIER LETTER COLON}"
_PHASE_PIECES = {
    FORWARD: "jvp()",
    BACKWARD: "transpose(jvp())",
    RECOMPUTE: "jvp(rematted_computation)",
}


def tf_op(op: Op) -> str:
    """Empty for an op of which nothing is known."""
    if not op.name and op.module == UNSCOPED:
        return ""
    name, op_type = scopes.split_type(op.name)
    primitive = op_type or split(name, "/")[-1].partition("[")[0] or op.category
    return _spelled(op.module.replace(":", _COLON), op.phase, _as_type(primitive))


def _as_type(primitive: str) -> str:
    word = re.sub(r"[^a-z0-9_]", "_", primitive[:100].lower())
    return word if word[:1].isalpha() else f"op_{word}".rstrip("_")


@lru_cache(maxsize=1 << 14)
def _spelled(module: str, phase: str, op_type: str) -> str:
    """The plainest spelling that means this module and phase."""
    plain = f"{module}/{op_type}:{op_type}"
    short = _as_type(op_type.rpartition("__")[2])
    # PyTorch's form keeps levels that JAX's would drop as control flow, such as `checkpoint`.
    counted = "/".join(f"{level}.1" for level in module.split("/"))
    marker = "" if phase == OTHER else f"xtrace_{phase}/"
    spellings = (
        plain,
        f"{module}/{_PHASE_PIECES.get(phase, short)}:{short}",
        f"{marker}{counted}/xla__{short}:xla__{short}",
    )
    exact = (s for s in spellings if scopes.parse(s)[:2] == (module, phase))
    return next(exact, None) or next(
        (s for s in spellings if scopes.parse(s).module == module), plain
    )


def repair(plane: PlaneDraft, ops: list[Op]) -> set[str]:
    """Rewrite the names of a TPU plane's ops. Returns the modules that had to be respelled."""
    known = {(op.program.id, op.op, op.name): op for op in ops}
    named_by_hlo = {(program, label, ""): op for (program, label, _), op in known.items()}
    respelled = set()
    for entry in plane.head.event_metadata:
        kind, stats = entry.value, plane.stats(entry.value)
        name = as_text(stats.get("tf_op"))
        label = name_in(text(kind.display_name or kind.name))
        key = as_int(stats.get("program_id")), label, "" if name == ":" else name
        if (found := known.get(key) or named_by_hlo.get(key)) is None:  # it never ran
            scope = scopes.parse(name)
            found = Op(NO_PROGRAM, label, name, module=scope.module, phase=scope.phase)
        if repaired := tf_op(found):
            plane.set_stats(kind, {"tf_op": repaired, ORIGINAL: stats.get(ORIGINAL, name) or None})
            if scopes.parse(repaired).module != found.module:
                respelled.add(found.module)
    return respelled
