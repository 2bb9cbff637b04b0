"""The places in a model, and which module is known to be at which."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from xtrace.recording.jax_models.modules import Modules
from xtrace.recording.paths import ModulePath, clean, shared_levels

_MOST_NAMES_LISTED = 3


@dataclass(eq=False)
class ModulePlace:
    path: ModulePath
    kind: type
    # Stands for the class and, in turn, the names and forms of the parts. Copies share it.
    form: int
    shapes: list[tuple[int, ...]]
    parts: dict[str, ModulePlace] = field(repr=False)


# The places that one module may be at. There are several where nothing tells them apart.
Places = tuple[ModulePlace, ...]


class Known:
    """Modules whose places are settled, by identity. It keeps no module, or its weights, alive."""

    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._entries: dict[int, tuple[Callable[[], Any], list[Places]]] = {}

    def add(self, module: Any, places: Places) -> None:
        """Settles the module and all below it."""
        if not self.get(module):
            self._entries[id(module)] = (weakref.ref(module), [])
        if places in self.get(module):
            return
        self.get(module).append(places)
        for name, part in self._modules.parts(module):
            if below := tuple(place.parts[name] for place in places if name in place.parts):
                self.add(part, below)

    def get(self, module: object) -> list[Places]:
        """Has several items for a layer that is shared between parts of the model."""
        reference, uses = self._entries.get(id(module), (None, []))
        return uses if reference and reference() is module else []

    def at(self, places: Places) -> Iterator[tuple[Any, Places]]:
        """The living modules that are within these places."""
        wanted = set(places)
        for reference, uses in list(self._entries.values()):
            for use in uses:
                if wanted.issuperset(use) and (module := reference()) is not None:
                    yield module, use


class Layout:
    """The places of one `model=` argument."""

    def __init__(self, roots: dict[str, Any]) -> None:
        self.modules = Modules()
        self.originals = Known(self.modules)
        self.methods: set[tuple[type, str]] = set()
        self.kinds: set[type] = set()
        self._by_form: dict[int, list[ModulePlace]] = {}
        self.roots = tuple(self._place(root, (name,), ()) for name, root in roots.items())
        for root, place in zip(roots.values(), self.roots, strict=True):
            self.originals.add(root, (place,))

    def fingerprint(self) -> int:
        """Equal for layouts that give the same names."""
        return hash(tuple((root.path, root.form) for root in self.roots))

    def has_twins(self) -> bool:
        return len({root.form for root in self.roots}) < len(self.roots)

    def form(self, module: Any, outer: tuple[int, ...] = ()) -> int:
        outer = (*outer, id(module))
        parts = [pair for pair in self.modules.parts(module) if id(pair[1]) not in outer]
        return _form(module, {name: self.form(part, outer) for name, part in parts})

    def like(self, module: Any) -> Places:
        return tuple(self._by_form.get(self.form(module), ()))

    def of_same_size(self, module: Any, places: Places) -> Places:
        """`scan` and `vmap` take leading axes off the arrays of a module, or add some."""
        shapes = self._shapes(module)
        return tuple(
            place
            for place in places
            if len(place.shapes) == len(shapes) and all(map(_end_alike, place.shapes, shapes))
        )

    def _shapes(self, module: Any) -> list[tuple[int, ...]]:
        return [array.shape for array in self.modules.arrays(module)]

    def _place(self, module: Any, path: ModulePath, outer: tuple[int, ...]) -> ModulePlace:
        outer = (*outer, id(module))
        parts = {
            name: self._place(part, (*path, name), outer)
            for name, part in self.modules.parts(module)
            if id(part) not in outer
        }
        if type(module) not in self.kinds:
            self.kinds.add(type(module))
            self.methods.update(self.modules.methods(module))
        form = _form(module, {name: part.form for name, part in parts.items()})
        place = ModulePlace(path, type(module), form, self._shapes(module), parts)
        self._by_form.setdefault(form, []).append(place)
        return place


def nearest(uses: list[Places], caller: ModulePath) -> Places:
    return max(uses, key=lambda places: shared_levels(path_of(places), caller))


def path_of(places: Places) -> ModulePath:
    """A path that is true of all the places: `blocks` stands for `blocks.0` and `blocks.1`."""
    paths = [place.path for place in places]
    if len(paths) == 1:
        return paths[0]
    if len(set(map(len, paths))) == 1:
        return tuple(_level(set(names)) for names in zip(*paths, strict=True))
    shared = min(shared_levels(paths[0], path) for path in paths)
    return (*paths[0][:shared], clean(places[0].kind.__name__))


def _level(names: set[str]) -> str:
    if len(names) > 1:
        names = {name.partition(".")[0] for name in names}
    return "_or_".join(sorted(names)) if len(names) <= _MOST_NAMES_LISTED else "several"


def _form(module: object, parts: dict[str, int]) -> int:
    return hash((type(module), *parts.items()))


def _end_alike(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return all(x == y for x, y in zip(reversed(a), reversed(b), strict=False))
