"""Slow jobs, each written after a public report whose cause was established, and each with its fix.

A job returns its step. The lines that advice may point at end in `# cause`.
"""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback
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


def static_object(is_fixed: bool) -> Step:
    weights = normal(256, 256)

    class Settings:
        rate = 0.1

    def update(weights, settings):
        return weights - settings.rate * jnp.tanh(weights @ weights)

    run, kept = jax.jit(update, static_argnums=1), Settings()
    return lambda step: run(weights, kept if is_fixed else Settings())  # cause


def index_in_python(is_fixed: bool) -> Step:
    basis, factors = normal(1000, 1), normal(100)

    def combine(basis, factors):
        total = 0
        for index in range(len(factors)):  # cause
            total = total + basis * factors[index]  # cause
        return total

    run = jax.jit(combine) if is_fixed else combine
    return lambda step: run(basis, factors)


def closed_over_array(is_fixed: bool) -> Step:
    table = normal(30000, 10, 10)

    def scaled_sums(scale, table):
        return scale * jax.vmap(jax.vmap(jnp.sum))(table)  # cause

    if is_fixed:
        run = jax.jit(scaled_sums)
        return lambda step: run(1.0, table)
    run = jax.jit(lambda scale: scaled_sums(scale, table))  # cause
    return lambda step: run(1.0)  # cause


def pop_from_carry(is_fixed: bool) -> Step:
    queue, places = normal(200_000), jnp.arange(300)

    def pop(queue, place):
        window = jnp.roll(lax.dynamic_slice(queue, (place,), (9,)), -1)  # cause
        shifted = lax.dynamic_update_slice(queue, window, (place,))  # cause
        return shifted, shifted[place + 8] if is_fixed else queue[place]  # cause

    run = jax.jit(lambda queue: lax.scan(pop, queue, places))  # cause
    return lambda step: run(queue)


def gathered_vocabulary(is_fixed: bool) -> Step:
    mesh, split = Mesh(np.array(jax.devices()), "model"), PartitionSpec(None, "model")
    logits = jax.device_put(normal(64, 65536), NamedSharding(mesh, split))

    def best(logits):
        return lax.top_k(logits, 16)[0]  # cause

    if is_fixed:
        run = jax.jit(
            lambda x: best(jax.shard_map(best, mesh=mesh, out_specs=split, in_specs=split)(x))
        )
    else:
        run = jax.jit(best)
    return lambda step: run(logits)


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


def posterior_on_host(is_fixed: bool) -> Step:
    draws, x = [np.full((500, 1000), 0.1) for _ in range(4)], normal(1000)
    draws = jax.device_put(draws) if is_fixed else draws
    predict = jax.jit(lambda draws, x: sum(draw @ x for draw in draws))
    return lambda step: predict(draws, x)  # cause


def replay_buffer(is_fixed: bool) -> Step:
    held, item = [jnp.zeros((20_000, 128))], normal(128)

    def insert(buffer, place, item):
        return buffer.at[place].set(item)  # cause

    run = jax.jit(insert, donate_argnums=0 if is_fixed else ())

    def step(number):
        held[0] = run(held[0], number, item)  # cause
        return held

    return step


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


def guarded_write_under_vmap(is_fixed: bool) -> Step:
    size = 70_000

    def fill(carry, _):
        values, place = carry
        if is_fixed:
            return (values.at[place].set(1, mode="drop"), place + 1), None
        write = lambda: values.at[place].set(1)  # noqa: E731  # cause
        return (lax.cond(place < size, write, lambda: values), place + 1), None  # cause

    run = jax.jit(jax.vmap(lambda start: lax.scan(fill, start, length=300)[0]))  # cause
    start = jnp.zeros((2, size)), jnp.zeros(2, int)
    return lambda step: run(start)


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


def progress_in_each_turn(is_fixed: bool) -> Step:
    weights, ticks, rate = normal(32, 32), [], 100 if is_fixed else 1

    def report():
        io_callback(lambda: ticks.append(rate), None, ordered=True)  # cause

    def turn(number, state):
        lax.cond(number % rate == 0, report, lambda: None)  # cause
        return jnp.tanh(state @ weights)

    run = jax.jit(lambda state: lax.fori_loop(0, 200, turn, state))
    return lambda step: run(weights)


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
    Job(static_object, "jax-ml/jax#14743", ("compile",), "__eq__|same object"),
    Job(index_in_python, "jax-ml/jax#13572", ("launch-bound",), "jit"),
    Job(closed_over_array, "jax-ml/jax#21300", ("compile",), "argument", is_compiled_first=False),
    Job(pop_from_carry, "jax-ml/jax#17845", ("loop-copy",), "[Rr]ead"),
    Job(
        gathered_vocabulary,
        "vllm-project/tpu-inference#3490",
        ("replicated-work", "resharding"),
        "shard_map",
    ),
    Job(weak_clock, "google-deepmind/mujoco#2306", ("compile",), "weak|dtype"),
    Job(posterior_on_host, "markean/aimz#267", ("host-transfer",), "device_put"),
    Job(replay_buffer, "hr0nix/dejax#2", ("undonated", "loop-copy"), "donate"),
    Job(
        transform_in_loader,
        "time-series-foundation-models/lag-llama#51",
        ("host-work",),
        "[Pp]refetch|background|ahead",
    ),
    Job(eager_updates, "jax-ml/jax#1832", ("launch-bound",), "jit"),
    Job(ragged_trials, "jax-ml/jax#20326", ("launch-bound",), "jit|NumPy"),
    Job(traced_nested_loops, "jax-ml/jax#4436", ("compile",), "fori_loop", is_compiled_first=False),
    Job(trainer_rebuilds, "energnn/energnn#75", ("compile",), "once"),
    Job(
        steps_per_execution, "keras-team/keras#20412", ("compile",), "scan", is_compiled_first=False
    ),
    Job(
        guarded_write_under_vmap, "jax-ml/jax#8192", ("batched-loop", "loop-copy"), "predicate|cond"
    ),
    Job(collector_spikes, "patrick-kidger/equinox#1145", ("garbage-collection",), "freeze"),
    Job(
        keys_between_steps,
        "huggingface/transformers#11773",
        ("launch-bound",),
        "inside the jitted step|one jax.jit",
    ),
    Job(step_without_jit, "jax-ml/jax#3595", ("launch-bound",), "jit"),
    Job(progress_in_each_turn, "jeremiecoullon/jax-tqdm#11", ("callback",), "some|less often|once"),
    Job(videos_of_any_length, "google-deepmind/tapnet#44", ("compile",), "[Pp]ad"),
]
