"""Compiles programs for 8 devices, and dumps each in every form, beside what the compiler says of it.

python compile_dumps.py FOLDER cpu|gpu

It needs only JAX, and for `gpu` its CUDA plugin but no GPU.
"""

import json
import os
import sys
from pathlib import Path

os.environ.update(JAX_PLATFORMS="cpu", XLA_FLAGS="--xla_force_host_platform_device_count=8")

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 10 }
gpu_device_info {
  cuda_compute_capability { major: 9 }
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  device_memory_size: 85000000000 memory_bandwidth: 3350000000000 l2_cache_size: 52428800
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 registers_per_core_limit: 65536 registers_per_block_limit: 65536
}
"""
BATCH, WIDTH, HIDDEN, LAYERS = 2048, 256, 1024, 3
WEIGHT_BYTES = 2 * LAYERS * WIDTH * HIDDEN * 4
# Each matmul has two gradients, but for the first, whose input needs none.
MATMUL_FLOPS = 2 * BATCH * WIDTH * HIDDEN // 8


def mlp(w, x):
    with jax.named_scope("mlp"):
        return jnp.tanh(x @ w["up"]) @ w["down"]


def trained(model):
    def step(params, x):
        gradients = jax.grad(lambda params: (model(params, x) ** 2).mean())(params)
        return jax.tree.map(lambda w, g: w - 0.01 * g, params, gradients)

    return step


def unrolled(params, x):
    for w in params:
        x = mlp(w, x)
    return x


def scanned(params, x):
    return lax.scan(jax.checkpoint(lambda x, w: (mlp(w, x), None)), x, params)[0]


def assorted(image, kernel, rows):
    """Attributes of many kinds, and the opcodes of exact GELU."""
    mapped = lax.conv_general_dilated(image, kernel, (2, 1), ((1, 2), (0, 1)), (1, 2), (2, 1))
    pooled = lax.reduce_window(mapped, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "SAME")
    x = jax.nn.gelu(pooled.reshape(8, -1), approximate=False)
    x = jnp.matmul(x.T, x, precision="highest")
    x = lax.cond(rows[0] > 0, lambda x: jnp.sort(jnp.exp2(x)), lambda x: jnp.cumsum(x, 1), x)
    x = lax.switch(rows[1], [jnp.sin, jnp.log2, lambda x: x @ x], x)
    return x.at[rows].add(x[rows]), lax.top_k(x, 4)


def programs(devices):
    """Each with its arguments, and what follows from its definition for one device."""
    mesh = Mesh(np.array(devices), ("data",))

    def array(*shape, axes=(), dtype=jnp.float32):
        sharding = NamedSharding(mesh, PartitionSpec(*axes))
        return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)

    def weights(*stack, axes=()):
        return {
            "up": array(*stack, WIDTH, HIDDEN, axes=axes),
            "down": array(*stack, HIDDEN, WIDTH, axes=axes),
        }

    x = array(BATCH, WIDTH, axes=("data",))
    yield (
        "data-parallel",
        jax.jit(trained(unrolled), donate_argnums=0).lower([weights()] * LAYERS, x),
        {"matmul_flops": (6 * LAYERS - 1) * MATMUL_FLOPS, "all_reduce_bytes": WEIGHT_BYTES},
    )
    yield (
        "sharded-scan",
        jax.jit(trained(scanned)).lower(weights(LAYERS, axes=(None, "data")), x),
        {"matmul_flops": 7 * LAYERS * MATMUL_FLOPS},
    )
    arrays = array(8, 4, 24, 24), array(8, 4, 3, 3), array(16, dtype=jnp.int32)
    yield "assorted", jax.jit(assorted).lower(*arrays), {}


def vocabulary():
    """The opcodes and the element types of this XLA."""
    from jaxlib import xla_client

    opcodes = getattr(sys.modules.get("jaxlib._hlo"), "HloOpcode", None)
    return {
        "opcodes": list(opcodes.__members__) if opcodes else [],
        "types": {name: kind.value for name, kind in xla_client.PrimitiveType.__members__.items()},
    }


def main(folder, platform):
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "vocabulary.json").write_text(json.dumps(vocabulary()))
    devices = jax.devices()
    if platform == "gpu":
        topology = topologies.get_topology_desc("", "cuda", target_config=H100, topology="1x1x8")
        devices = topology.devices
    for name, lowered, answers in programs(devices):
        dump = Path(folder, name)
        forms = {"xla_dump_hlo_as_text": True, "xla_dump_hlo_as_proto": True}
        # Old versions refuse to compile without a device unless they need not tune on one.
        compiled = lowered.compile({"xla_dump_to": str(dump), "xla_gpu_autotune_level": 0, **forms})
        if memory := compiled.memory_analysis():  # which old versions lack without a device
            answers["temporary_bytes"] = memory.temp_size_in_bytes
            answers["argument_bytes"] = memory.argument_size_in_bytes
        Path(folder, f"{name}.json").write_text(json.dumps(answers))
        Path(folder, f"{name}.txt").write_text(compiled.as_text())


if __name__ == "__main__":
    main(*sys.argv[1:])
