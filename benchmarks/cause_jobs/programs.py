"""Jobs whose fault is inside a compiled program."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from cause_jobs.job import Step, normal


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


def callback_in_scan(is_fixed: bool) -> Step:
    weights, losses = normal(64, 64), []

    def descend(weights, _):
        loss = jnp.square(weights @ weights).sum()
        if not is_fixed:
            jax.debug.callback(losses.append, loss)  # cause
        return 0.99 * weights, loss

    run = jax.jit(lambda weights: lax.scan(descend, weights, length=100))
    return lambda step: run(weights)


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


def replay_buffer(is_fixed: bool) -> Step:
    held, item = [jnp.zeros((20_000, 128))], normal(128)

    def insert(buffer, place, item):
        return buffer.at[place].set(item)  # cause

    run = jax.jit(insert, donate_argnums=0 if is_fixed else ())

    def step(number):
        held[0] = run(held[0], number, item)  # cause
        return held

    return step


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


def progress_in_each_turn(is_fixed: bool) -> Step:
    weights, ticks, rate = normal(32, 32), [], 100 if is_fixed else 1

    def report():
        io_callback(lambda: ticks.append(rate), None, ordered=True)  # cause

    def turn(number, state):
        lax.cond(number % rate == 0, report, lambda: None)  # cause
        return jnp.tanh(state @ weights)

    run = jax.jit(lambda state: lax.fori_loop(0, 200, turn, state))
    return lambda step: run(weights)


def gradient_of_shifting_rows(is_fixed: bool) -> Step:
    table, rows = normal(2000, 64), jnp.arange(300)

    def shift(row):
        return jnp.roll(jnp.sin(row), 1), row[0]

    def turn(table, number):
        row, value = shift(table[number])  # cause
        return table.at[number].set(row), value  # cause

    def loss(table):
        if is_fixed:
            return lax.map(shift, table[rows])[1].sum()
        return lax.scan(turn, table, rows)[1].sum()  # cause

    run = jax.jit(jax.grad(loss))
    return lambda step: run(table)


def trajectory_buffer(is_fixed: bool) -> Step:
    held = [{"experience": jnp.zeros((16, 4000, 100)), "index": jnp.int32(0)}]
    moves = normal(16, 100, 100)

    def add(state, moves):
        places = (state["index"] + jnp.arange(100)) % 4000
        experience = state["experience"].at[:, places].set(moves)  # cause
        return {"experience": experience, "index": places[-1] + 1}

    run = jax.jit(add, donate_argnums=0 if is_fixed else ())

    def step(_):
        held[0] = run(held[0], moves)  # cause
        return held

    return step


def loop_in_unused_branch(is_fixed: bool) -> Step:
    weights, xs = normal(128, 128), -jnp.abs(normal(64, 128)) - 1

    def long_way(x):
        turn = lambda c: (c[0] + 1, jnp.tanh(c[1] @ weights))  # noqa: E731  # cause
        return lax.while_loop(lambda c: c[0] < -200 * x[0], turn, (0, x))[1]  # cause

    def choose(x):
        return lax.cond(x[0] >= 0, long_way, jnp.negative, x)  # cause

    run = jax.jit(lambda xs: lax.map(choose, xs) if is_fixed else jax.vmap(choose)(xs))
    return lambda step: run(xs)


def cache_stacked_again(is_fixed: bool) -> Step:
    held, weights = [jnp.zeros((1, 8, 2, 1024, 128))], normal(128, 128)

    def decode(cache, x, place):
        layers = []
        for layer in range(8):
            x = jnp.tanh(x @ weights)
            if is_fixed:
                cache = cache.at[:, layer, :, place].set(x)
                keys, values = cache[:, layer, 0], cache[:, layer, 1]
            else:
                keys = cache[:, layer, 0].at[:, place].set(x)  # cause
                values = cache[:, layer, 1].at[:, place].set(x)  # cause
                layers.append(jnp.stack((keys, values), 1))  # cause
            x = jax.nn.softmax(keys[0] @ x) @ values[0]
        return cache if is_fixed else jnp.stack(layers, 1), x  # cause

    run = jax.jit(decode, donate_argnums=0)

    def step(number):
        held[0], x = run(held[0], weights[0], number)
        return x

    return step


def constant_written_into(is_fixed: bool) -> Step:
    def marked(volume):
        return volume.at[100, 100, 100].set(2)  # cause

    run = jax.jit(marked if is_fixed else lambda _: marked(jnp.ones((300, 300, 300))))  # cause
    volume = jnp.ones((300, 300, 300))
    return lambda step: run(volume)  # cause
