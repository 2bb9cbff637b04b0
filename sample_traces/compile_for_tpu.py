"""Compiles a training step for a 2 x 2 slice of TPU v5e, with the real compiler and no TPU.

It needs `pip install 'jax[tpu]==0.10.2'`, and neither a device nor a network.
"""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

# Without these, the TPU library asks the cloud's metadata server what it runs on.
os.environ.update(
    JAX_PLATFORMS="cpu",
    TPU_SKIP_MDS_QUERY="1",
    TPU_ACCELERATOR_TYPE="v5litepod-4",
    TPU_WORKER_HOSTNAMES="localhost",
)

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib import _hlo

LAYERS, BATCH, LENGTH, WIDTH, HEADS, VOCABULARY = 3, 16, 512, 1024, 8, 8192
WEIGHTS = {
    "embed": ((VOCABULARY, WIDTH), (None, "data")),
    "qkv": ((LAYERS, WIDTH, 3 * WIDTH), (None, "data", "model")),
    "out": ((LAYERS, WIDTH, WIDTH), (None, "model", "data")),
    "up": ((LAYERS, WIDTH, 4 * WIDTH), (None, "data", "model")),
    "down": ((LAYERS, 4 * WIDTH, WIDTH), (None, "model", "data")),
    "head": ((WIDTH, VOCABULARY), ("data", "model")),
}


@jax.named_scope("norm")
def norm(x: Any) -> Any:
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6)


@jax.named_scope("attention")
def attention(weights: Any, x: Any) -> Any:
    parts = (x @ weights["qkv"]).reshape(BATCH, LENGTH, HEADS, 3, -1)
    query, key, value = (parts[..., part, :] for part in range(3))
    scores = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", query, key))
    return jnp.einsum("bhqk,bkhd->bqhd", scores, value).reshape(x.shape) @ weights["out"]


@jax.named_scope("mlp")
def mlp(weights: Any, x: Any) -> Any:
    return jax.nn.gelu(x @ weights["up"]) @ weights["down"]


@jax.checkpoint
@jax.named_scope("block")
def block(x: Any, weights: Any) -> tuple[Any, None]:
    x += attention(weights, norm(x))
    return x + mlp(weights, norm(x)), None


def loss(weights: Any, tokens: Any) -> Any:
    with jax.named_scope("embed"):
        x = weights["embed"][tokens]
    x, _ = jax.lax.scan(block, x, {name: weights[name] for name in ("qkv", "out", "up", "down")})
    with jax.named_scope("head"):
        logits = (x @ weights["head"]).astype(jnp.float32)
    with jax.named_scope("loss"):
        targets = jax.nn.one_hot(jnp.roll(tokens, -1, axis=1), VOCABULARY)
        return -jnp.mean(jax.nn.log_softmax(logits) * targets)


def train_step(weights: Any, tokens: Any) -> tuple[Any, Any]:
    value, gradients = jax.value_and_grad(loss)(weights, tokens)
    with jax.named_scope("optimizer"):
        return jax.tree.map(lambda w, g: w - 0.01 * g, weights, gradients), value


def compile_step() -> tuple[bytes, str]:
    """The program as an HloProto, and as the text by which a TPU's profiler names its ops."""
    jax.config.update("jax_hlo_source_file_canonicalization_regex", r".*/(?=site-packages/)|.*/")
    devices = topologies.get_topology_desc("v5e:2x2", "tpu").devices
    mesh = Mesh(np.array(devices).reshape(2, 2), ("data", "model"))

    def placed(shape: tuple[int, ...], axes: tuple[str | None, ...], dtype: Any) -> Any:
        sharding = NamedSharding(mesh, PartitionSpec(*axes))
        return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)

    weights = {name: placed(*layout, jnp.bfloat16) for name, layout in WEIGHTS.items()}
    tokens = placed((BATCH, LENGTH), ("data",), jnp.int32)
    lowered = jax.jit(train_step, donate_argnums=0).lower(weights, tokens)
    with tempfile.TemporaryDirectory() as dump:
        compiled = lowered.compile({"xla_dump_to": dump, "xla_dump_hlo_as_proto": True})
        (path,) = Path(dump).glob("*.after_optimizations.hlo.pb")
        encoded = path.read_bytes()
    options = _hlo.HloPrintOptions()
    options.print_operand_shape = True
    options.print_metadata = options.print_backend_config = False
    return encoded, compiled.runtime_executable().hlo_modules()[0].to_string(options)
