"""Puts the scopes of a model in force, by wrapping the methods of its classes for a while."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

from xtrace.recording.jax_models import caches, scopes
from xtrace.recording.jax_models.modules import imported, replaced
from xtrace.recording.jax_models.places import Layout

_lock = threading.Lock()
# Newest first. Replaced rather than changed, so that wrappers read it without the lock.
_layouts: tuple[Layout, ...] = ()
_changes = contextlib.ExitStack()
# Stands for the names in force.
_key: object = None
# Fingerprints of the layouts that have named an op. Their programs outlast the annotator.
_used: set[int] = set()


@contextlib.contextmanager
def scoped(layout: Layout) -> Iterator[None]:
    with _lock:
        _put_in_force((layout, *_layouts))
    try:
        yield
    finally:
        with _lock:
            _put_in_force(tuple(other for other in _layouts if other is not layout))


def layout_of(roots: dict[str, Any]) -> Layout:
    # torchax's wrapper poses as the model, and holds it.
    wrappers = imported("torchax.interop.JittableModule")
    return Layout({k: m._model if isinstance(m, wrappers) else m for k, m in roots.items()})


def is_active() -> bool:
    return bool(_layouts)


def has_named_ops(layout: Layout) -> bool:
    return layout.fingerprint() in _used


def _put_in_force(layouts: tuple[Layout, ...]) -> None:
    """Uses may overlap and end in any order, so each change starts again from the original state."""
    global _layouts, _key
    _changes.close()
    before = {layout.fingerprint() for layout in _layouts}
    _layouts = layouts
    if not layouts:
        return
    fingerprints = frozenset(layout.fingerprint() for layout in layouts)
    if fingerprints != before:
        # Models of one form get their names by identity, which an earlier use may have swapped.
        _key = object() if any(layout.has_twins() for layout in layouts) else fingerprints
    _changes.enter_context(caches.programs_for(_key))
    for owner, name in {method for layout in layouts for method in layout.methods}:
        _changes.enter_context(replaced(owner, name, _with_scope(owner, vars(owner)[name])))


def _with_scope(owner: type, method: Any) -> Any:
    inner = method
    if owner.__module__.startswith("equinox.nn."):
        # Equinox's own scope, such as `eqx.nn.Linear`, would be a needless level below each layer.
        inner = getattr(method, "__wrapped__", method)

    @functools.wraps(method, updated=())
    def scoped_method(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A reference to this wrapper may outlive the annotator.
        if not _layouts:
            return method.__get__(module, type(module))(*args, **kwargs)
        run = functools.partial(inner.__get__(module, type(module)), *args, **kwargs)
        return scopes.call(_layouts, module, run, _note_use)

    return scoped_method


def _note_use(layout: Layout) -> None:
    _used.add(layout.fingerprint())
