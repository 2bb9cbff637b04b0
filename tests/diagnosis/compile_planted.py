"""Dumps both sides of the planted programs, and healthy ones that look like them, for 2 CPUs."""

import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import with_sharding_constraint as pin
from jax.sharding import Mesh, NamedSharding, PartitionSpec

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
import planted
from planted import bf16, f32, inference, mlp, mlp_weights, training

MESH = Mesh(np.array(jax.devices()), ("x",))
WHOLE, ROWS, COLUMNS = (
    NamedSharding(MESH, PartitionSpec(*axes)) for axes in ((), ("x",), (None, "x"))
)
WEIGHTS, BATCH = mlp_weights(256, 1024), f32((512, 256))


def gradients():
    """With weight decay, each is computed from its weight value by value."""

    def loss(params, x):
        return mlp(params, x).sum() + sum(jnp.square(w).sum() for w in params.values())

    return jax.jit(jax.grad(loss)).lower(WEIGHTS, BATCH)


def residual():
    return jax.jit(lambda params, h: h + mlp(params, h)).lower(mlp_weights(256, 64), BATCH)


def mixed_precision():
    def loss(params, x):
        params, x = jax.tree.map(lambda a: a.astype(jnp.bfloat16), (params, x))
        x, _ = jax.lax.scan(lambda x, weights: (mlp(weights, x), None), x, params)
        return jnp.square(jnp.dot(x, params["up"][0], preferred_element_type=jnp.float32)).sum()

    return training(loss, {"up": f32((2, 256, 512)), "down": f32((2, 512, 256))}, BATCH).lower()


def square_hidden():
    def loss(params, x):
        return jnp.square(jax.nn.silu(x @ params["up"]) @ params["down"]).sum()

    return training(loss, mlp_weights(64, 512), f32((4, 512, 64))).lower()


def square_logits():
    def loss(params, x):
        return jax.nn.log_softmax(jnp.tanh(x @ params["in"]) @ params["head"])[..., 0].sum()

    return training(loss, {"in": f32((64, 64)), "head": f32((64, 512))}, f32((4, 512, 64))).lower()


def sequence_parallel():
    def model(params, x):
        return pin(mlp(params, pin(pin(jnp.tanh(x), ROWS) * 2, WHOLE)), ROWS)

    weights = {"up": f32((256, 1024), sharding=COLUMNS), "down": f32((1024, 256), sharding=ROWS)}
    return inference(model, weights, f32((2048, 256), sharding=ROWS)).lower()


def sharded_weights():
    def model(params, x):
        return pin(mlp(pin(params, WHOLE), x), ROWS)

    weights = mlp_weights(256, 1024, partial(f32, sharding=ROWS))
    return inference(model, weights, f32((512, 256), sharding=ROWS)).lower()


def own_gather():
    @partial(jax.shard_map, mesh=MESH, in_specs=ROWS.spec, out_specs=ROWS.spec)
    def step(x):
        return jnp.tanh(jax.lax.all_gather(jnp.sin(x), "x", tiled=True))

    return jax.jit(step).lower(f32((2048, 256), sharding=ROWS))


def undonated_weights():
    job = training(lambda params, x: jnp.square(mlp(params, x)).sum(), WEIGHTS, BATCH)
    return jax.jit(job.step.__wrapped__).lower(job.state, job.batch)


def undonated_scanned_cache():
    def decode(cache, x, at):
        def layer(x, own):
            own = own.at[at].set(x)
            return jnp.tanh(own.T @ (own @ x)), own

        return jax.lax.scan(layer, x, cache)

    position = jax.ShapeDtypeStruct((), jnp.int32)
    return jax.jit(decode).lower(f32((4, 512, 256)), f32((256,)), position)


def promoted_residual():
    """One float32 bias widens every later matmul of a bfloat16 model."""

    def model(params, x):
        return mlp(params["second"], mlp(params["first"], x + params["bias"]))

    weights = mlp_weights(256, 1024, bf16)
    params = {"first": weights, "second": weights, "bias": f32((256,))}
    return inference(model, params, bf16((512, 256))).lower()


def dump(lowered, folder):
    lowered.compile({"xla_dump_to": str(folder), "xla_dump_hlo_as_proto": True})


if __name__ == "__main__":
    out, *names = sys.argv[1:]
    for name in names:
        if name in globals():
            dump(globals()[name](), Path(out, name))
            continue
        with jax.enable_x64(name == "float64_scale"):
            dump(getattr(planted, name)(False).lower(), Path(out, name))
            dump(getattr(planted, name)(True).lower(), Path(out, f"{name}_fixed"))
