"""Jobs whose device waits for the host."""

from __future__ import annotations

import gc
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from cause_jobs.job import Step, normal

AXES = "NHWC", "HWIO", "NHWC"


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


def index_in_python(is_fixed: bool) -> Step:
    basis, factors = normal(1000, 1), normal(100)

    def combine(basis, factors):
        total = 0
        for index in range(len(factors)):  # cause
            total = total + basis * factors[index]  # cause
        return total

    run = jax.jit(combine) if is_fixed else combine
    return lambda step: run(basis, factors)


def posterior_on_host(is_fixed: bool) -> Step:
    draws, x = [np.full((500, 1000), 0.1) for _ in range(4)], normal(1000)
    draws = jax.device_put(draws) if is_fixed else draws
    predict = jax.jit(lambda draws, x: sum(draw @ x for draw in draws))
    return lambda step: predict(draws, x)  # cause


def transform_in_loader(is_fixed: bool) -> Step:
    series, weights = np.random.default_rng(0).normal(size=(32, 20_000)), normal(256, 256)

    def standardized(row):
        return (row - np.median(row)) / np.subtract(*np.percentile(row, [75, 25]))  # cause

    def batches():
        ready = [standardized(row) for row in series] if is_fixed else None
        while True:
            rows = ready or [standardized(row) for row in series]  # cause
            yield np.stack([row[:256] for row in rows])

    loader, train = batches(), jax.jit(lambda weights, batch: jnp.tanh(batch @ weights).sum())
    return lambda step: train(weights, next(loader))


def eager_updates(is_fixed: bool) -> Step:
    x = normal(60)

    def running_sum(x):
        sums = jnp.zeros_like(x)
        for index in range(1, len(x)):  # cause
            sums = sums.at[index].set(sums[index - 1] + x[index])  # cause
        return sums.sum()

    run = jax.jit(running_sum) if is_fixed else running_sum
    return lambda step: run(x)


def ragged_trials(is_fixed: bool) -> Step:
    numpy = np if is_fixed else jnp
    trials = [numpy.asarray(normal(3, 20 + 3 * trial, 9)) for trial in range(8)]
    mean = numpy.asarray(normal(9))

    def moments(trials):
        found = []
        for kernels in trials:
            for latent in range(3):
                kernel = kernels[latent]  # cause
                found.append((kernel @ mean, numpy.sum(kernel * kernel, axis=1)))  # cause
        return found

    return lambda step: moments(trials)


def collector_spikes(is_fixed: bool) -> Step:
    weights, heap = normal(256, 256), [[number] for number in range(2_000_000)]
    train, kept = jax.jit(lambda weights: jnp.tanh(weights @ weights).sum()), []
    gc.unfreeze()
    gc.collect()
    if is_fixed:
        gc.freeze()

    def step(number):
        kept[:] = heap, {}
        kept[1]["cycle"] = kept[1]
        if number % 5 == 4:
            gc.collect()  # cause
        return train(weights)

    return step


def keys_between_steps(is_fixed: bool) -> Step:
    weights, held = normal(32, 32), [jax.random.key(0)]

    def keys_of_devices(key):
        key, own = jax.random.split(key)  # cause
        return key, jax.random.split(own, 8)  # cause

    def train(keys):
        return jax.vmap(lambda key: (weights * jax.random.bernoulli(key, 0.9, (32,))).sum())(keys)

    whole = jax.jit(lambda key: (lambda key, keys: (key, train(keys)))(*keys_of_devices(key)))
    part = jax.jit(train)

    def step(_):
        if is_fixed:
            held[0], loss = whole(held[0])
            return loss
        held[0], keys = keys_of_devices(held[0])  # cause
        return part(keys)

    return step


def step_without_jit(is_fixed: bool) -> Step:
    params, x = [(normal(32, 32), normal(32)) for _ in range(3)], normal(16, 32)

    def loss(params, x):
        for weights, bias in params:
            x = jax.nn.relu(x @ weights + bias)  # cause
        return jnp.square(x).mean()  # cause

    def train(params, x):
        value, grads = jax.value_and_grad(loss)(params, x)  # cause
        return value, jax.tree.map(lambda p, g: p - 0.1 * g, params, grads)  # cause

    run = jax.jit(train) if is_fixed else train
    return lambda step: run(params, x)


