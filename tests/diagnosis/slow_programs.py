"""Small programs whose slowness lies in the compiled code, their remedies, and healthy look-alikes.

Each function takes `is_fixed`, and returns a jitted step and its arguments. A comment `# here`
marks the line that the advice must name. As a script, this dumps the named programs for 4 CPUs.
"""

import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

DEVICES = jax.devices()[:4]


def line():
    return Mesh(np.array(DEVICES), ("data",))


def square():
    return Mesh(np.array(DEVICES).reshape(2, 2), ("data", "model"))


def array(*shape, on=None, axes=(), dtype=jnp.float32):
    mesh = on or Mesh(np.array(DEVICES[:1]), ("one",))
    return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, P(*axes)))


def rows(*shape):
    return array(*shape, on=line(), axes=("data",))


def whole(*shape):
    return array(*shape, on=line())


def per_shard(function, mesh, in_specs, out_specs):
    return jax.shard_map(
        function, mesh=mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False
    )


def network(weights, x):
    for w in weights:
        x = jnp.tanh(x @ w)  # here, for half_sharded and unsharded_batch
    return x


def descend(loss, weights, *batch):
    return jax.tree.map(lambda w, g: w - 0.01 * g, weights, jax.grad(loss)(weights, *batch))


def printed_activation(is_fixed):
    def step(w, x):
        h = jnp.tanh(x @ w)
        if not is_fixed:
            jax.debug.print("{}", h)  # here
        return h @ w.T

    return jax.jit(step), (whole(16, 512), rows(2048, 16))


def callback_in_scan(is_fixed):
    def step(w, x):
        def turn(h, _):
            h = jnp.tanh(h @ w)
            if not is_fixed:
                h = jax.pure_callback(np.sin, jax.typeof(h), h)  # here
            return h, None

        return lax.scan(turn, x, length=50)[0]

    return jax.jit(step), (array(64, 64), array(32, 64))


def gathered(function, is_fixed, *shape):
    if is_fixed:
        function = per_shard(function, line(), P("data"), P("data"))
    return jax.jit(function, out_shardings=rows(1).sharding), (rows(*shape),)


def gathered_fft(is_fixed):
    def smooth(x):
        return jnp.fft.irfft2(jnp.fft.rfft2(x) * 0.5)  # here

    return gathered(smooth, is_fixed, 32, 128, 128)


def gathered_top_k(is_fixed):
    def best(x):
        return lax.top_k(jnp.sin(x), 8)[0]  # here

    return gathered(best, is_fixed, 256, 4096)


def fft_along_the_shards(is_fixed):
    def step(x):
        return jnp.abs(jnp.fft.fft(x, axis=0))  # here

    if is_fixed:
        columns = P(None, "data")
        step = per_shard(step, line(), columns, columns)
    return jax.jit(step, out_shardings=rows(1).sharding), (rows(1024, 512),)


def half_sharded(is_fixed):
    batch = array(1024, 256, on=square(), axes=(("data", "model") if is_fixed else "data",))
    step = partial(descend, lambda weights, x: network(weights, x).mean())
    return jax.jit(step, donate_argnums=0), ([array(256, 256, on=square())] * 2, batch)


def unsharded_batch(is_fixed):
    def step(weights, x):
        return lax.scan(lambda x, w: (network([w], x), None), x, weights)[0]

    return jax.jit(step), (whole(3, 256, 256), (rows if is_fixed else whole)(1024, 256))


def tensor_parallel(_):
    """Each device has all of the batch, and other columns of the weights."""
    up = array(256, 1024, on=square(), axes=(None, "model"))
    down = array(1024, 256, on=square(), axes=("model",))
    step = partial(descend, lambda weights, x: network(weights, x).mean())
    batch = array(512, 256, on=square(), axes=("data",))
    return jax.jit(step, donate_argnums=0), ([up, down, up, down], batch)


def random_per_device(_):
    """Equal arguments, but each device draws its own numbers."""

    def simulate(w):
        key = jax.random.fold_in(jax.random.key(0), lax.axis_index("data"))
        return network([w, w], jax.random.normal(key, (512, 256)))

    return jax.jit(per_shard(simulate, line(), P(), P("data"))), (whole(256, 256),)


def accumulating(is_fixed, mean):
    def loss(weights, x):
        return network(weights, x).sum()

    def accumulate(weights, batches):
        def add(total, x):
            gradients = jax.grad(loss)(weights, x)
            return jax.tree.map(lambda t, g: t + (g / 8 if mean else g), total, gradients), None

        return lax.scan(add, jax.tree.map(jnp.zeros_like, weights), batches)[0]  # here

    def once(weights, batches):
        return lax.psum(accumulate(weights, batches), "data")

    def step(weights, batches):
        total = per_shard(once, line(), (P(), P(None, "data")), P()) if is_fixed else accumulate
        return jax.tree.map(lambda w, g: w - 0.01 * g, weights, total(weights, batches))

    batches = array(8, 16, 512, on=line(), axes=(None, "data"))
    return jax.jit(step, donate_argnums=0), ([whole(512, 512)] * 2, batches)


