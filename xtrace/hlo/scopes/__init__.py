"""From an op's name to its module and phase. A dialect is a module with `matches` and `parse`."""

from __future__ import annotations

import re
from functools import lru_cache

from xtrace.base import limits
from xtrace.hlo.scopes import jax, pytorch, tensorflow, torchtpu
from xtrace.hlo.scopes.model import PHASES, UNSCOPED, Scope

__all__ = ["PHASES", "UNSCOPED", "Scope", "dialect_of", "parse", "split_type"]

# The first that matches is used. A name that none matches is JAX's.
_DIALECTS = {"pytorch": pytorch, "tensorflow": tensorflow, "torchtpu": torchtpu}
_TYPED = re.compile(r"(?<!:):(\w{1,200}(?:::[\w.]{1,200})?)$")


def split_type(tf_op: str) -> tuple[str, str]:
    """Split `name:type`. Both parts may hold colons, so look from the end."""
    if tf_op.endswith(":"):
        return tf_op[:-1], ""
    found = _TYPED.search(tf_op, max(len(tf_op) - 404, 0))
    return (tf_op[: found.start()], found[1]) if found else (tf_op, "")


def dialect_of(name: str, op_type: str) -> str:
    if "jit(" in name:  # torchax and jax2tf too
        return "jax"
    for key, dialect in _DIALECTS.items():
        if dialect.matches(name, op_type):
            return key
    return "jax"


@lru_cache(maxsize=1 << 16)
def parse(name: str, op_type: str = "") -> Scope:
    """`name` is an HLO op_name, or a `tf_op`, which carries the type at its end."""
    if not op_type:
        name, op_type = split_type(name)
    name = name[: limits.MAX_NAME_LENGTH]
    scope: Scope = _DIALECTS.get(dialect_of(name, op_type), jax).parse(name, op_type)
    return scope
