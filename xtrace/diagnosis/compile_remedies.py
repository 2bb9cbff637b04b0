"""What to do about a compile, by its reason."""

from __future__ import annotations

_JAX = {
    "first-call": "A long job pays this once. To keep XLA's part between runs, set "
    "JAX_COMPILATION_CACHE_DIR; to leave it out of a capture, run a step first.",
    "shapes": "Pad that argument to a few fixed sizes: allocate what grows at its full length, and "
    "drop or pad a last short batch.",
    "eager-shapes": "Outside jax.jit too, each op compiles for each new shape. Pad to fixed shapes "
    "(jnp.where for a mask, .at[].set for an append), or do that work with NumPy.",
    "types": "Give that argument one type from the start, with an explicit dtype.",
    "jitted-anew": "Call jax.jit once, outside the loop, on a function that is defined once: a new "
    "lambda, partial or closure is a new function. Pass what varies as an array argument.",
    "equal-shapes": "Most often an argument starts weakly typed, from a Python number, and comes "
    "back strong: give it a dtype. Else commit it to its sharding with jax.device_put, or keep "
    "static arguments constant. xtrace.record() or JAX_EXPLAIN_CACHE_MISSES=1 names the argument.",
    "changed-graph": "A static argument, or a value that the function closes over, changes what it "
    "computes. Pass that as an array, or keep it to a few values.",
    "weak-type": "Give that argument a dtype from the start, as with jnp.asarray(x, jnp.float32).",
    "sharding": "Put that argument on its sharding with jax.device_put before the first call.",
    "static-argument": "Pass that value as an array instead of a static argument, or keep it to a "
    "few values that compare equal.",
    "static-object": "Make that object once and pass the same object each time, or give its class "
    "__eq__ and __hash__, as a frozen dataclass has. Pass what varies in it as arrays.",
    "static-function": "Make that function once, or the optimizer that holds it: a new lambda or "
    "closure is a new function. Pass what varies in it as arrays.",
    "structure": "Give the arguments one structure from the first call on, with no None or key that "
    "is filled in later.",
    "context": "Call it under the same mesh and the same jax.config settings each time.",
    "burst": "They compile only once in a job. Save checkpoints in the background, and set "
    "JAX_COMPILATION_CACHE_DIR with JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0.",
    "unknown": "xtrace.record() or JAX_EXPLAIN_CACHE_MISSES=1 says what changed.",
}
_OTHER_GRAPH = (
    "The step's graph changes. Keep Python numbers and branches that vary out of it: pass them as "
    "tensors, and end each step with torch_xla.sync(). PT_XLA_DEBUG_LEVEL=2 names the line."
)
_PYTORCH = {
    "first-call": "A long job pays this once. To keep it between runs, call "
    "torch_xla.runtime.initialize_cache; to leave it out of a capture, run a step first.",
    "shapes": "Pad inputs to a few fixed sizes, use drop_last=True, and avoid ops whose result's "
    "shape depends on the data.",
    "types": _JAX["types"],
}


def compile_remedy(kind: str, is_pytorch: bool, detail: str = "") -> str:
    if kind == "static-argument" and detail.endswith("by identity"):
        kind = "static-function" if "another function" in detail else "static-object"
    return _PYTORCH.get(kind, _OTHER_GRAPH) if is_pytorch else _JAX[kind]