def loss_read_at_once(is_fixed: bool) -> Step:
    held, log = [normal(768, 768), jnp.zeros(())], []

    @jax.jit
    def train(weights, batch):
        return jnp.tanh(weights @ weights @ weights) + batch, weights.sum()

    def step(_):
        time.sleep(0.003)  # the rest of the loop, which the device could hide
        before = held[1]
        held[:] = train(held[0], 0.1)
        log.append(float(before if is_fixed else held[1]))  # cause

    return step


def explicit_small_uploads(is_fixed: bool) -> Step:
    context = [np.ones(16, np.float32) for _ in range(8)]
    run = jax.jit(lambda context: sum(context).sum())

    def step(_):
        for _ in range(20):
            given = context if is_fixed else jax.tree.map(jnp.asarray, context)  # cause
            result = run(given)
        return result

    return step


def model_that_reads_a_rate(is_fixed: bool) -> Step:
    kernels, x = [normal(3, 3, 8, 8) for _ in range(8)], normal(2, 16, 16, 8)

    def forward(x):
        rates = (
            np.linspace(0, 0.1, 8) if is_fixed else [r.item() for r in jnp.linspace(0, 0.1, 8)]
        )  # cause
        for kernel, rate in zip(kernels, rates, strict=True):
            y = lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, AXES)  # cause
            x = x + (1 - rate) * jax.nn.gelu(y)  # cause
        return x

    run = jax.jit(forward) if is_fixed else forward
    return lambda step: run(x)


def walk_of_the_graph(is_fixed: bool) -> Step:
    from flax import nnx

    layers = [nnx.Linear(8, 8, rngs=nnx.Rngs(seed)) for seed in range(40)]
    model, x = nnx.Sequential(*layers), normal(4, 8)
    graph, state = nnx.split(model)
    plain = jax.jit(lambda state, x: nnx.merge(graph, state)(x))
    lifted = nnx.jit(lambda model, x: model(x))
    return lambda step: plain(state, x) if is_fixed else lifted(model, x)  # cause


def indices_on_the_device(is_fixed: bool) -> Step:
    dataset, weights = [np.full(16, row, np.float32) for row in range(2000)], normal(16, 16)
    order = (np if is_fixed else jnp).arange(13 * 128).reshape(13, 128)
    train = jax.jit(lambda batch: jnp.tanh(batch @ weights).sum())

    def select(indices):
        return np.stack([dataset[int(index)] for index in indices])  # cause

    return lambda step: train(select(order[step]))  # cause


def average_outside_jit(is_fixed: bool) -> Step:
    held, x = [[normal(64, 64) for _ in range(60)]] * 2, normal(16, 64)

    @jax.jit
    def train(params):
        return [w - 0.01 * x.T @ jnp.tanh(x @ w) for w in params]

    def average(old, new):
        return jax.tree.map(lambda a, b: 0.999 * a + 0.001 * b, old, new)  # cause

    blend = jax.jit(average) if is_fixed else average

    def step(_):
        held[0] = train(held[0])
        held[1] = blend(held[1], held[0])  # cause
        return held

    return step


def environment_without_jit(is_fixed: bool) -> Step:
    held = [{"position": normal(9, 3), "velocity": normal(9, 3)}]

    def advance(state):
        position, velocity = state["position"], state["velocity"]
        for _ in range(5):
            force = jnp.cross(position, velocity) - position / jnp.linalg.norm(position)  # cause
            velocity = jnp.clip(velocity + 0.01 * force, -1, 1)  # cause
            position = position + 0.01 * velocity  # cause
        return {"position": position, "velocity": velocity}

    run = jax.jit(advance) if is_fixed else advance

    def step(_):
        held[0] = run(held[0])  # cause
        return held

    return step


def token_read_in_each_turn(is_fixed: bool) -> Step:
    table = normal(64, 64)
    decode = jax.jit(lambda token: (jnp.tanh(table[token] @ table) @ table.T).argmax())
    whole = jax.jit(lambda token: lax.fori_loop(0, 64, lambda _, token: decode(token), token))

    def generate(_):
        if is_fixed:
            return whole(1)
        token = 1
        for _ in range(64):
            token = int(decode(token))  # cause
        return token

    return generate
