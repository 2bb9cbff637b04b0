"""A scope for every layer of a PyTorch/XLA model, forward and backward."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from xtrace.recording.errors import RecordingError
from xtrace.recording.pytorch import backward, naming, scopes
from xtrace.recording.pytorch.paths import ModulePaths
from xtrace.recording.pytorch.runtime import module, wrapped, xlac

_OPTIMIZER = "optimizer"
_OTHER_THREADS_WAIT_S = 10.0

_lock = threading.Lock()
# Newest first. Replaced rather than changed, so that hooks read it without the lock.
_models: tuple[ModulePaths, ...] = ()
_hooks: contextlib.ExitStack | None = None


@contextlib.contextmanager
def scoped(model: Any) -> Iterator[None]:
    paths = ModulePaths(model)
    with naming.fresh_names(paths.fingerprint()):
        _register(paths)
        try:
            yield
        finally:
            _unregister(paths)


def _register(paths: ModulePaths) -> None:
    global _models, _hooks
    with _lock:
        _hooks = _hooks or _install_hooks()
        _models = (paths, *_models)


def _unregister(paths: ModulePaths) -> None:
    global _models, _hooks
    with _lock:
        _models = tuple(other for other in _models if other is not paths)
        if _models or _hooks is None:
            return
        # Ctrl-C skips the hooks that close scopes.
        scopes.of_this_thread().close_all()
        # A thread that is inside the model needs the hooks to get out. If it stays there, so
        # do they, and open nothing more.
        deadline = time.monotonic() + _OTHER_THREADS_WAIT_S
        while scopes.any_open():
            if time.monotonic() > deadline:
                return
            time.sleep(0.01)
        _hooks.close()
        _hooks = None


def _install_hooks() -> contextlib.ExitStack:
    """The hooks are process-wide: hooks on the modules would be copied and pickled with them."""
    torch = module("torch")
    layers = module("torch.nn.modules.module")
    optimizers = module("torch.optim.optimizer")
    if not hasattr(torch.autograd, "_engine_run_backward"):
        raise RecordingError(
            f"The backward pass of torch {torch.__version__} cannot be annotated. Use torch 2.9,"
            " or leave the model out and wrap its layers in xp.Trace."
        )
    is_compiling = torch.compiler.is_compiling
    graph_task = torch._C._current_graph_task_id

    def enter_layer(layer: Any, _inputs: Any) -> None:
        if is_compiling():
            return
        stack = scopes.of_this_thread()
        for model in _models:
            if path := model.find(layer, stack.path):
                # Only checkpointing calls a layer while a backward pass is running.
                phase = scopes.FORWARD if graph_task() == -1 else scopes.RECOMPUTE
                stack.open(layer, scopes.scope_name(phase, path), path)
                return

    def leave_layer(layer: Any, _inputs: Any, _output: Any) -> None:
        if not is_compiling():
            scopes.of_this_thread().close(layer)

    def enter_optimizer(*_call: Any) -> None:
        # One may still be open: a step raised, or one optimizer calls another.
        leave_optimizer()
        if not is_compiling() and _models:
            scopes.of_this_thread().open(_OPTIMIZER, _OPTIMIZER, ())

    def leave_optimizer(*_call: Any) -> None:
        if not is_compiling():
            scopes.of_this_thread().close(_OPTIMIZER)

    with contextlib.ExitStack() as undo:
        undo.enter_context(layers.register_module_forward_pre_hook(enter_layer))
        undo.enter_context(layers.register_module_forward_hook(leave_layer, always_call=True))
        undo.enter_context(optimizers.register_optimizer_step_pre_hook(enter_optimizer))
        undo.enter_context(optimizers.register_optimizer_step_post_hook(leave_optimizer))
        undo.enter_context(wrapped(torch.autograd, "_engine_run_backward", backward.scoped_engine))
        undo.enter_context(wrapped(xlac(), "_xla_step_marker", _tolerating_scopes))
        if frame := getattr(module("torch.utils.checkpoint"), "_CheckpointFrame", None):
            undo.enter_context(wrapped(frame, "__init__", backward.scoped_checkpoint))
        return undo.pop_all()


def _tolerating_scopes(end_step: Callable[..., None]) -> Callable[..., None]:
    """`sync()` raises inside a scope, but models and optimizers that call it must go on working."""

    @functools.wraps(end_step)
    def tolerant_end_step(*args: Any, **kwargs: Any) -> None:
        if scopes.of_this_thread().is_open:
            end_step(*args, **{**kwargs, "reset_scope": False})
        else:
            end_step(*args, **kwargs)
            naming.note_scope("")

    return tolerant_end_step
