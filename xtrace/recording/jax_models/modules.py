"""What a module is in each library: its parts, its arrays and the methods that compute."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
import types
from collections.abc import Iterator
from typing import Any

from xtrace.recording.paths import clean

_BASES = ("flax.nnx.Module", "equinox.Module", "torch.nn.Module")
# These are never called, so they get no level of their own: `blocks.3`.
_LISTS = ("flax.nnx.List", "torch.nn.ModuleList")
_DICTS = ("flax.nnx.Dict", "flax.nnx.State", "torch.nn.ModuleDict")


def imported(*names: str) -> tuple[Any, ...]:
    """The named classes that exist in libraries which the program has imported."""
    pairs = (name.rsplit(".", 1) for name in names)
    found = (getattr(sys.modules.get(library), name, None) for library, name in pairs)
    return tuple(kind for kind in found if isinstance(kind, type))


class Modules:
    """Looks into the modules of the libraries that are imported when it is made."""

    def __init__(self) -> None:
        self._bases = imported(*_BASES)
        self._torch = imported("torch.nn.Module")
        self._scanned = imported("torchax.train.ScannedModule")
        self._lists = (list, tuple, *imported(*_LISTS))
        self._dicts = (dict, *imported(*_DICTS))
        self._variables = imported("flax.nnx.Variable")
        self._arrays = imported("jax.Array", "jax.core.Tracer", "numpy.ndarray")

    def is_module(self, value: object) -> bool:
        return isinstance(value, self._bases)

    def is_copied(self, module: object) -> bool:
        """Whether transforms rebuild the module. torchax only swaps the weights of the original."""
        return not isinstance(module, self._torch)

    def parts(self, module: Any) -> list[tuple[str, Any]]:
        """The modules directly below this one, by name."""
        found = [
            (name, part)
            for key, value in self._attributes(module)
            for name, part in self._contents(value, clean(key), ())
            if self.is_module(part)
        ]
        return sorted(found, key=lambda pair: pair[0])

    def within(self, value: object) -> list[Any]:
        """The outermost modules in any value."""
        return [item for _, item in self._contents(value, "", ()) if self.is_module(item)]

    def arrays(self, value: object) -> list[Any]:
        """The arrays in any value and in all its modules, in an order that copies share."""
        arrays, pending, seen = [], [value], set()
        while pending:
            for _, item in self._contents(pending.pop(), "", ()):
                if not self.is_module(item):
                    arrays.append(item)
                elif id(item) not in seen:
                    seen.add(id(item))
                    pending.append(dict(self._attributes(item)))
        return arrays

    def methods(self, module: object) -> Iterator[tuple[type, str]]:
        """The ways to run the module, each with the class that defines it."""
        plumbing = {kind for base in self._bases for kind in base.__mro__}
        for owner in type(module).__mro__:
            if owner in plumbing:
                continue
            for name, value in vars(owner).items():
                if not self.is_copied(module):
                    runs = name == "forward"
                else:
                    is_public = isinstance(value, types.FunctionType) and not name.startswith("_")
                    runs = is_public or name == "__call__"
                if runs and hasattr(type(value), "__get__"):
                    yield owner, name

    def _attributes(self, module: Any) -> list[tuple[str, Any]]:
        if self.is_copied(module):
            return sorted(vars(module).items(), key=lambda pair: pair[0])
        if isinstance(module, self._scanned):
            # torchax hides the one layer that it runs for all.
            return self._attributes(module.c.one_mod)
        # `named_children` would leave out the second name of a shared layer.
        return list(module._modules.items())

    def _contents(self, value: Any, name: str, outer: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
        """The modules and arrays in a value, through any nesting of containers."""
        if isinstance(value, self._arrays):
            yield name, value
        elif (items := self._items(value)) is None:
            if self.is_module(value):
                yield name, value
        elif id(value) not in outer:
            for key, item in items:
                below = name if key is None else f"{name}.{clean(key)}"
                yield from self._contents(item, below, (*outer, id(value)))

    def _items(self, value: Any) -> list[tuple[Any, Any]] | None:
        """What a container holds, or None for anything else. A wrapper's content has no key."""
        if isinstance(value, self._variables):
            return [(None, leaf) for leaf in sys.modules["jax"].tree.leaves(value)]
        if isinstance(value, types.MethodType):
            return [(None, value.__self__)]
        if isinstance(value, functools.partial):
            return [(None, value.func), *enumerate(value.args), *value.keywords.items()]
        if self.is_module(value):
            if _is_equinox_wrapper(value):
                return [(None, item) for item in vars(value).values()]
            if _has_code(value):
                return None
        if isinstance(value, self._lists):
            return list(enumerate(value))
        if isinstance(value, self._dicts):
            return sorted(value.items(), key=lambda pair: str(pair[0]))
        if dataclasses.is_dataclass(type(value)) and not self.is_module(value):
            return [(f.name, getattr(value, f.name, None)) for f in dataclasses.fields(value)]
        return None


def _is_equinox_wrapper(module: object) -> bool:
    """What `filter_vmap`, `filter_checkpoint` and the like return, and bound methods."""
    return type(module).__module__.startswith("equinox._")


def _has_code(module: object) -> bool:
    """False for a plain list or dict of modules, and true for a subclass that can be called."""
    forward = getattr(type(module), "forward", None)
    if forward is not None:
        return bool(getattr(forward, "__name__", "") != "_forward_unimplemented")
    return callable(module)


@contextlib.contextmanager
def replaced(owner: type, name: str, replacement: object) -> Iterator[None]:
    """Goes around the metaclass, with which Equinox guards its classes."""
    original = vars(owner)[name]
    type.__setattr__(owner, name, replacement)
    try:
        yield
    finally:
        type.__setattr__(owner, name, original)
