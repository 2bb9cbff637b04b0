"""Names from PyTorch/XLA's lazy tensors: `run.1/layer_7.8/aten__mm`."""

from __future__ import annotations

import re

from xtrace.hlo.scopes.model import BACKWARD, FORWARD, OTHER, RECOMPUTE, Scope, is_aten, split

# Siblings count from 1, so `.0` is part of the user's name.
_COUNTER = re.compile(r"\.[1-9]\d*$")
# Opened by `xtrace.annotate`. What lies outside them differs between the passes.
_MARKERS = {"xtrace_forward": FORWARD, "xtrace_backward": BACKWARD, "xtrace_recompute": RECOMPUTE}
_PHASE_WORDS = {
    **dict.fromkeys(("forward", "forward_pass", "fwd"), FORWARD),
    **dict.fromkeys(("backward", "backward_pass", "bwd"), BACKWARD),
}
_OP_TYPE = re.compile(r"[a-z][a-z0-9_]*?(__|::)\w")


def matches(name: str, op_type: str) -> bool:
    return bool(_OP_TYPE.match(op_type)) or is_aten(name.rpartition("/")[2])


def parse(name: str, op_type: str) -> Scope:
    levels = split(name, "/")
    if levels[-1] == op_type or is_aten(levels[-1]):  # before 1.8 the name has no op at its end
        op_type = levels.pop()
    levels = [_COUNTER.sub("", level) for level in levels if not is_aten(level)]
    for position in reversed(range(len(levels))):
        if levels[position] in _MARKERS:
            return Scope.of(levels[position + 1 :], _MARKERS[levels[position]])
    if "_backward" in op_type:
        return Scope.of(levels, BACKWARD)
    phases = [_PHASE_WORDS[word] for word in map(str.lower, levels) if word in _PHASE_WORDS]
    return Scope.of(levels, BACKWARD if BACKWARD in phases else phases[0] if phases else OTHER)
