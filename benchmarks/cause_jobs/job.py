"""What every job has."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

Step = Callable[[int], object]


class Job(NamedTuple):
    make: Callable[[bool], Step]
    report: str
    codes: tuple[str, ...]
    remedy: str  # a regular expression for one that mends it
    is_compiled_first: bool = True


def normal(*shape: int) -> jax.Array:
    return jnp.asarray(np.random.default_rng(0).normal(0, 0.1, shape), jnp.float32)
