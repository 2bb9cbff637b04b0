"""Names each `nn.Module` by its place in the model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from xtrace.recording.errors import RecordingError
from xtrace.recording.paths import ModulePath, clean, shared_levels
from xtrace.recording.pytorch.runtime import module


class ModulePaths:
    def __init__(self, model: Any) -> None:
        self._nn = module("torch.nn")
        roots = model if isinstance(model, Mapping) else {type(model).__name__: model}
        if not roots or not all(isinstance(root, self._nn.Module) for root in roots.values()):
            raise RecordingError(
                f"The model is a {type(model).__name__}. Pass a torch.nn.Module, or a dict of"
                " them by name."
            )
        # By id, because a module may define its own equality. Holding the module keeps its id.
        self._paths: dict[int, list[ModulePath]] = {}
        self._modules: list[Any] = []
        for name, root in roots.items():
            self._add(root, (clean(name),), set())

    def fingerprint(self) -> int:
        """Equal for replicas of one model."""
        return hash(frozenset(path for paths in self._paths.values() for path in paths))

    def find(self, layer: Any, caller: ModulePath) -> ModulePath | None:
        """A layer that is in several places gets the one nearest to the module that calls it."""
        paths = self._paths.get(id(layer))
        return max(paths, key=lambda path: shared_levels(path, caller)) if paths else None

    def _add(self, layer: Any, path: ModulePath, ancestors: set[int]) -> None:
        self._modules.append(layer)
        self._paths.setdefault(id(layer), []).append(path)
        ancestors = ancestors | {id(layer)}
        # A list or dict is never called, so it gets no level of its own: `layers.0`.
        inline = isinstance(layer, self._nn.ModuleList | self._nn.ModuleDict) and len(path) > 1
        # `named_children` would leave out the second name of a shared layer.
        for name, child in layer._modules.items():
            if child is not None and id(child) not in ancestors:
                below = (*path[:-1], f"{path[-1]}.{clean(name)}") if inline else None
                self._add(child, below or (*path, clean(name)), ancestors)