def summed_microbatches(is_fixed):
    return accumulating(is_fixed, mean=False)


def averaged_microbatches(is_fixed):
    return accumulating(is_fixed, mean=True)


def own_sum_in_loop(is_fixed):
    def moments(batches):
        def add(n, total):
            part = batches[n].T @ batches[n]
            return total + (part if is_fixed else lax.psum(part, "data"))  # here

        total = lax.fori_loop(0, 8, add, jnp.zeros((512, 512)))
        return lax.psum(total, "data") if is_fixed else total

    step = per_shard(moments, line(), P(None, "data"), P())
    return jax.jit(step), (array(8, 16, 512, on=line(), axes=(None, "data")),)


def scanned_layers(_):
    """Each turn sums the gradient of another layer."""

    def loss(weights, x):
        return lax.scan(lambda x, w: (jnp.tanh(x @ w), None), x, weights)[0].sum()

    return jax.jit(partial(descend, loss), donate_argnums=0), (whole(4, 256, 256), rows(32, 256))


def steps_in_a_scan(_):
    """Each turn needs the weights that the last one's sum gave."""

    def train(weights, batches):
        update = partial(descend, lambda weights, x: network(weights, x).sum())
        return lax.scan(lambda weights, x: (update(weights, x), None), weights, batches)[0]

    batches = array(8, 16, 256, on=line(), axes=(None, "data"))
    return jax.jit(train, donate_argnums=0), ([whole(256, 256)] * 2, batches)


def batch_statistics(is_fixed):
    def normalized(x):
        return (x - x.mean(0)) * lax.rsqrt(x.var(0) + 1e-5)  # here

    def step(w, x):
        with jax.named_scope("batch_norm"):
            norm = per_shard(normalized, line(), P("data"), P("data")) if is_fixed else normalized
            for _ in range(6):
                x = jnp.tanh(norm(x @ w))
        return x

    return jax.jit(step), (whole(32, 32), rows(64, 32))


def read_beside_write(is_fixed):
    def step(table, places):
        def turn(table, at):
            new = table.at[at].add(1.0)  # here
            return new, (new[at] - 1.0 if is_fixed else table[at]).sum()

        return lax.scan(turn, table, places)

    return jax.jit(step, donate_argnums=0), (array(2048, 256), array(50, dtype=jnp.int32))


def swapped_buffers(is_fixed):
    def step(old, new):
        def turn(_, fields):
            old, new = fields
            return new, old.at[0].set(new[1])

        def two_turns(n, fields):
            return turn(n, turn(n, fields))

        if is_fixed:
            return lax.fori_loop(0, 20, two_turns, (old, new))
        return lax.fori_loop(0, 40, turn, (old, new))  # here

    return jax.jit(step, donate_argnums=(0, 1)), (array(1024, 256), array(1024, 256))


def write_under_cond(_):
    """The compiler turns the branch into a select, and writes in place."""

    def step(log, xs):
        def turn(log, each):
            at, x = each
            return lax.cond(x[0] > 0, lambda: log.at[at].set(x), lambda: log), None

        return lax.scan(turn, log, (jnp.arange(50), xs))[0]

    return jax.jit(step, donate_argnums=0), (array(2048, 256), array(50, 256))


def decode_layer(keys, x, at):
    keys = lax.dynamic_update_slice(keys, x[None], (at, 0))
    return keys, jnp.tanh(lax.dynamic_slice(keys, (at - 8, 0), (8, 256)).sum(0))


def split_cache(is_fixed):
    def decode(cache, x, at):
        layers = []
        for layer in range(4):
            keys, x = decode_layer(cache[layer], x, at)
            layers.append(keys)
        return layers if is_fixed else jnp.stack(layers), x  # here

    cache = [array(2048, 256)] * 4 if is_fixed else array(4, 2048, 256)
    return jax.jit(decode, donate_argnums=0), (cache, array(256), array(dtype=jnp.int32))


def split_cache_in_loop(is_fixed):
    def generate(cache, x):
        def turn(at, carried):
            cache, x = carried
            keys, x = decode_layer(cache[0], x, at)
            values, x = decode_layer(cache[1], x, at)
            return (keys, values) if is_fixed else jnp.stack([keys, values]), x  # here

        return lax.fori_loop(8, 24, turn, (cache, x))

    cache = (array(2048, 256),) * 2 if is_fixed else array(2, 2048, 256)
    return jax.jit(generate, donate_argnums=0), (cache, array(256))


def scanned_cache(is_fixed):
    def decode(cache, x, at):
        def in_place(layer, carried):
            cache = lax.dynamic_update_slice(carried[0], carried[1][None, None], (layer, at, 0))
            return cache, jnp.tanh(lax.dynamic_slice(cache, (layer, at - 8, 0), (1, 8, 256))[0, 0])

        if is_fixed:
            return lax.fori_loop(0, 4, in_place, (cache, x))
        return lax.scan(lambda x, keys: decode_layer(keys, x, at)[::-1], x, cache)[::-1]  # here

    arguments = array(4, 2048, 256), array(256), array(dtype=jnp.int32)
    return jax.jit(decode, donate_argnums=0), arguments


