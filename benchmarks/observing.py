"""What sampling and watching add to a step: `python benchmarks/observing.py [jax | torch_xla]`.

Stretches with and without the observer take turns under one profiler, so that the machine's drift
cancels. A row gives the median ratio of their times per step, and a 90% interval for that median.
"""

from __future__ import annotations

import contextlib
import gc
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from xtrace.recording.observing import Observer
from xtrace.recording.observing.jax_compiles import compile_reasons

PAIRS, STRETCH_S = 40, 0.5
Step = Callable[[], Any]


@contextlib.contextmanager
def jax_launch(folder: str) -> Iterator[Step]:
    import jax

    x = jax.numpy.ones((128, 128))
    product = jax.jit(lambda x: x @ x)
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(folder, profiler_options=options):
        yield lambda: product(x).block_until_ready()


@contextlib.contextmanager
def torch_launch(folder: str) -> Iterator[Step]:
    import torch
    import torch_xla.debug.profiler as xp

    x = torch.ones(128, 128).to("xla")
    xp.start_trace(folder)
    yield lambda: (x @ x).cpu()
    xp.stop_trace()


def compute(depth: int = 40) -> int:
    return compute(depth - 1) if depth else sum(n * n for n in range(100_000))


def allocate() -> list[list[int]]:
    return [[n] for n in range(30_000)]


@contextlib.contextmanager
def waiting_threads(count: int) -> Iterator[None]:
    done = threading.Event()
    for _ in range(count):
        threading.Thread(target=done.wait).start()
    yield
    done.set()


def per_step(step: Step) -> np.ndarray:
    """Seconds by the clock, and of the processor for all threads."""
    began, steps = np.array([time.perf_counter(), time.process_time()]), 0
    while time.perf_counter() < began[0] + STRETCH_S:
        step()
        steps += 1
    return (np.array([time.perf_counter(), time.process_time()]) - began) / steps


def observed_per_step(step: Step, framework: str) -> np.ndarray:
    with compile_reasons() if framework == "jax" else contextlib.nullcontext():
        observer = Observer()
        seconds = per_step(step)
        observer.stop()
    return seconds


def row(name: str, host_work: Step, launch: Step, framework: str) -> str:
    def step() -> None:
        host_work()
        launch()

    step()
    ratios = np.array([observed_per_step(step, framework) / per_step(step) for _ in range(PAIRS)])
    medians = np.median(np.random.default_rng(0).choice(ratios, (1000, PAIRS)), axis=1)
    low, high = np.percentile(medians, [5, 95], axis=0)
    cells = zip(np.median(ratios, axis=0), low, high, strict=True)
    return " | ".join([f"| {name}", *(f"{m:.3f} ({a:.3f} to {b:.3f})" for m, a, b in cells)]) + " |"


def main(framework: str = "jax") -> None:
    print("| The host's work in a step | Time | Processor time |\n|---|---|---|")
    profiled = jax_launch if framework == "jax" else torch_launch
    with tempfile.TemporaryDirectory() as folder, profiled(folder) as launch:
        gc.freeze()  # one full collection of the framework's objects would outweigh a stretch
        print(row("Python, 40 calls deep", compute, launch, framework), flush=True)
        with waiting_threads(32):
            print(
                row("The same, beside 32 waiting threads", compute, launch, framework), flush=True
            )
        print(row("30,000 new lists", allocate, launch, framework), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
