"""Compares what xtrace says a checkpoint would free with what the compiler then frees.

    python benchmarks/checkpointing.py [h100 | TPU_TOPOLOGY]

Each model is compiled as it is, and once more for each module with `jax.checkpoint` around that
module. Nothing runs. `h100` needs JAX's CUDA plugin, and a topology such as `v5e:2x2` needs `jax[tpu]`,
but neither needs a device. The CPU's compiler undoes a checkpoint outside a scan.
"""

from __future__ import annotations

import runpy
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import topologies

import xtrace
from xtrace.analysis.memory import footprint
from xtrace.hlo.buffers.checkpointing import Checkpointing
from xtrace.trace import view_of

Part = Callable[[str, Callable[..., Any]], Callable[..., Any]]
TOLERANCE = 0.15


def normed(x: Any) -> Any:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)


def mlp(w: Any, x: Any) -> Any:
    return jax.nn.gelu(normed(x) @ w["up"]) @ w["down"]


def attention(w: Any, x: Any) -> Any:
    q, k, v = jnp.split((normed(x) @ w["qkv"]).reshape(*x.shape[:2], 4, -1), 3, -1)
    scores = jax.nn.softmax(jnp.einsum("bthd,bshd->bhts", q, k))
    return jnp.einsum("bhts,bshd->bthd", scores, v).reshape(x.shape) @ w["out"]


def convolutions(w: Any, x: Any) -> Any:
    for kernel in w.values():
        x = jax.lax.conv_general_dilated(
            x, kernel, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
        )
        x = jax.nn.silu(x)
    return x


def feed_forward(part: Part, w: Any, x: Any) -> Any:
    return x + part("mlp", mlp)(w, x)


def transformer(part: Part, w: Any, x: Any) -> Any:
    x = x + part("attention", attention)(w, x)
    return x + part("mlp", mlp)(w, x)


def residual(part: Part, w: Any, x: Any) -> Any:
    return x + part("convolutions", convolutions)(w, x)


def weights(width: int) -> dict[str, tuple[int, ...]]:
    wide = {"up": (width, 4 * width), "down": (4 * width, width)}
    return {**wide, "qkv": (width, 3 * width), "out": (width, width)}


KERNELS = {"a": (3, 3, 64, 256), "b": (1, 1, 256, 256), "c": (3, 3, 256, 64)}
# The layer, its weights, the batch, the number of layers, whether they are scanned, and modules.
MODELS: dict[str, Any] = {
    "feed-forward": (feed_forward, weights(256), (64, 512, 256), 6, False, ["mlp"]),
    "feed-forward, scanned": (feed_forward, weights(256), (64, 512, 256), 8, True, ["mlp"]),
    "transformer": (transformer, weights(256), (32, 1024, 256), 4, False, ["attention", "mlp", ""]),
    "transformer, scanned": (transformer, weights(512), (16, 512, 512), 12, True, ["attention", "mlp", ""]),
    "convolutional": (residual, KERNELS, (64, 64, 64, 64), 5, False, ["convolutions"]),
    "convolutional, scanned": (residual, KERNELS, (64, 64, 64, 64), 6, True, ["convolutions"]),
}  # fmt: skip


def lowered(model: str, checkpointed: str | None, device: Any) -> Any:
    """`checkpointed` is a part of the layer, or empty for the whole of it."""
    layer, shapes, batch, layers, is_scanned, _ = MODELS[model]

    def part(name: str, function: Callable[..., Any], key: str | None = None) -> Callable[..., Any]:
        def scoped(*arguments: Any) -> Any:
            with jax.named_scope(name):
                return function(*arguments)

        return jax.checkpoint(scoped) if checkpointed == (name if key is None else key) else scoped

    def loss(params: Any, x: Any) -> Any:
        def run(name: str, w: Any, x: Any) -> Any:
            return part(name, lambda w, x: layer(part, w, x), "")(w, x)

        if is_scanned:
            x, _ = jax.lax.scan(lambda x, w: (run("layer", w, x), None), x, params)
        for number, w in enumerate([] if is_scanned else params):
            x = run(f"layer_{number}", w, x)
        return jnp.mean(x * x)

    def array(*shape: int) -> Any:
        return jax.ShapeDtypeStruct(
            shape, jnp.float32, sharding=jax.sharding.SingleDeviceSharding(device)
        )

    stacked = {name: array(layers, *shape) for name, shape in shapes.items()}
    listed = [{name: array(*shape) for name, shape in shapes.items()}] * layers
    return jax.jit(jax.grad(loss)).lower(stacked if is_scanned else listed, array(*batch))


def freed(model: str, device: Any) -> list[tuple[str, int, int, int]]:
    """For each module: its path, the peak, and the bytes freed by xtrace and by the compiler."""
    trace = xtrace.load(lowered(model, None, device), names="scopes")
    report, rows = trace.memory_report(), []
    plan = Checkpointing(footprint(view_of(trace).merged, report.programs[0].program))
    *_, is_scanned, parts = MODELS[model]
    for part in parts:
        module = "/".join(filter(None, ["layer" if is_scanned else "layer_*", part]))
        after = xtrace.memory_report(lowered(model, part, device))
        peak = report.peak_bytes or 0
        rows.append((module, peak, plan.freed_bytes(module), peak - (after.peak_bytes or 0)))
    return rows


def chosen_device(name: str = "") -> Any:
    if name == "h100":
        dumps = runpy.run_path(str(Path(__file__).parents[1] / "tests/hlo/compile_dumps.py"))
        described = {"target_config": dumps["H100"], "topology": "1x1x1"}
        return topologies.get_topology_desc("", "cuda", **described).devices[0]
    return (topologies.get_topology_desc(name, "tpu").devices if name else jax.devices())[0]


def main() -> None:
    device, errors = chosen_device(*sys.argv[1:]), []
    print(
        "| Model | Module | Peak, MiB | Predicted | Compiler | Error |\n|---|---|--:|--:|--:|--:|"
    )
    for model in (name for name in MODELS if "scanned" in name or device.platform != "cpu"):
        for module, peak, predicted, actual in freed(model, device):
            errors.append(predicted / (actual or 1) - 1)
            sizes = " | ".join(f"{size / 2**20:,.0f}" for size in (peak, predicted, actual))
            print(f"| {model} | `{module}` | {sizes} | {errors[-1]:+.0%} |", flush=True)
    within = sum(abs(error) <= TOLERANCE for error in errors)
    median = statistics.median(map(abs, errors))
    print(f"\n{within} of {len(errors)} within {TOLERANCE:.0%}; the median error is {median:.0%}.")


if __name__ == "__main__":
    main()
