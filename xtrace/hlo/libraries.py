"""Tells the files of frameworks and of Python itself from those of the user's model.

Being installed says nothing, since a model may come from a package such as `transformers`.
"""

from __future__ import annotations

from functools import lru_cache

from xtrace.base.patterns import lazy_pattern

_PACKAGES = (
    "jax|jaxlib|flax|optax|equinox|haiku|chex|orbax|keras|tensorflow|transformer_engine|qwix|aqt"
    "|torch|torch_xla2?|torchax|torch_tpu|functorch|xtrace|numpy|einops|opt_einsum|tree"
    "|jaxtyping|beartype|typeguard|absl|gin|hydra|fire|click|typer|_?pytest|pluggy"
    "|numpyro|blackjax|distrax|tensorflow_probability|pytensor|diffrax|optimistix|lineax|jaxopt"
    "|lightning|pytorch_lightning|lightning_fabric|accelerate|ray|tqdm"
    "|IPython|ipykernel|tornado|traitlets|transformers/utils"
)
_LIBRARY = lazy_pattern(
    # JAX can be told to cut the start off its paths, which leaves the package's name first.
    rf"(^|(site|dist)-packages/|third_party/py/)({_PACKAGES})/"
    # A checkout may lie anywhere, and the user's own folder may be called `jax`.
    r"|/(jax/(_src|experimental)|flax/(linen|nnx|core|training)|(optax|haiku|chex)/_src"
    r"|optax/(transforms|losses|tree_utils|contrib|schedules)|equinox/(nn|internal)"
    r"|torch/(nn|autograd|optim)|torchax/ops|xtrace/recording)/"
    r"|/equinox/_\w+\.py$|/transformers/trainer\w*\.py$|/(keras/src|numpyro/(infer|distributions))/"
    r"|(^|/)lib(64)?/python3[.\dt]*/(?!(site|dist)-packages/)"
    r"|^<(frozen|embedded) "
)
# These run a whole job from one call of the user's, such as `fit()`.
_DRIVER = lazy_pattern(
    r"(^|/)(keras/src/backend/\w+/trainer|numpyro/infer/(mcmc|svi)|transformers/trainer"
    r"|(lightning/pytorch|pytorch_lightning)/trainer/trainer)\.py$"
)
_LAYER = lazy_pattern(
    r"(flax/(nnx/nn|linen)|equinox/nn|torch/nn/modules|haiku/_src|keras/src/layers/\w+)/"
    r"(?!_?(module|transforms?|container|combinators|sequential|stateful|base|spmd)\.py)\w+\.py$"
)


@lru_cache(maxsize=1 << 12)
def is_library(file: str) -> bool:
    return bool(_LIBRARY.search(file.replace("\\", "/")))


@lru_cache(maxsize=1 << 12)
def is_driver(file: str) -> bool:
    return bool(_DRIVER.search(file.replace("\\", "/")))


@lru_cache(maxsize=1 << 12)
def is_layer(file: str) -> bool:
    """Whether the file holds a library's layers, which are part of the model."""
    return bool(_LAYER.search(file.replace("\\", "/")))
