"""Opens a JAX name scope around each call of a module."""

from __future__ import annotations

import contextlib
import importlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

from xtrace.recording.errors import warn
from xtrace.recording.jax_models import caches
from xtrace.recording.jax_models.copies import Search
from xtrace.recording.jax_models.places import Known, Layout, nearest, path_of
from xtrace.recording.paths import ModulePath, shared_levels


@dataclass
class _Scope:
    path: ModulePath
    frame: FrameType | None
    # These belong to the outermost scope, and last as long as it does.
    copies: dict[Layout, Known]
    undo: contextlib.ExitStack


class _Open(threading.local):
    scope: _Scope | None = None


_open = _Open()


def call(
    layouts: Sequence[Layout], module: Any, run: Callable[[], Any], named: Callable[[Layout], None]
) -> Any:
    """Runs a method of `module` in its scope, and tells `named` which layout gave the name."""
    # Outside a jit each op is a program of its own, which all layers share.
    if not importlib.import_module("jax._src.core").unsafe_am_i_under_a_jit():
        return run()
    outer = _open.scope
    with contextlib.ExitStack() as undo:
        current = outer or _Scope((), None, {}, undo)
        for layout in layouts:
            if path := _find(layout, module, current):
                named(layout)
                break
        else:
            return run()
        if outer is None:
            undo.enter_context(caches.no_earlier_traces())
        _open.scope = _Scope(path, sys._getframe(), current.copies, current.undo)
        try:
            with _moved(current.path, path):
                return run()
        finally:
            _open.scope = outer


def _find(layout: Layout, module: Any, scope: _Scope) -> ModulePath:
    if type(module) not in layout.kinds:
        return ()
    known = scope.copies.setdefault(layout, Known(layout.modules))
    if uses := known.get(module) or layout.originals.get(module):
        return path_of(nearest(uses, scope.path))
    if not layout.modules.is_copied(module):
        return ()
    places = Search(layout, known, scope.path, scope.frame).settle(module)
    if not places or (len(places) > 1 and not scope.frame and _is_in_scope_of(places[0].path[0])):
        return ()
    if scope.frame:
        # The trace that is under way has this layer's name in it, so it is not for the next layer.
        scope.undo.enter_context(caches.no_earlier_traces())
    models = sorted({place.path[0] for place in places})
    if len(models) > 1:
        warn(
            f"The models {' and '.join(models)} have layers that look alike, so their ops are named"
            f" {'/'.join(path_of(places))}. To tell them apart, pass the models themselves,"
            " together, to the jitted function."
        )
    return path_of(places)


def _is_in_scope_of(model: str) -> bool:
    """JAX traces a custom derivative late, but under the scope of its call, which says more."""
    stack = importlib.import_module("jax.extend.source_info_util").current_name_stack().stack
    return any(entry.name == model for entry in stack)


@contextlib.contextmanager
def _moved(source: ModulePath, target: ModulePath) -> Iterator[None]:
    """Goes from one path to another in JAX's name stack, and keeps its other entries."""
    names = importlib.import_module("jax.extend.source_info_util")
    shared = shared_levels(source, target)
    entries = list(names.current_name_stack().stack)
    # A layer may call one that is not its part, such as a tied embedding. The levels from outside
    # a scan or a checkpoint are out of reach, and stay.
    leaving = list(source[shared:])
    for position in reversed(range(len(entries))):
        if leaving and entries[position].name == leaving[-1]:
            del entries[position], leaving[-1]
    stack = names.NameStack(tuple(entries))
    for level in target[shared:]:
        stack = stack.extend(level)
    with names.set_name_stack(stack):
        yield
