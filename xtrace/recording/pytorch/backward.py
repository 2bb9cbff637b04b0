"""Runs each autograd node in the scope of the module whose forward pass made it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from xtrace.recording.paths import ModulePath
from xtrace.recording.pytorch.runtime import module
from xtrace.recording.pytorch.scopes import BACKWARD, RECOMPUTE, of_this_thread, scope_name

# Reentrant checkpointing, torch's and torch-xla's: this node repeats a piece of the forward
# pass and then starts a backward pass of its own.
_CHECKPOINT_NODE = "CheckpointFunctionBackward"


def scoped_engine(run_backward: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps the function through which `backward()` and `grad()` enter the autograd engine.

    Starting from the loss finds every node, whatever a module returned its tensors in, and
    also those behind results that it only stored, such as an auxiliary loss.
    """

    @functools.wraps(run_backward)
    def run(outputs: Any, *args: Any, **kwargs: Any) -> Any:
        backward = _BackwardPass()
        with contextlib.ExitStack() as undo:
            # A scope can be closed only by the thread that opened it. If a node raised on
            # one of autograd's own threads, its scope would stay open there for good.
            undo.enter_context(module("torch.autograd").set_multithreading_enabled(False))
            undo.callback(backward.close)
            for node in _nodes_behind(outputs):
                for handle in backward.hook(node):
                    undo.callback(handle.remove)
            return run_backward(outputs, *args, **kwargs)

    return run


def scoped_checkpoint(initialize: Callable[..., None]) -> Callable[..., None]:
    """Wraps the constructor that keeps the function of a non-reentrant checkpoint.

    That function is repeated inside whichever node first needs one of its results, and its
    ops would otherwise pass for that node's.
    """

    @functools.wraps(initialize)
    def scoped_initialize(frame: Any, recompute: Any, *args: Any, **kwargs: Any) -> None:
        path = of_this_thread().path

        def scoped_recompute(*inputs: Any, **named_inputs: Any) -> Any:
            scopes = of_this_thread()
            scopes.open(recompute, scope_name(RECOMPUTE, path), path)
            try:
                return recompute(*inputs, **named_inputs)
            finally:
                scopes.close(recompute)

        initialize(frame, scoped_recompute, *args, **kwargs)

    return scoped_initialize


class _BackwardPass:
    """Holds one scope open at a time.

    A node's scope lasts until the next node begins, not only until it returns. That takes in
    the sums with which the engine then accumulates the node's results, and into `.grad`.
    """

    def __init__(self) -> None:
        self._scopes = of_this_thread()
        self._name = ""

    def hook(self, node: Any) -> Iterator[Any]:
        if hasattr(node, "variable"):
            # A leaf's accumulator. It runs straight after the node that feeds it.
            return
        path = self._scopes.owner(node._sequence_nr())
        if node.name() == _CHECKPOINT_NODE:
            yield node.register_prehook(functools.partial(self._switch, RECOMPUTE, path))
            yield node.register_hook(functools.partial(self._switch, BACKWARD, path))
        else:
            yield node.register_prehook(functools.partial(self._switch, BACKWARD, path))

    def close(self) -> None:
        self._scopes.close(self)

    def _switch(self, phase: str, path: ModulePath, *_gradients: Any) -> None:
        name = scope_name(phase, path)
        if name == self._name:
            return
        if not self._name:
            # Callbacks that end the pass, such as a last all-reduce, belong to no layer.
            engine = module("torch.autograd").Variable._execution_engine
            engine.queue_callback(functools.partial(self._switch, BACKWARD, ()))
        self._name = name
        self.close()
        self._scopes.open(self, name, path)


def _nodes_behind(outputs: Iterable[Any]) -> Iterator[Any]:
    # An output is a tensor or a `GradientEdge`.
    pending = [out.grad_fn if hasattr(out, "grad_fn") else out.node for out in outputs]
    seen = set()
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            yield node
            pending.extend(earlier for earlier, _ in node.next_functions)
