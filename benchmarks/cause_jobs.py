"""Slow jobs, each written after a public report whose cause was established, and each with its fix.

A job returns its step. The lines that advice may point at end in `# cause`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Step = Callable[[int], object]


class Job(NamedTuple):
    make: Callable[[bool], Step]
    report: str
    codes: tuple[str, ...]
    remedy: str  # a regular expression for one that mends it
    is_compiled_first: bool = True


def normal(*shape: int) -> jax.Array:
    return jnp.asarray(np.random.default_rng(0).normal(0, 0.1, shape), jnp.float32)


def scan_outside_jit(is_fixed: bool) -> Step:
    weights, inputs = normal(64, 64), normal(50, 8, 64)

    def encode(weights, inputs):
        def cell(state, x):  # cause
            return jnp.tanh(state @ weights + x), None  # cause

        return lax.scan(cell, inputs[0], inputs)[0]  # cause

    run = jax.jit(encode) if is_fixed else encode
    return lambda step: run(weights, inputs)


def growing_sequence(is_fixed: bool) -> Step:
    weights, tokens = normal(128, 128), np.ones((64, 128), np.float32)

    @jax.jit
    def read(weights, sequence):
        return jax.nn.softmax(sequence @ weights).sum(0)

    return lambda step: read(weights, tokens[: 64 if is_fixed else step + 1])  # cause


def static_counter(is_fixed: bool) -> Step:
    weights = normal(256, 256)

    def update(weights, count):
        return weights - 0.1 / (count + 1) * jnp.tanh(weights @ weights)

    run = jax.jit(update, static_argnums=() if is_fixed else 1)
    return lambda step: run(weights, step)  # cause


def unrolled_filter(is_fixed: bool) -> Step:
    matrix, signal = normal(16, 16), normal(300, 16)

    def advance(state, x):
        return jnp.tanh(matrix @ state + x), None  # cause

    @jax.jit
    def smooth(signal):
        if is_fixed:
            return lax.scan(advance, signal[0], signal)[0]
        state = signal[0]
        for index in range(len(signal)):
            state, _ = advance(state, signal[index])  # cause
        return state

    return lambda step: smooth(signal)


def cond_under_vmap(is_fixed: bool) -> Step:
    matrices = normal(16, 128, 128)

    def refine(matrix):
        return jnp.tanh(matrix @ matrix) @ matrix @ matrix @ matrix

    def solve(is_hard, matrix):
        return lax.cond(is_hard, refine, jnp.negative, matrix)  # cause

    run = jax.jit(jax.vmap(solve, in_axes=(None if is_fixed else 0, 0)))
    is_hard = jnp.zeros(() if is_fixed else 16, bool)
    return lambda step: run(is_hard, matrices)


def cond_passes_buffer(is_fixed: bool) -> Step:
    buffer = jnp.zeros((1024, 512))

    def record(buffer, index):
        row = jnp.sin(buffer[index - 1] + 1)
        if is_fixed:
            return buffer.at[index].set(row * (index % 2)), None
        write = lambda: buffer.at[index].set(row)  # noqa: E731  # cause
        return lax.cond(index % 2 == 0, lambda: buffer, write), None  # cause

    run = jax.jit(lambda buffer: lax.scan(record, buffer, jnp.arange(1, 200))[0])  # cause
    return lambda step: run(buffer)


def sharded_while(is_fixed: bool) -> Step:
    mesh, split = Mesh(np.array(jax.devices()), "batch"), PartitionSpec("batch")
    starts = jax.device_put(jnp.linspace(0, 1, 8), NamedSharding(mesh, split))

    def integrate(y):
        return lax.while_loop(lambda y: y < 50, lambda y: y + 0.1 + 0.01 * jnp.sin(y), y)  # cause

    solve = jax.vmap(integrate)
    if is_fixed:
        solve = jax.shard_map(solve, mesh=mesh, in_specs=split, out_specs=split)
    run = jax.jit(solve)
    return lambda step: run(starts)


def batch_from_lists(is_fixed: bool) -> Step:
    table, rows = normal(1000, 64), [list(range(512)) for _ in range(32)]
    embed = jax.jit(lambda table, ids: table[ids].mean())

    def collate(rows):
        return np.array(rows, np.int32) if is_fixed else jnp.array(rows)  # cause

    return lambda step: embed(table, collate(rows))


def update_outside_jit(is_fixed: bool) -> Step:
    params, x = [normal(64, 64) for _ in range(12)], normal(32, 64)

    def loss(params, x):
        for weights in params:
            x = jnp.tanh(x @ weights)
        return jnp.square(x).mean()

    def adam(p, g):
        return p - 1e-3 * (0.1 * g) / (jnp.sqrt(0.001 * g * g) + 1e-8)  # cause

    def update(params, grads):
        return jax.tree.map(adam, params, grads)  # cause

    gradients, apply = jax.jit(jax.grad(loss)), jax.jit(update) if is_fixed else update
    return lambda step: apply(params, gradients(params, x))


def callback_in_scan(is_fixed: bool) -> Step:
    weights, losses = normal(64, 64), []

    def descend(weights, _):
        loss = jnp.square(weights @ weights).sum()
        if not is_fixed:
            jax.debug.callback(losses.append, loss)  # cause
        return 0.99 * weights, loss

    run = jax.jit(lambda weights: lax.scan(descend, weights, length=100))
    return lambda step: run(weights)


JOBS = [
    Job(scan_outside_jit, "jax-ml/jax#2251", ("compile",), "once|jax.jit"),
    Job(growing_sequence, "jax-ml/jax#817", ("compile",), "[Pp]ad"),
    Job(static_counter, "jax-ml/jax#1033", ("compile",), "static"),
    Job(unrolled_filter, "jax-ml/jax#2777", ("compile",), "scan", is_compiled_first=False),
    Job(cond_under_vmap, "jax-ml/jax#8409", ("batched-loop",), "predicate"),
    Job(cond_passes_buffer, "jax-ml/jax#38145", ("loop-copy",), "cond"),
    Job(sharded_while, "jax-ml/jax#20968", ("repeated-collective", "batched-loop"), "shard_map"),
    Job(
        batch_from_lists, "huggingface/transformers#18289", ("host-work", "host-transfer"), "NumPy"
    ),
    Job(update_outside_jit, "google-deepmind/optax#319", ("launch-bound",), "jit"),
    Job(callback_in_scan, "jax-ml/jax#25842", ("callback",), "return the values"),
]
