"""Finds the place of a module that a transform has rebuilt from its leaves.

A mark on the module would survive the copy, but it would change the structure of the user's
state. So nothing is marked. A copy has the form of its original, which often leaves one place.
Where it leaves several, the Python stack says what was passed to the transform.
"""

from __future__ import annotations

import inspect
import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from xtrace.recording.jax_models.places import Known, Layout, ModulePlace, Places, nearest
from xtrace.recording.paths import ModulePath

_LIBRARIES = {"jax", "flax", "equinox", "jaxtyping", "contextlib", "functools"}


@dataclass
class _Transform:
    """An unbroken run of library frames, through which one function of the user calls another."""

    entry: FrameType
    # The function that it called, and then those which that called in turn.
    inside: list[FrameType]
    # Whether JAX keeps the trace, and uses it again for any module of the same form.
    is_cached: bool


class Search:
    """One look at the stack, from a module's method out to the innermost scope that is open."""

    def __init__(
        self, layout: Layout, known: Known, caller: ModulePath, scope: FrameType | None
    ) -> None:
        self._layout = layout
        self._modules = layout.modules
        self._known = known
        self._caller = caller
        self._in_scope = scope is not None
        self._transforms = list(_transforms(sys._getframe(1), scope))

    def settle(self, module: Any, depth: int = 0) -> Places:
        """The places of a module that is in use inside transform number `depth`, from the inside."""
        if uses := self._uses(module):
            return nearest(uses, self._caller)
        for whole in (*self._wholes(module, depth), module):
            if places := self._candidates(whole):
                if len(places) > 1:
                    places = self._passed(whole, places, depth) or self._owner(whole, places)
                self._known.add(whole, places)
                if uses := self._uses(module):
                    return nearest(uses, self._caller)
        return ()

    def _uses(self, module: Any) -> list[Places]:
        return self._known.get(module) or self._layout.originals.get(module)

    def _wholes(self, module: Any, depth: int) -> list[Any]:
        """The modules in local variables that hold this one, the largest first."""
        frames = [frame for transform in self._transforms[depth:] for frame in transform.inside]
        values = [value for frame in frames for value in frame.f_locals.values()]
        outermost = {id(top): top for top in self._modules.within(values)}
        chains = (self._holders(top, module, set()) for top in outermost.values())
        return max(filter(None, chains), key=len, default=[])[:-1]

    def _holders(self, top: Any, module: Any, seen: set[int]) -> list[Any]:
        if top is module:
            return [top]
        seen.add(id(top))
        for _, part in self._modules.parts(top):
            if id(part) not in seen and (chain := self._holders(part, module, seen)):
                return [top, *chain]
        return []

    def _candidates(self, module: Any) -> Places:
        alike = self._layout.like(module) if type(module) in self._layout.kinds else ()
        # Sizes differ under shard_map. A lone layer of another size, though, is another layer.
        return self._layout.of_same_size(module, alike) or tuple(
            place for place in alike if len(place.path) == 1 or self._is_inside_caller(place)
        )

    def _is_inside_caller(self, place: ModulePlace) -> bool:
        return self._in_scope and place.path[: len(self._caller)] == self._caller

    def _passed(self, copy: Any, places: Places, depth: int) -> Places:
        """The places of the module that was passed to a transform in the position of this copy."""
        for number, transform in enumerate(self._transforms[depth:], depth):
            function = transform.inside[0]
            received = self._alike(copy, _arguments(function, function))
            passed = self._alike(copy, _arguments(transform.entry, function))
            position = next((i for i, other in enumerate(received) if other is copy), None)
            if position is None or any(other is copy for other in passed):
                continue
            if len(passed) != len(received):
                return ()
            if transform.is_cached and not self._in_scope:
                # Only a scope can make JAX trace again. Without one, the next call may bring
                # a rival to the same program, unless all rivals are here already.
                present = {self.settle(other, number + 1) for other in passed}
                if not present >= {(place,) for place in places}:
                    return ()
            return self.settle(passed[position], number + 1)
        return ()

    def _alike(self, module: Any, values: list[Any]) -> list[Any]:
        found = {}
        pending, seen = self._modules.within(values)[::-1], set()
        form = self._layout.form(module)
        while pending:
            other = pending.pop()
            if id(other) in seen:
                continue
            seen.add(id(other))
            if type(other) is type(module) and self._layout.form(other) == form:
                found[id(other)] = other
            else:
                pending.extend(part for _, part in reversed(self._modules.parts(other)))
        return list(found.values())

    def _owner(self, copy: Any, places: Places) -> Places:
        """For a module that was split into its weights and merged again: whose weights were they?"""
        if not self._in_scope:
            return places
        living = [
            (set(map(id, self._modules.arrays(module))), use)
            for module, use in (*self._known.at(places), *self._layout.originals.at(places))
        ]
        operands = (_arguments(transform.entry, transform.entry) for transform in self._transforms)
        for values in itertools.chain([[copy]], operands):
            arrays = set(map(id, self._modules.arrays(values)))
            # Layers may share some arrays, such as the state of a random number generator.
            shares = [len(arrays & owned) for owned, _ in living]
            if most := max(shares, default=0):
                best = [
                    use for (_, use), share in zip(living, shares, strict=True) if share == most
                ]
                return self._preferring_caller(tuple(dict.fromkeys(itertools.chain(*best))))
        return self._preferring_caller(places)

    def _preferring_caller(self, places: Places) -> Places:
        return tuple(filter(self._is_inside_caller, places)) or places


def _transforms(frame: FrameType | None, scope: FrameType | None) -> Iterator[_Transform]:
    """Innermost first. The user's frames beyond the last are left alone, with all that they hold."""
    frames = []
    while frame is not None and frame is not scope:
        frames.append(frame)
        frame = frame.f_back
    inside: list[FrameType] = []
    for is_library, group in itertools.groupby(frames, _is_library):
        run = list(group)
        if not is_library:
            inside = run[::-1]
            continue
        is_cached = any(each.f_code.co_name.startswith("trace_to_jaxpr") for each in run)
        yield _Transform(run[-1], inside, is_cached)


def _is_library(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES


def _arguments(frame: FrameType, function: FrameType) -> list[Any]:
    """The arguments of a frame, with those given by keyword in the order that `function` has."""
    names, more, keywords, values = inspect.getargvalues(frame)
    arguments = [values.get(name) for name in (*names, more) if name]
    by_keyword = values.get(keywords) if keywords else None
    if isinstance(by_keyword, dict):
        order = {name: position for position, name in enumerate(function.f_code.co_varnames)}
        in_order = sorted(by_keyword, key=lambda name: (order.get(name, len(order)), name))
        arguments += [by_keyword[name] for name in in_order]
    return arguments
