"""Compiles seeded programs, and writes each beside the FLOPs that it should have.

python compile_programs.py FOLDER cpu|tpu [COUNT]
"""

import json
import random
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
from jax import lax


def matmul(rng):
    b, m, k, n = (rng.choice([8, 24, 64, 130]) for _ in range(4))
    spec, shapes = rng.choice(
        [
            ("mk,kn->mn", [(m, k), (k, n)]),
            ("bmk,bnk->bmn", [(b, m, k), (b, n, k)]),
            ("bmk,bmn->kn", [(b, m, k), (b, m, n)]),
        ]
    )
    return lambda x, w: jax.nn.softmax(jnp.einsum(spec, x, w)) ** 2, shapes


def convolution(rng):
    groups, size, taps = rng.choice([1, 1, 2, 4]), rng.randint(12, 20), rng.randint(1, 4)
    options = {
        "window_strides": (rng.randint(1, 3), rng.randint(1, 2)),
        "padding": [(rng.randint(0, 3), rng.randint(0, 3))] * 2,
        "lhs_dilation": (rng.randint(1, 2), 1),
        "rhs_dilation": (1, rng.randint(1, 3)),
        "feature_group_count": groups,
    }
    shapes = [(4, 8 * groups, size, size), (16, 8, taps, taps)]
    return lambda x, w: jnp.tanh(lax.conv_general_dilated(x, w, **options)), shapes


def elementwise(rng):
    shape, axis = (rng.choice([64, 256]), rng.choice([128, 384])), rng.randint(0, 1)

    def normalise(x, w):
        x = x - x.mean(axis, keepdims=True)
        return jax.nn.gelu(x * lax.rsqrt((x * x).mean(axis, keepdims=True) + 1e-5) * w)

    return normalise, [shape, shape]


def scan(rng):
    """Its FLOPs by hand are those of its matmuls, since the compiler counts one trip."""
    layers, rows, width = rng.randint(3, 9), rng.choice([64, 128]), rng.choice([256, 384])

    def stack(x, weights):
        return lax.scan(lambda h, w: (jnp.tanh(h @ w), None), x, weights)[0]

    return stack, [(rows, width), (layers, width, width)], 2 * layers * rows * width * width


def with_gradient(function):
    return jax.value_and_grad(lambda x, w: function(x, w).sum(), (0, 1))


def main(folder, platform, count):
    device = jax.devices("cpu")[0]
    if platform == "tpu":
        from jax.experimental import topologies

        device = topologies.get_topology_desc("v5e:2x2", "tpu").devices[0]
    sharding, expected = jax.sharding.SingleDeviceSharding(device), {}
    for seed in range(count):
        make = (matmul, convolution, elementwise, scan)[seed % 4]
        function, shapes, *by_hand = make(random.Random(seed))
        name = f"{make.__name__}-{seed}"
        arguments = [jax.ShapeDtypeStruct(s, jnp.float32, sharding=sharding) for s in shapes]
        dump = {"xla_dump_to": str(folder / name), "xla_dump_hlo_as_proto": True}
        jitted = jax.jit(function if by_hand else with_gradient(function))
        compiled = jitted.lower(*arguments).compile(dump)
        expected[name] = by_hand[0] if by_hand else compiled.cost_analysis()["flops"]
        if by_hand and platform == "cpu":
            values = [jnp.ones(shape) for shape in shapes]
            with jax.profiler.trace(folder / f"{name}-trace"):
                for step in range(3):
                    with jax.profiler.StepTraceAnnotation("train", step_num=step):
                        compiled(*values).block_until_ready()
    (folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
