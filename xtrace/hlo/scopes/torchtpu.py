"""Names from TorchTPU: `blocks.0[Block]/proj[Linear]/mm/mm`, layers and then the op's own levels."""

from __future__ import annotations

import re

from xtrace.hlo.scopes.model import BACKWARD, OTHER, Scope, split

_LAYER = re.compile(r"[\w.]*\[_*[A-Z]\w*\]$")


def matches(name: str, op_type: str) -> bool:
    if "(" in name:  # a transform of JAX
        return False
    *above, last = name.split("/")
    is_bare_op = above == [last] and not op_type
    return is_bare_op or any(map(_LAYER.match, above))


def parse(name: str, op_type: str) -> Scope:
    levels = split(name, "/")
    end = max((depth for depth, level in enumerate(levels, 1) if _LAYER.match(level)), default=0)
    is_backward = any("_backward" in level for level in levels[end:])
    return Scope.of(levels[:end], BACKWARD if is_backward else OTHER)
