"""Puts the scopes of a model in force, by wrapping the methods of its classes for a while."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from xtrace.recording.jax_models import caches, scopes
from xtrace.recording.jax_models.modules import imported, replaced
from xtrace.recording.jax_models.places import Layout
from xtrace.recording.pytorch.runtime import wrapped

_lock = threading.Lock()
# Newest first. Replaced rather than changed, so that wrappers read it without the lock.
_layouts: tuple[Layout, ...] = ()
_changes = contextlib.ExitStack()
# Fingerprints of the layouts that have named an op. Their programs outlast the annotator.
_used: set[int] = set()


@contextlib.contextmanager
def scoped(layout: Layout) -> Iterator[None]:
    _hide_our_frames()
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


@functools.cache
def _hide_our_frames() -> None:
    """JAX would otherwise give the wrappers as the source line of a layer's ops."""
    sources = importlib.import_module("jax.extend.source_info_util")
    sources.register_exclusion(os.path.dirname(__file__))


def _put_in_force(layouts: tuple[Layout, ...]) -> None:
    """Uses may overlap and end in any order, so each change starts again from the original state."""
    global _layouts
    before = frozenset(layout.fingerprint() for layout in _layouts)
    after = frozenset(layout.fingerprint() for layout in layouts)
    _layouts = layouts
    if after == before:
        return
    _changes.close()
    if not layouts:
        return
    # Models of one form get their names by identity, which an earlier use may have swapped.
    has_twins = any(layout.has_twins() for layout in layouts)
    _changes.enter_context(caches.programs_for(object() if has_twins else after))
    for owner, name in {method for layout in layouts for method in layout.methods}:
        _changes.enter_context(replaced(owner, name, _with_scope(owner, vars(owner)[name])))
    dispatcher = sys.modules.get("torchax.tensor")
    if hasattr(dispatcher, "_name_of_func"):
        _changes.enter_context(wrapped(dispatcher, "_name_of_func", _named_as_operator))


def _named_as_operator(name_of: Callable[[Any], str]) -> Callable[[Any], str]:
    """torchax opens a scope such as `linear` for each function, which would pass for a layer."""

    def operator_name(function: Any) -> str:
        name = name_of(function)
        return name if "::" in name else f"aten::{name}"

    return operator_name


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
