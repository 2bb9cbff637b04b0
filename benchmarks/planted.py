"""Small JAX programs, each with one planted fault and its fix.

Every function here takes `is_fixed` and returns a `Job`. `advice.py` measures both sides, and the
tests read their programs.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Spec = jax.ShapeDtypeStruct
f32, bf16 = partial(Spec, dtype=jnp.float32), partial(Spec, dtype=jnp.bfloat16)


@dataclass
class Job:
    """`step(state, batch)` returns the next state and a result."""

    step: Callable[..., Any]
    state: Any
    batch: Any
    before_step: Callable[[], None] = lambda: None

    def lower(self, device: Any = None) -> Any:
        """For the default device, or for one that is only described."""
        arguments = self.state, self.batch
        if device is not None:
            sharding = jax.sharding.SingleDeviceSharding(device)
            arguments = jax.tree.map(lambda a: a.update(sharding=sharding), arguments)
        return self.step.lower(*arguments)

    def arguments(self) -> Any:
        random = np.random.default_rng(0)

        def filled(spec: Spec) -> jax.Array:
            values = random.standard_normal(spec.shape, np.float32) * np.float32(0.03)
            return jax.device_put(values.astype(spec.dtype), spec.sharding)

        return jax.tree.map(filled, (self.state, self.batch))


def training(loss: Callable[..., Any], params: Any, batch: Any) -> Job:
    def train_step(params: Any, batch: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(params, batch)
        with jax.named_scope("optimizer"):
            return jax.tree.map(lambda w, g: w - 0.01 * g, params, gradients), value

    return Job(jax.jit(train_step, donate_argnums=0), params, batch)


def inference(model: Callable[..., Any], params: Any, batch: Any) -> Job:
    def predict(params: Any, batch: Any) -> Any:
        return params, model(params, batch)

    return Job(jax.jit(predict, donate_argnums=0), params, batch)


def mlp_weights(width: int, hidden: int, spec: Any = f32) -> dict[str, Spec]:
    return {"up": spec((width, hidden)), "down": spec((hidden, width))}


@jax.named_scope("mlp")
def mlp(weights: Any, x: Any) -> Any:
    return jnp.tanh(x @ weights["up"]) @ weights["down"]


def transposed_batch(is_fixed: bool) -> Job:
    """The batch comes with its axes in the wrong order."""

    def model(params: Any, x: Any) -> Any:
        if not is_fixed:
            with jax.named_scope("to_rows"):
                x = x.transpose(2, 1, 0)
        return mlp(params, x).sum()

    batch = f32((128, 64, 256) if is_fixed else (256, 64, 128))
    return inference(model, mlp_weights(256, 32), batch)


def stacking_on_last_axis(is_fixed: bool) -> Job:
    """A recurrence keeps its states with time as the last axis."""
    length, axis = 64, 0 if is_fixed else 2

    def model(params: Any, x: Any) -> Any:
        def advance(t: Any, carried: Any) -> Any:
            with jax.named_scope("cell"):
                state = jnp.tanh(carried[0] @ params["weight"])
            with jax.named_scope("history"):
                return state, lax.dynamic_update_index_in_dim(carried[1], state, t, axis)

        history = jnp.zeros((length, *x.shape) if is_fixed else (*x.shape, length))
        return lax.fori_loop(0, length, advance, (x, history))[1]

    return inference(model, {"weight": f32((64, 64))}, f32((512, 64)))


def float64_scale(is_fixed: bool) -> Job:
    """A NumPy scalar promotes the head to float64. It needs `jax_enable_x64`."""
    scale = 0.5 if is_fixed else np.sqrt(0.25)

    def loss(params: Any, x: Any) -> Any:
        x = mlp(params["mlp"], x)
        with jax.named_scope("head"):
            return jax.nn.logsumexp((x * scale) @ params["head"], axis=-1).mean()

    return training(
        loss, {"mlp": mlp_weights(256, 256), "head": f32((256, 1024))}, f32((1024, 256))
    )


def float32_head(is_fixed: bool) -> Job:
    """One layer of a bfloat16 model was left in float32."""

    def loss(params: Any, x: Any) -> Any:
        x = mlp(params["mlp"], x)
        with jax.named_scope("head"):
            return jnp.tanh(x @ params["head"]).sum().astype(jnp.float32)

    head = (bf16 if is_fixed else f32)((256, 16384))
    params = {"mlp": mlp_weights(256, 256, bf16), "head": head}
    return training(loss, params, bf16((4096, 256)))


def grid_with_halo(is_fixed: bool) -> Job:
    """A grid of 128 cells each way is stored with a border."""
    side = 128 if is_fixed else 130

    @jax.named_scope("diffuse")
    def diffuse(grid: Any, rate: Any) -> Any:
        return grid + rate * (grid.mean() - grid), rate

    return Job(jax.jit(diffuse, donate_argnums=0), f32((side,) * 3), f32(()))


def odd_width(is_fixed: bool) -> Job:
    """The model is 520 wide."""
    width = 512 if is_fixed else 520
    return inference(mlp, mlp_weights(width, width, bf16), bf16((8192, width)))


def undonated_cache(is_fixed: bool) -> Job:
    """A decode step writes one row into a cache that it may not overwrite."""

    def decode(cache: Any, batch: Any) -> Any:
        params, x = batch
        x = mlp(params, x)
        with jax.named_scope("cache"):
            return lax.dynamic_update_index_in_dim(cache, x, x[0].argmax(), 0), x

    step = jax.jit(decode, donate_argnums=0 if is_fixed else ())
    return Job(step, f32((512, 32, 256)), (mlp_weights(256, 2048), f32((32, 256))))


def whole_scores(is_fixed: bool) -> Job:
    """Attention over all queries at once. The fix takes them in blocks."""
    return _attention(is_fixed, length=512, size=32, block=64)


def long_scores(is_fixed: bool) -> Job:
    """The same at a length whose scores do not fit a TPU's memory on the chip."""
    return _attention(is_fixed, length=4096, size=128, block=128)


