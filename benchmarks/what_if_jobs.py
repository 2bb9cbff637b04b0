"""Training loops, each with one change and the `what_if` that should predict it.

A layer is made twice as fast by running half as many of its matmuls. Loaders sleep, as one that
reads from a disk or a network does.
"""

from __future__ import annotations

import functools
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

STEPS, STEPS_AHEAD = 20, 50  # a CPU's queue holds 32 launches


@dataclass(frozen=True)
class Loop:
    encoder: int = 8  # matmuls
    decoder: int = 4
    waits: bool = True  # for each step, or else the host runs ahead
    load_s: float = 0
    loader: str = "annotated"  # or `plain`, or `thread`
    pause_s: float = 0  # in every tenth step
    late_s: float = 0  # on top of `load_s`, in the second process
    is_late_in_turn: bool = False
    more_matmuls: int = 0  # in the second process
    summed_mib: int = 0


@dataclass(frozen=True)
class Job:
    before: Loop
    change: dict[str, Any]
    what_if: dict[str, Any] = field(default_factory=lambda: {"faster": {"encoder": 2}})
    processes: int = 1
    by_mean: bool = False  # a pause does not move the median


HALVED, NO_LOADING = {"encoder": 4}, {"load_s": 0}
JOBS = {
    "Faster layer, the loop waits": Job(Loop(load_s=0.01), HALVED),
    "Faster layer, the host runs ahead": Job(Loop(waits=False, load_s=0.003), HALVED),
    "Faster layer, the host is the limit": Job(Loop(waits=False, load_s=0.04), HALVED),
    "Faster layer, the host becomes the limit": Job(
        Loop(encoder=16, waits=False, load_s=0.03), {"encoder": 2}, {"faster": {"encoder": 8}}
    ),
    "Faster layer, a prefetching loader keeps up": Job(Loop(load_s=0.005, loader="thread"), HALVED),
    "Faster layer, a prefetching loader is the limit": Job(
        Loop(load_s=0.04, loader="thread"), HALVED
    ),
    "No loading, the loop waits": Job(Loop(load_s=0.02), NO_LOADING, {"without": "load"}),
    "No loading, the host runs ahead": Job(
        Loop(waits=False, load_s=0.04), NO_LOADING, {"without": "load"}
    ),
    "No loading, without an annotation": Job(
        Loop(load_s=0.02, loader="plain"), NO_LOADING, {"without": "fetch_rows"}
    ),
    "No loading, with a prefetching loader": Job(
        Loop(load_s=0.04, loader="thread"), NO_LOADING, {"without": "load"}
    ),
    "No pauses, by the mean": Job(
        Loop(pause_s=0.2), {"pause_s": 0}, {"without": "pauses"}, by_mean=True
    ),
    "Two processes, a faster layer": Job(Loop(summed_mib=1), HALVED, processes=2),
    "Two processes, no late loader": Job(
        Loop(late_s=0.03), {"late_s": 0}, {"without": "straggler"}, processes=2
    ),
    "Two processes, no loaders late in turn": Job(
        Loop(late_s=0.03, is_late_in_turn=True), {"late_s": 0}, {"without": "straggler"}, 2
    ),
    "Two processes, no uneven work": Job(
        Loop(more_matmuls=8), {"more_matmuls": 0}, {"without": "straggler"}, processes=2
    ),
    "Two processes, no large sum": Job(
        Loop(summed_mib=8), {"summed_mib": 0}, {"without": "communication"}, processes=2
    ),
}


@functools.cache
def compiled(encoder: int, decoder: int, more: int, summed_mib: int) -> Callable[[], Any]:
    def layer(name: str, x: Any, w: Any, matmuls: Any) -> Any:
        with jax.named_scope(name):
            return jax.lax.fori_loop(0, matmuls, lambda _, x: x @ w, x)

    def step(x: Any, w: Any, gradients: Any) -> Any:
        x = layer("encoder", x, w, encoder)
        x = layer("decoder", x, w, decoder + more * jax.lax.axis_index("data"))
        x, gradients = jax.lax.optimization_barrier((x, gradients))
        return jax.lax.psum(gradients.at[0].add(x[0, 0]), "data")[:1]

    mesh, whole = Mesh(jax.devices(), ("data",)), PartitionSpec()
    sharded = jax.shard_map(step, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
    arrays = np.ones((2048, 256)), np.eye(256), np.ones(summed_mib * 2**18 + 1)
    placed = jax.jit(lambda *own: own, out_shardings=NamedSharding(mesh, whole))
    return functools.partial(jax.jit(sharded), *placed(*map(jnp.float32, arrays)))


def fetch_rows(seconds: float) -> None:
    if seconds:
        time.sleep(seconds)


def run(loop: Loop, steps: int = 0) -> None:
    steps = steps or (STEPS if loop.waits else STEPS_AHEAD)
    step = compiled(loop.encoder, loop.decoder, loop.more_matmuls, loop.summed_mib)
    batches: queue.Queue[None] = queue.Queue(2)

    def prefetch() -> None:
        for _ in range(steps):
            batches.put(fetch_rows(loop.load_s))

    if loop.loader == "thread":
        threading.Thread(target=prefetch).start()
    for number in range(steps):
        late_rank = number % 2 if loop.is_late_in_turn else 1
        load_s = loop.load_s + loop.late_s * (jax.process_index() == late_rank)
        load_s += loop.pause_s * (number % 10 == 5)
        with jax.profiler.StepTraceAnnotation("train", step_num=number):
            if loop.loader == "plain":
                fetch_rows(load_s)
            else:
                with jax.profiler.TraceAnnotation("load"):
                    batches.get() if loop.loader == "thread" else fetch_rows(load_s)
            result = step()
            if loop.waits:
                result.block_until_ready()
    result.block_until_ready()
