"""Builds `built-tpu-8core`: an invented training run in the shape of a TPU capture.

No hardware ran it, and its times mean nothing beyond the example. It has 12 layers, of which
layer 7 has a wider MLP, a wait for input in every step, and one slow core.
"""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from xspace_builder import Space

CORES, LAYERS, STEPS = 8, 12, 6
SLOW_CORE, WIDE_LAYER = 5, 7
PEAK_FLOPS_PER_US, PEAK_BYTES_PER_US = 197e6, 820e3
INPUT_US = 2200
# Module, microseconds in the forward pass, and the share of peak FLOP/s.
LAYER = (
    ("norm", 40, 0.01),
    ("attention/qkv", 210, 0.71),
    ("attention/scores", 260, 0.32),
    ("attention/out", 80, 0.64),
    ("mlp/up", 310, 0.78),
    ("mlp/down", 290, 0.80),
)
FUSION = "bf16[8192,4096]{1,0} fusion(bf16[8192,4096]{1,0} %x)"
ALL_REDUCE = (
    "bf16[4096,8192]{1,0} all-reduce(bf16[4096,8192]{1,0} %grad), replica_groups=[1,8]<=[8]"
)


def schedule() -> Iterator[tuple[str, float, float | None]]:
    """Each op's name, time and share of peak; a share of None marks an all-reduce."""

    def layer(number: int, prefix: str, scale: float) -> list[tuple[str, float, float | None]]:
        return [
            (
                f"{prefix}/layer_{number}/{part}/dot_general",
                scale * time * (1 + 1.5 * is_wide),
                share,
            )
            for part, time, share in LAYER
            for is_wide in [number == WIDE_LAYER and part.startswith("mlp")]
        ]

    backward = "transpose(jvp(Transformer))"
    yield "jvp(Transformer)/embed/gather", 350, 0.0
    for number in range(LAYERS):
        yield from layer(number, "jvp(Transformer)", 1)
    yield "jvp(Transformer)/head/dot_general", 900, 0.82
    yield "jvp(loss)/reduce_sum", 420, 0.02
    yield f"{backward}/head/dot_general", 1800, 0.8
    for number in reversed(range(LAYERS)):
        yield from layer(number, f"{backward}/checkpoint/rematted_computation", 1)[:3]
        yield from reversed(layer(number, backward, 2))
        yield f"{backward}/layer_{number}/psum", 240, None
    yield "optimizer/add", 2100, 0.01
    yield "", 600, 0.0


def facts(name: str, time: float, share: float | None, line: int) -> dict[str, Any]:
    if share is None:
        return {"text": ALL_REDUCE}
    traffic = 0.85 if share < 0.1 else 0.3
    return {
        "text": FUSION,
        "category": "data formatting"
        if not name
        else "loop fusion"
        if share < 0.1
        else "convolution fusion",
        "flops": int(time * share * PEAK_FLOPS_PER_US),
        "bytes_accessed": int(time * traffic * PEAK_BYTES_PER_US),
        "source": f"model.py:{line}" if name else None,
    }


def build() -> Space:
    noise, space = random.Random(0), Space("built-worker-0")
    space.message.warnings.append(b"xtrace sample: the times are invented")
    peaks = {"peak_teraflops_per_second": 197.0, "peak_hbm_bw_gigabytes_per_second": 820.0}
    cores = [space.tpu(core, device_type_string="TPU v5 Lite", **peaks) for core in range(CORES)]
    now = 100.0
    for step in range(STEPS):
        began = now + INPUT_US + 150
        clocks = [began] * CORES
        for number, (name, time, share) in enumerate(schedule()):
            op = f"{'all-reduce' if share is None else 'fusion'}.{number}"
            known = facts(name, time, share, 20 + sum(map(ord, "".join(name.split("/")[-2:]))) % 70)
            everyone_done = max(clocks) + time
            for core, plane in enumerate(cores):
                slowdown = 1.6 if core == SLOW_CORE and "scores" in name else 1
                own_end = clocks[core] + time * slowdown * noise.uniform(0.99, 1.01)
                end = round(everyone_done if share is None else own_end, 3)
                plane.op(
                    op,
                    clocks[core],
                    end - clocks[core],
                    name and f"jit(train_step)/{name}:",
                    **known,
                )
                clocks[core] = end
        for plane, end in zip(cores, clocks, strict=True):
            plane.launch(began, end - began, "jit_train_step", run_id=step + 1)
        host = space.host()
        host.step(100 + step, now, max(clocks) + 20 - now)
        host.span("next_batch", now + 5, INPUT_US)
        host.span("PjitFunction(train_step)", now + INPUT_US + 10, 130, run_id=step + 1)
        now = max(clocks) + 30
    return space


if __name__ == "__main__":
    logdir = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent / "built-tpu-8core")
    print(build().write(logdir / "plugins/profile/built/built-worker-0.xplane.pb"))
