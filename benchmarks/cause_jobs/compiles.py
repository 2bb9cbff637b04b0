"""Jobs that compile too often or for too long."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.sparse import BCOO

from cause_jobs.job import Step, normal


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


def static_object(is_fixed: bool) -> Step:
    weights = normal(256, 256)

    class Settings:
        rate = 0.1

    def update(weights, settings):
        return weights - settings.rate * jnp.tanh(weights @ weights)

    run, kept = jax.jit(update, static_argnums=1), Settings()
    return lambda step: run(weights, kept if is_fixed else Settings())  # cause


def closed_over_array(is_fixed: bool) -> Step:
    table = normal(30000, 10, 10)

    def scaled_sums(scale, table):
        return scale * jax.vmap(jax.vmap(jnp.sum))(table)  # cause

    if is_fixed:
        run = jax.jit(scaled_sums)
        return lambda step: run(1.0, table)
    run = jax.jit(lambda scale: scaled_sums(scale, table))  # cause
    return lambda step: run(1.0)  # cause


def weak_clock(is_fixed: bool) -> Step:
    state = {"time": jnp.float32(0) if is_fixed else jnp.asarray(0.0), "position": normal(64, 64)}

    @jax.jit
    def advance(time, position):
        for factor in (1, 2, 3):
            position = jnp.tanh(position @ position) * factor + time
        return {"time": time + jnp.float32(0.01), "position": position}

    def step(_):
        state.update(advance(**state))  # cause
        return state

    return step


def traced_nested_loops(is_fixed: bool) -> Step:
    grid = normal(40, 40)

    @jax.jit
    def total(grid):
        if is_fixed:
            return lax.fori_loop(0, grid.size, lambda n, _: grid[n // 40, n % 40], 0.0)
        for row in range(40):  # cause
            for column in range(40):  # cause
                value = grid[row, column]  # cause
        return value

    return lambda step: total(grid)  # cause


def trainer_rebuilds(is_fixed: bool) -> Step:
    from flax import nnx

    model, x = nnx.Linear(32, 32, rngs=nnx.Rngs(0)), normal(8, 32)

    def build():
        def gradients(model, x):  # cause
            return nnx.grad(lambda model: jnp.square(model(x)).mean())(model)

        return nnx.jit(gradients)  # cause

    kept = build()
    return lambda step: (kept if is_fixed else build())(model, x)  # cause


def steps_per_execution(is_fixed: bool) -> Step:
    weights, batches = normal(64, 64), normal(50, 8, 64)

    def train(weights, batch):
        loss = lambda w: jnp.square(jnp.tanh(batch @ w) @ w.T).mean()  # noqa: E731  # cause
        return weights - 0.1 * jax.grad(loss)(weights)  # cause

    one = jax.jit(train)

    def many(weights, batches):
        if is_fixed:
            return lax.scan(lambda w, batch: (one(w, batch), None), weights, batches)[0]
        for batch in batches:
            weights = one(weights, batch)  # cause
        return weights

    run = jax.jit(many)
    return lambda step: run(weights, batches)


def videos_of_any_length(is_fixed: bool) -> Step:
    kernel, video = normal(3, 3, 8, 8), np.ones((40, 16, 16, 8), np.float32)

    @jax.jit
    def track(frames, points):
        axes = ("NHWC", "HWIO", "NHWC")
        features = lax.conv_general_dilated(frames, kernel, (1, 1), "SAME", dimension_numbers=axes)
        return jnp.einsum("thwc,pc->tp", features, points)

    def infer(number):
        frames, points = (40, 16) if is_fixed else (20 + number * 7 % 19, 3 + number % 5)
        return track(video[:frames], np.ones((points, 8), np.float32))  # cause

    return infer


def jumping_dimensions(is_fixed: bool) -> Step:
    data, sizes = normal(500), np.random.default_rng(1).integers(3, 30, 13)

    @jax.jit
    def likelihood(centres, is_used):
        return jax.nn.logsumexp(-jnp.square(data[:, None] - centres), 1, where=is_used).sum()

    def propose(number):
        room = 32 if is_fixed else sizes[number]
        return likelihood(np.ones(room, "f"), np.arange(room) < sizes[number])  # cause

    return propose


def solver_state_changes_type(is_fixed: bool) -> Step:
    x, params = normal(100, 20), jnp.zeros((20, 3), jnp.bfloat16)
    held = [(params, {"value": jnp.asarray(jnp.inf, jnp.float32 if is_fixed else jnp.bfloat16)})]

    @jax.jit
    def update(params, state):
        value, grads = jax.value_and_grad(lambda w: jax.nn.softplus(x @ w).mean())(params)
        return params - grads, {"value": jnp.minimum(value, state["value"])}

    def step(_):
        held[0] = update(*held[0])  # cause
        return held

    return step


def sparse_indices_as_constant(is_fixed: bool) -> Step:
    size = 1_500_000
    indices = jnp.stack([jnp.arange(size)] * 2, 1)

    def product(scale, indices):
        matrix = BCOO((jnp.ones(size), indices), shape=(size, size))
        return (matrix @ (jnp.ones(size) / scale)).sum()  # cause

    with_argument, closed = jax.jit(product), jax.jit(lambda scale: product(scale, indices))
    return lambda step: with_argument(1.0, indices) if is_fixed else closed(1.0)  # cause


def appended_losses(is_fixed: bool) -> Step:
    weights, held = normal(64, 64), [jnp.zeros(13 if is_fixed else 0)]
    train = jax.jit(lambda weights: jnp.tanh(weights @ weights).mean())

    def step(number):
        loss = train(weights)
        held[0] = held[0].at[number].set(loss) if is_fixed else jnp.append(held[0], loss)  # cause
        return held

    return step


def python_count_in_state(is_fixed: bool) -> Step:
    held = [(jnp.int32(0) if is_fixed else 0, normal(32, 32))]

    @jax.jit
    def update(state):
        count, weights = state
        grads = jax.grad(lambda w: jnp.tanh(w @ w).sum())(weights)
        return count + jnp.int32(1), weights - grads / (1 - 0.9 ** (count + 1))

    def step(_):
        held[0] = update(held[0])  # cause
        return held

    return step


def accumulation_in_python(is_fixed: bool) -> Step:
    params, batches = [normal(32, 32) for _ in range(3)], normal(32, 4, 32)

    def loss(params, x):
        for weights in params:
            x = jax.nn.gelu(x @ weights)  # cause
        return jnp.square(x).mean()  # cause

    def add(total, batch):
        return jax.tree.map(jnp.add, total, jax.grad(loss)(params, batch)), None  # cause

    @jax.jit
    def gradients(total, batches):
        if is_fixed:
            return lax.scan(add, total, batches)[0]
        for batch in batches:  # cause
            total, _ = add(total, batch)  # cause
        return total

    return lambda step: gradients(params, batches)


def loop_with_new_body(is_fixed: bool) -> Step:
    data = normal(200, 8)

    def fit(weights):
        def body(_, weights):  # cause
            return weights - 0.1 * jax.grad(lambda w: jax.nn.softplus(data @ w).sum())(weights)

        return lax.fori_loop(0, 100, body, weights)  # cause

    run = jax.jit(fit) if is_fixed else fit
    return lambda step: run(data[0])