def _attention(is_fixed: bool, length: int, size: int, block: int) -> Job:
    heads = 8

    def attend(query: Any, key: Any, value: Any) -> Any:
        scores = jax.nn.softmax(jnp.einsum("hqd,hkd->hqk", query, key))
        return jnp.einsum("hqk,hkd->hqd", scores, value)

    def loss(params: Any, x: Any) -> Any:
        with jax.named_scope("project"):
            query, key, value = jnp.einsum("lw,phwd->phld", x, params["qkv"])
        with jax.named_scope("attention"):
            if not is_fixed:
                return jnp.square(attend(query, key, value)).sum()
            blocks = query.reshape(heads, -1, block, size).swapaxes(0, 1)
            attend_block = jax.checkpoint(partial(attend, key=key, value=value))
            return jnp.square(lax.map(attend_block, blocks)).sum()

    return training(loss, {"qkv": f32((3, heads, 64, size))}, f32((length, 64)))


def replicated_hidden(is_fixed: bool) -> Job:
    """A constraint replicates the hidden activations of a data-parallel MLP. It needs 2 devices."""
    mesh = Mesh(np.array(jax.devices()[:2]), ("data",))
    split, whole = (NamedSharding(mesh, axes) for axes in (PartitionSpec("data"), PartitionSpec()))

    def model(params: Any, x: Any) -> Any:
        with jax.named_scope("up"):
            hidden = lax.with_sharding_constraint(jnp.tanh(x @ params["up"]), split)
        with jax.named_scope("pin"):
            hidden = lax.with_sharding_constraint(hidden * 2, split if is_fixed else whole)
        with jax.named_scope("down"):
            return lax.with_sharding_constraint(hidden @ params["down"], split)

    return inference(
        model, mlp_weights(32, 1024, partial(f32, sharding=whole)), f32((2048, 32), sharding=split)
    )


def op_by_op(is_fixed: bool) -> Job:
    """The step is not compiled as a whole."""

    def step(state: Any, x: Any) -> Any:
        for _ in range(100):
            x = jnp.tanh(x * 1.01)
        return state, x

    return Job(jax.jit(step) if is_fixed else step, (), f32((128, 128)))


def slow_loader(is_fixed: bool) -> Job:
    """The device waits for each batch. The fix stands for a loader that works ahead."""

    def load_batch() -> None:
        with jax.profiler.TraceAnnotation("load_batch"):
            time.sleep(0 if is_fixed else 0.02)

    job = training(lambda w, x: mlp(w, x).sum(), mlp_weights(256, 1024), f32((512, 256)))
    job.before_step = load_batch
    return job


def needless_checkpoint(is_fixed: bool) -> Job:
    """Every layer is computed again in the backward pass, although its activations would fit."""
    layer = mlp if is_fixed else jax.checkpoint(mlp)

    def loss(params: Any, x: Any) -> Any:
        for weights in params:
            x = jnp.tanh(layer(weights, x))
        return x.sum()

    return training(loss, [mlp_weights(256, 1024)] * 3, f32((512, 256)))


class Fault(NamedTuple):
    build: Callable[[bool], Job]
    code: str
    module: str  # where the advice must point; empty if it is no part of the model
    devices: int = 1
    needs_x64: bool = False


ON_CPU = (
    Fault(transposed_batch, "data-movement", "to_rows"),
    Fault(stacking_on_last_axis, "loop-stacking", "history"),
    Fault(float64_scale, "wide-dtype", "head", needs_x64=True),
    Fault(undonated_cache, "undonated", "cache"),
    Fault(whole_scores, "materialized-attention", "attention"),
    Fault(replicated_hidden, "resharding", "pin", devices=2),
    Fault(op_by_op, "launch-bound", ""),
    Fault(slow_loader, "host-work", ""),
    Fault(needless_checkpoint, "recompute", "mlp"),
)
ON_TPU = (
    Fault(grid_with_halo, "padding", "diffuse"),
    Fault(odd_width, "padding", "mlp"),
    Fault(float32_head, "wide-dtype", "head"),
    Fault(undonated_cache, "undonated", "cache"),
    Fault(long_scores, "materialized-attention", "attention"),
)
