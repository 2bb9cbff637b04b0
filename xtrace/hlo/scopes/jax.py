"""Names from JAX, Flax and torchax: `jit(step)/transpose(jvp(Net))/block_0/dot_general`."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from xtrace.base import limits
from xtrace.hlo.scopes.jax_helpers import HELPERS
from xtrace.hlo.scopes.kernel_names import split_sizes
from xtrace.hlo.scopes.model import (
    BACKWARD,
    FORWARD,
    OTHER,
    RECOMPUTE,
    UNSCOPED,
    Scope,
    is_aten,
    split,
)

# A transform wraps the name of the next scope; a jit wraps the name of a function.
_TRANSFORM = re.compile(
    r"(jvp|transpose|vmap|linearize|remat|checkpoint|custom_jvp|custom_vjp|scan|shard_map)\((.*)\)$",
    re.DOTALL,
)
_JIT = re.compile(r"(?:jit|pjit|pmap|xmap|sharded_jit)\((.*)\)$", re.DOTALL)
_GENERATED_FUNCTIONS = {"main", "shmap_body"}
_CHECKPOINTS = {"checkpoint", "remat", "remat2"}
_CONTROL_FLOW = re.compile(
    r"(while|closed_call|core_call|xla_call|pjit|jit|shard_map|branch_\d+_fun|body_pred"
    r"|eval_jaxpr|custom_[jv][vj]p_call(_jaxpr)?|custom_lin|checkpoint|remat2?|rematted_computation)(\[.*)?$",
    re.DOTALL,
)
# With an arrow; or without, as in `ij,jk` and `...ii`.
_EINSUM = re.compile(r"([\w.,… ]*->[\w.… ]*|[a-zA-Z.]+(, ?[a-zA-Z.]+)+|[a-zA-Z]*\.\.\.[a-zA-Z]+)$")
_TOKAMAX_KERNEL = re.compile(r'"__type": ?"(?:\w+\.)*(\w+)"')
_MOST_WRAPPERS = 16


class _Level(NamedTuple):
    name: str
    transforms: tuple[str, ...]
    is_function: bool = False


def parse(name: str, op_type: str) -> Scope:
    """Of merged names, `a;b`, the first with a module counts."""
    if ";" not in name:
        return _parse_one(name)
    scopes = [_parse_one(part) for part in split(name, ";")[: limits.MAX_NAME_DEPTH]]
    scoped = [scope for scope in scopes if scope.module != UNSCOPED]
    if len({scope.module for scope in scoped}) > 1:
        return scoped[0]._replace(shared=True)
    return (scoped or scopes)[0]


def combined_names(name: str) -> list[str]:
    """The names of the collectives that the compiler has made one, `prefix/(a:b)`."""
    if not name.endswith(")") or ":" not in name:
        return []
    *path, last = split(name, "/")
    if not (last.startswith("(") and ":" in last):
        return []
    return ["/".join([*path, member]) for member in split(last[1:-1], ":")]


def _parse_one(name: str) -> Scope:
    members = combined_names(name)[: limits.MAX_NAME_DEPTH] or [name]
    scopes = [_of_path(_without_primitive(split(member, "/"))) for member in members]
    return _common(scopes) if len(scopes) > 1 else scopes[0]


def _without_primitive(path: list[str]) -> tuple[str, ...]:
    """A fusion can be named by a common prefix, which ends in a scope."""
    ends_in_scope = _JIT.match(path[-1]) or _TRANSFORM.match(path[-1])
    return _last_statement(tuple(path if ends_in_scope else path[:-1])[: 2 * limits.MAX_NAME_DEPTH])


def _last_statement(path: tuple[str, ...]) -> tuple[str, ...]:
    """The compiler puts a loop's name before those in its body, which may be whole already."""
    if path and path[0] in path[2:] and _JIT.match(path[0]):
        for start in reversed(range(2, len(path) - 1)):
            if path[start : start + 2] == path[:2]:
                return path[start:]
    return path


