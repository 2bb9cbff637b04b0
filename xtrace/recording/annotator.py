"""`annotate()`: a scope for every layer of a model, forward and backward."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

from xtrace.recording.errors import RecordingError
from xtrace.recording.jax_framework import Jax
from xtrace.recording.jax_models import annotator as jax_annotator
from xtrace.recording.jax_models.modules import imported
from xtrace.recording.jax_models.places import Layout
from xtrace.recording.paths import roots_of
from xtrace.recording.pytorch import annotator as torch_annotator
from xtrace.recording.pytorch.framework import TorchXla


def annotate(model: Any) -> Annotator:
    """Names ops after the layers of `model`, from now until `remove()` or the end of a `with`.

    `record(model=...)` does this by itself. Call it to capture by other means, or to compile
    the named programs before a recording starts.

    Args:
        model: A module of PyTorch, Flax NNX or Equinox, or a dict of them by name.
    """
    return Annotator(model)


class Annotator:
    """Scopes that are in force. The model itself is not changed, and can be saved or copied."""

    def __init__(self, model: Any, framework: str | None = None) -> None:
        self._undo = contextlib.ExitStack()
        self._layout: Layout | None = None
        if (framework or framework_of(model)) == TorchXla.name:
            self._undo.enter_context(torch_annotator.scoped(model))
        elif roots := unnamed_jax_roots(model):
            self._layout = jax_annotator.layout_of(roots)
            self._undo.enter_context(jax_annotator.scoped(self._layout))

    def remove(self) -> None:
        self._undo.close()

    def __enter__(self) -> Annotator:
        return self

    def __exit__(self, *_error: object) -> None:
        self.remove()

    @property
    def missed_the_model(self) -> bool:
        """Whether a model on JAX has not been traced under a jit, and so has named no op."""
        return self._layout is not None and not jax_annotator.has_named_ops(self._layout)


def framework_of(model: Any) -> str:
    """The framework that runs the model. A PyTorch model runs on JAX through torchax."""
    torch_modules = imported("torch.nn.Module")
    roots = list(roots_of(model).values())
    if not roots or not all(isinstance(root, torch_modules) for root in roots):
        is_jax = any(isinstance(root, _jax_modules()) for root in roots)
        only_jax = Jax.name in sys.modules and TorchXla.name not in sys.modules
        return Jax.name if is_jax or only_jax else TorchXla.name
    if "torchax" not in sys.modules:
        return TorchXla.name
    if TorchXla.name not in sys.modules:
        return Jax.name
    # PyTorch/XLA may itself import torchax, so only the weights can tell.
    on_jax = imported("torchax.tensor.Tensor")
    weights = (weight for root in roots for weight in root.parameters())
    return Jax.name if any(isinstance(weight, on_jax) for weight in weights) else TorchXla.name


def unnamed_jax_roots(model: Any) -> dict[str, Any]:
    """The models that need scopes, which leaves out those of Flax Linen: they bring their own."""
    roots = roots_of(model)
    kinds = _jax_modules() + (imported("torch.nn.Module") if "torchax" in sys.modules else ())
    wrong = [type(root).__name__ for root in roots.values() if not isinstance(root, kinds)]
    if wrong or not roots:
        raise RecordingError(
            "model= is for PyTorch/XLA, torchax, Flax and Equinox modules, but got a value of type"
            f" {wrong[0] if wrong else 'dict'}. Pass the module itself, or a dict of modules by"
            " name. A PyTorch module needs torch_xla or torchax to be imported, and plain JAX"
            " functions get their names from jax.named_scope."
        )
    linen = imported("flax.linen.Module")
    return {name: root for name, root in roots.items() if not isinstance(root, linen)}


def _jax_modules() -> tuple[type, ...]:
    return imported("flax.nnx.Module", "flax.linen.Module", "equinox.Module")
