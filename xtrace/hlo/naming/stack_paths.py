"""Module paths from the Python stacks of one program, alone or together with its scopes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple, TypeVar

from xtrace.base import limits
from xtrace.hlo.frames import Frame, Frames, Stack
from xtrace.hlo.instruction import Origin
from xtrace.hlo.naming.borrowed import true_stacks
from xtrace.hlo.naming.calls import Call, Calls, calls_of, levels_of

_JITTED = re.compile(r"(?:p?jit|pmap)\(([^()/]*)\)")
_Item = TypeVar("_Item")
_Gap = tuple[Frame | None, tuple[str, str]]  # a call site, and a function somewhere below it


class Path(NamedTuple):
    own: tuple[str, ...]  # the user's classes and functions
    below: str  # the library's layer

    @property
    def levels(self) -> list[str]:
        return [*self.own, self.below] if self.below else list(self.own)


def common_start(paths: Iterable[Sequence[_Item]]) -> list[_Item]:
    by_depth = zip(*paths, strict=False)
    return [items[0] for items in takewhile(lambda items: len(set(items)) == 1, by_depth)]


class StackPaths:
    def __init__(
        self, frames: Frames, origins: frozenset[Origin], scopes_of: Callable[[Origin], list[str]]
    ) -> None:
        """`origins` are all of the program, and `scopes_of` gives the levels of their scopes."""
        self._frames, self._scopes_of = frames, scopes_of
        self._origins = [origin for origin in origins if origin.frame_id]
        roots = (_JITTED.match(origin.label.op_name) for origin in self._origins)
        names = sorted(found[1] for found in roots if found)
        self._root = names[len(names) // 2] if names else ""  # the median is the majority's name
        self._stacks = true_stacks(frames, self._origins)
        self._calls: dict[int, Calls] = {}
        self._paths: dict[int, Path] = {}

    def stack(self, frame_id: int) -> Stack:
        return self._stacks.get(frame_id) or self._frames.stack(frame_id)

    def path(self, frame_id: int) -> Path:
        if frame_id not in self._paths:
            below = self._calls_of(frame_id).below
            own = levels_of(self._completed(*self._inside(frame_id)), below)
            self._paths[frame_id] = Path(tuple(own), below)
        return self._paths[frame_id]

    def with_scopes(self, origin: Origin) -> list[str]:
        """Each scope goes below the deepest class or function that holds all of its ops."""
        path, scopes = self.path(origin.frame_id), self._scopes_of(origin)
        levels, said = path.levels, {level.lower() for level in path.levels}
        for count in range(len(scopes), 0, -1):
            scope = scopes[count - 1]
            # A jitted function of the user's is in the stack already.
            is_function = f"jit({scope})" in origin.label.op_name
            if path.levels and (scope.startswith("eqx.") or scope.lower() in said or is_function):
                continue
            levels.insert(self._scope_depths.get(tuple(scopes[:count]), len(path.own)), scope)
        return levels

    @cached_property
    def _scope_depths(self) -> dict[tuple[str, ...], int]:
        holders = defaultdict(set)
        for origin in self._origins:
            scopes = self._scopes_of(origin)
            for count in range(1, len(scopes) + 1):
                holders[tuple(scopes[:count])].add(self.path(origin.frame_id).own)
        return {scope: len(common_start(paths)) for scope, paths in holders.items()}

    def _calls_of(self, frame_id: int) -> Calls:
        if frame_id not in self._calls:
            self._calls[frame_id] = calls_of(self.stack(frame_id), self._root)
        return self._calls[frame_id]

    def _inside(self, frame_id: int) -> tuple[Frame | None, tuple[Call, ...]]:
        """The jitted function's frame, if the stack has it, and the calls below that function."""
        calls = self._calls_of(frame_id).own
        start = self._start(calls)
        if start is None:
            start = len(list(takewhile(self._harness.__contains__, calls)))
            return None, calls[start : start + limits.MAX_NAME_DEPTH]
        return calls[max(start - 1, 0)].frame, calls[start : start + limits.MAX_NAME_DEPTH]

    def _start(self, calls: Sequence[Call]) -> int | None:
        """Where the model begins, if the jitted function is among these calls."""
        matches = [depth for depth, call in enumerate(calls) if call.name == self._root]
        if not matches:
            return None
        if calls[matches[0]].is_layer:
            return matches[0]
        # A method of the training loop may have the name of the function that it calls.
        return next((d for d in matches if not calls[d].owner), matches[0]) + 1

    @cached_property
    def _harness(self) -> frozenset[Call]:
        """The calls that lead to the jitted function, for the stacks that do not show it."""
        stacks = {self._calls_of(frame_id).own for frame_id in self._stacks} - {()}
        leads = [calls[:start] for calls in stacks if (start := self._start(calls)) is not None]
        if leads:
            return frozenset(call for calls in leads for call in calls)
        # The innermost call of a stack does the work, even if all stacks have it.
        shared = common_start(calls[:-1] for calls in stacks)
        return frozenset(takewhile(lambda call: not call.is_layer, shared))

    def _completed(self, root: Frame | None, calls: tuple[Call, ...]) -> list[Call]:
        """An op that JAX moved out of a checkpoint or a loop lacks the calls that led there."""
        whole: list[Call] = []
        for site, call in zip([root, *(call.frame for call in calls)], calls, strict=False):
            whole += [*self._gaps.get((site, call.function), ()), call]
        return whole

    @cached_property
    def _gaps(self) -> dict[_Gap, list[Call]]:
        """The calls that whole stacks always have between a call site, or the top, and a function."""
        between: dict[_Gap, dict[tuple[object, ...], Sequence[Call]]] = defaultdict(dict)
        stacks = set(map(self._inside, self._stacks))
        under = {o.frame_id for o in self._origins if "checkpoint/" in o.label.op_name}
        checkpointed = set(map(self._inside, under))
        for root, calls in sorted(stack for stack in stacks if stack[0]):
            functions = tuple(call.function for call in calls)
            sites: list[tuple[int, Frame | None]] = [(0, None)]
            if (root, calls) in checkpointed:
                sites += enumerate([root, *(call.frame for call in calls)])
            for start, site in sites:
                for end in range(start, len(calls)):
                    between[site, functions[end]].setdefault(functions[start:end], calls[start:end])
        return {
            gap: list(next(iter(ways.values()))[: len(common_start(ways))])
            for gap, ways in between.items()
        }