def _common(scopes: list[Scope]) -> Scope:
    """A combined collective, `prefix/(a:b)`, belongs to what its members have in common."""
    by_depth = zip(*(scope.module.split("/") for scope in scopes), strict=False)
    levels = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, by_depth)]
    phases = {scope.phase for scope in scopes}
    scope = Scope.of(levels, phases.pop() if len(phases) == 1 else OTHER)
    return scope._replace(shared=len({scope.module for scope in scopes}) > 1)


@lru_cache(maxsize=1 << 16)
def _of_path(path: tuple[str, ...]) -> Scope:
    levels = [level for part in path for level in _unwrap(part, ())]
    transforms = {transform for level in levels for transform in level.transforms}
    if any(level.name == "rematted_computation" for level in levels):
        phase = RECOMPUTE
    elif "transpose" in transforms:
        phase = BACKWARD
    else:
        phase = FORWARD if transforms & {"jvp", "linearize"} else OTHER
    if levels and levels[0].is_function and not levels[0].transforms:
        del levels[0]  # the program itself
    del levels[2 * limits.MAX_NAME_DEPTH :]  # one transform can wrap thousands
    return Scope.of(_module_levels(levels, repeats="transpose" in transforms), phase)


@lru_cache(maxsize=1 << 14)
def _unwrap(part: str, transforms: tuple[str, ...]) -> tuple[_Level, ...]:
    if len(transforms) < _MOST_WRAPPERS and (found := _TRANSFORM.match(part)):
        inner = (*transforms, found[1])
        return tuple(level for piece in split(found[2], "/") for level in _unwrap(piece, inner))
    if found := _JIT.match(part):
        return (_Level(found[1], transforms, is_function=True),)
    if part.startswith("tokamax:{"):  # followed by the kernel's class, settings and arguments
        kernel = _TOKAMAX_KERNEL.search(part)
        part = kernel[1] if kernel else "tokamax"
    return (_Level(split_sizes(part)[0], transforms),)


def _module_levels(levels: list[_Level], repeats: bool) -> list[str]:
    """Keep the levels that name a part of the model.

    In the backward pass, checkpoints and custom derivatives state the outer path again.
    """
    kept: list[_Level] = []
    restarted, outside_loop = False, 0
    names = ["", *(level.name for level in levels), ""]
    for before, level, after in zip(names, levels, names[2:], strict=False):
        if repeats and level.name in _CHECKPOINTS:
            if not restarted:
                _drop_repeated_tail(kept, outside_loop)
            restarted = False
        if level.name == "body" and before == "while":
            outside_loop = len(kept)  # a loop's body repeats only the path within it
        if _is_plumbing(before, level, after):
            continue
        if repeats and (first := _restart(kept, level)) is not None:
            del kept[first:]
            restarted = True
        kept.append(level)
    return [level.name for level in kept]


def _is_plumbing(before: str, level: _Level, after: str) -> bool:
    name = level.name
    if level.is_function:
        return name in _GENERATED_FUNCTIONS or name in HELPERS
    if before.lstrip("_").startswith("threefry"):
        return True  # its loop is named after whichever function first drew a random number
    if name.partition("[")[0] == "scan":
        return name != "scan" or after in ("body", "while")
    if name in ("body", "cond"):  # these may also be parts of the model
        return before.partition("[")[0] in ("while", "scan") or after.startswith("branch_")
    return not name or is_aten(name) or bool(_CONTROL_FLOW.match(name) or _EINSUM.match(name))


def _restart(kept: list[_Level], level: _Level) -> int | None:
    """Where in `kept` the path starts over at `level`, if it does."""
    if "jvp" in level.transforms or "transpose" in level.transforms:
        for position, earlier in enumerate(kept):
            is_marked = "jvp" in earlier.transforms or "transpose" in level.transforms
            if earlier.name == level.name and is_marked:
                return position
    return None


def _drop_repeated_tail(kept: list[_Level], first: int) -> None:
    names = [level.name for level in kept[first:]]
    for length in range(len(names) // 2, 0, -1):
        if names[-length:] == names[-2 * length : -length]:
            del kept[-length:]
            return