def joined_results(_):
    """What is joined was computed anew."""
    return jax.jit(lambda x: jnp.concatenate([jnp.sin(x[0]), x[1]])), (array(2, 2048, 256),)


def newton_under_vmap(is_fixed):
    def solve(w, x, turns):
        def turn(state):
            return state[0] + 1, jnp.tanh(w @ state[1])

        return lax.while_loop(lambda state: state[0] < turns, turn, (0, x))[1]  # here

    def step(w, xs, turns):
        if is_fixed:
            return lax.map(lambda each: solve(w, *each), (xs, turns))
        return jax.vmap(solve, (None, 0, 0))(w, xs, turns)

    return jax.jit(step), (array(128, 128), array(32, 128, 16), array(32, dtype=jnp.int32))


def scan_under_vmap(_):
    """All examples take as many turns."""

    def step(w, xs, turns):
        return jax.vmap(lambda x: lax.fori_loop(0, turns, lambda _, x: jnp.tanh(w @ x), x))(xs)

    return jax.jit(step), (array(128, 128), array(32, 128, 16), array(dtype=jnp.int32))


def cond_under_vmap(is_fixed):
    def refine(w, x):
        def slowly(x):
            return network([w] * 4, x)

        return lax.cond(x[0, 0] > 0.06, slowly, lambda x: x, x)  # here

    def step(w, xs):
        if is_fixed:
            return lax.map(partial(refine, w), xs)
        return jax.vmap(partial(refine, w))(xs)

    return jax.jit(step), (array(256, 256), array(32, 64, 256))


def switch_under_vmap(is_fixed):
    def expert(ws, x, number):
        branches = [partial(network, [ws[n]]) for n in range(4)]
        return lax.switch(number, branches, x)  # here

    def step(ws, xs, numbers):
        if is_fixed:
            return lax.map(lambda each: expert(ws, *each), (xs, numbers))
        return jax.vmap(expert, (None, 0, 0))(ws, xs, numbers)

    return jax.jit(step), (array(4, 256, 256), array(32, 64, 256), array(32, dtype=jnp.int32))


def where_under_vmap(_):
    def masked(w, x):
        return jnp.where(x[0, 0] > 0, jax.nn.relu(x @ w), x)

    return jax.jit(jax.vmap(masked, (None, 0))), (array(256, 256), array(32, 64, 256))


def whole_logits(is_fixed):
    def token_loss(head, h, labels):
        logits = h @ head  # here
        picked = jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1)
        return -picked.sum()

    def loss(weights, x, labels):
        h = jnp.tanh(x @ weights["body"])
        if not is_fixed:
            return token_loss(weights["head"], h, labels)
        chunks = h.reshape(8, -1, 64), labels.reshape(8, -1)
        return lax.map(jax.checkpoint(lambda c: token_loss(weights["head"], *c)), chunks).sum()

    weights = {"body": array(64, 64), "head": array(64, 8192)}
    arguments = weights, array(1024, 64), array(1024, dtype=jnp.int32)
    return jax.jit(partial(descend, loss), donate_argnums=0), arguments


def stacked_residuals(is_fixed):
    def layer(x, weights):
        return x + jax.nn.gelu(x @ weights[0]) @ weights[1], None

    def loss(weights, x):
        body = jax.checkpoint(layer) if is_fixed else layer
        return jnp.square(lax.scan(body, x, weights)[0]).sum()  # here

    weights = array(8, 64, 256), array(8, 256, 64)
    return jax.jit(partial(descend, loss), donate_argnums=0), (weights, array(1024, 64))


def replicated_moments(is_fixed):
    def step(params, opt_state, x):
        gradient = jax.grad(lambda w: network([w], x).sum())(params)
        mu = 0.9 * opt_state["mu"] + 0.1 * gradient  # here
        nu = 0.99 * opt_state["nu"] + 0.01 * gradient**2
        return params - 0.01 * mu / (jnp.sqrt(nu) + 1e-8), {"mu": mu, "nu": nu}

    moment = (rows if is_fixed else whole)(512, 512)
    arguments = whole(512, 512), {"mu": moment, "nu": moment}, rows(16, 512)
    shardings = jax.tree.map(lambda a: a.sharding, arguments[:2])
    return jax.jit(step, donate_argnums=(0, 1), out_shardings=shardings), arguments


def dump(name, is_fixed, folder):
    step, arguments = globals()[name](is_fixed)
    step.lower(*arguments).compile({"xla_dump_to": str(folder), "xla_dump_hlo_as_proto": True})


if __name__ == "__main__":
    out, *names = sys.argv[1:]
    for name in names:
        dump(name.removesuffix("_fixed"), name.endswith("_fixed"), Path(out, name))
