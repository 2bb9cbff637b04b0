"""Compiles one small training step in many variants: `python compile_variants.py FOLDER`."""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

WIDTH, LENGTH = 16, 12
VARIANTS = {
    "base": {},
    "shifted": {"blank_lines": 9, "function": "update"},
    "unfused": {"options": {"xla_disable_hlo_passes": "fusion"}},
    "transpose": {"transposed": 1},
    "upcast": {"scale": np.float64(0.5)},
    "batch": {"batch": 10},
    "deeper": {"layers": 4},
    "remat": {"remat": True},
    "renamed": {"scope": "ffn"},
    "donated": {"donate": (0,)},
    "scan": {"scan": True},
    "scan-deeper": {"scan": True, "layers": 4},
}
MODEL = """
def block(x, w, number):
    with jax.named_scope(scope):
        hidden = jnp.tanh(x @ w["up"])
        if number == transposed:
            hidden = jax.lax.optimization_barrier(hidden.swapaxes(1, 2)).swapaxes(1, 2)
        return x + jnp.sin(hidden) @ w["down"]

def loss(params, x):
    apply = jax.checkpoint(block, static_argnums=2) if remat else block
    if scan:
        x, _ = jax.lax.scan(lambda x, w: (apply(x, w, 0), None), x, params["layers"])
    for number, w in enumerate([] if scan else params["layers"]):
        with jax.named_scope(f"layer_{number}"):
            x = apply(x, w, number)
    with jax.named_scope("head"):
        return jnp.exp(x @ params["head"] * scale).sum()

def step(params, x):
    gradients = jax.grad(loss)(params, x)
    with jax.named_scope("optimizer"):
        return jax.tree.map(lambda w, g: w - 0.1 * g, params, gradients)
"""


def array(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def compile_step(folder, blank_lines=0, function="step", options=(), donate=(), **model):
    known = {"scope": "mlp", "transposed": None, "remat": False, "scan": False, "scale": 0.5}
    names = {"jax": jax, "jnp": jnp, "batch": 5, "layers": 3, **known, **model}
    exec(compile("\n" * blank_lines + MODEL, "model.py", "exec"), names)
    names["step"].__name__ = function

    def weights(*stack):
        return {"up": array(*stack, WIDTH, 3 * WIDTH), "down": array(*stack, 3 * WIDTH, WIDTH)}

    layers = weights(names["layers"]) if names["scan"] else [weights()] * names["layers"]
    params, x = {"layers": layers, "head": array(WIDTH, 40)}, array(names["batch"], LENGTH, WIDTH)
    lowered = jax.jit(names["step"], donate_argnums=donate).lower(params, x)
    lowered.compile({"xla_dump_to": str(folder), "xla_dump_hlo_as_proto": True, **dict(options)})


def record(folder, rows, calls=1):
    """Each step multiplies so many rows, `calls` times."""
    step = jax.jit(jax.named_scope("mlp")(lambda tokens: jnp.tanh(tokens @ tokens.T)))
    batches = [jnp.ones((count, WIDTH), jnp.float32) for count in rows]
    step(batches[0]).block_until_ready()
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(folder, profiler_options=options):
        for number, batch in enumerate(batches):
            with jax.profiler.StepTraceAnnotation("train", step_num=number):
                for _ in range(calls):
                    step(batch).block_until_ready()


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    root = Path(sys.argv[1])
    record(root / "steady", [64] * 5)
    record(root / "again", [64] * 5)
    record(root / "twice", [64] * 5, calls=2)
    record(root / "ragged", [64, 64, 63, 64, 62])
    for name, choices in VARIANTS.items():
        compile_step(root / name, **choices)
