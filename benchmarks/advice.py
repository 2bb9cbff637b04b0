"""Predicted savings beside measured ones, as a Markdown table: `python benchmarks/advice.py`.

Each program in `planted.py` is recorded with its fault and with its fix, on one core of a Linux
machine. Time is measured by the program's own clock, and memory by the compiler's own total.

`--tpu PYTHON` adds programs that the TPU compiler compiles for a v5e. That interpreter needs
`jax[tpu]`, but no TPU. Nothing runs there, so those rows have only memory.

`--torch PYTHON` adds the programs in `planted_torch.py`, on the CPU. That interpreter needs torch-xla
and xtrace, which names the layers.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

STEPS, WARM_UP, TOP = 12, 2, 3
SIDES = {"fault": False, "fix": True}
# Without the last three, the TPU library asks the cloud's metadata server what it runs on.
ENVIRONMENT = {
    "JAX_PLATFORMS": "cpu",
    "XLA_FLAGS": "--xla_force_host_platform_device_count=2",
    "PJRT_DEVICE": "CPU",
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
}
DEVICES = {"cpu": "CPU", "tpu": "TPU", "torch": "CPU, PyTorch"}
HEADS = ("Program", "Device", "Advice", "Rank", "Module", "Gone")
HEADS += ("Predicted", "Measured", "Ratio", "Verdict")


class Measured(NamedTuple):
    step_us: float | None
    bytes: int | None


def total_bytes(compiled: Any) -> int:
    stats = compiled.memory_analysis()
    given = stats.argument_size_in_bytes + stats.output_size_in_bytes - stats.alias_size_in_bytes
    return given + stats.temp_size_in_bytes


def record(job: Any, logdir: Path) -> Measured:
    import jax

    state, batch = job.arguments()
    step, size = job.step, None
    if hasattr(step, "lower"):
        step = step.lower(state, batch).compile()
        size = total_bytes(step)
    for _ in range(WARM_UP):
        state, _ = jax.block_until_ready(step(state, batch))
    options, ends = jax.profiler.ProfileOptions(), []
    options.python_tracer_level = 0
    with jax.profiler.trace(logdir, profiler_options=options):
        for number in range(STEPS):
            with jax.profiler.StepTraceAnnotation("step", step_num=number):
                job.before_step()
                state, _ = jax.block_until_ready(step(state, batch))
            ends.append(time.perf_counter())
    return Measured(1e6 * statistics.median(b - a for a, b in pairwise(ends)), size)


def compile_for_tpu(job: Any, dump: Path) -> Measured:
    from jax.experimental import topologies

    device = topologies.get_topology_desc("v5e:2x2", "tpu").devices[0]
    compiled = job.lower(device).compile({"xla_dump_to": str(dump), "xla_dump_hlo_as_proto": True})
    return Measured(None, total_bytes(compiled))


def record_torch(job: Any, logdir: Path) -> Measured:
    import torch_xla
    import torch_xla.core.xla_model as xm
    import torch_xla.debug.profiler as xp

    import xtrace

    def step(number: int) -> float:
        with xp.StepTrace("step", step_num=number):
            result = job.step()  # noqa: F841  # the step's end computes only what is held
        xm.wait_device_ops()
        return time.perf_counter()

    torch_xla.sync()
    with xtrace.annotate(job.model):
        for number in range(WARM_UP):
            step(number)
        with xtrace.record(logdir, model=job.model):
            ends = [step(number) for number in range(STEPS)]
    # PyTorch/XLA has no call for the compiler's total, but the capture holds it.
    trace = xtrace.load(logdir)
    size = int(trace.programs()["allocated_bytes"].max())
    return Measured(1e6 * statistics.median(b - a for a, b in pairwise(ends)), size)


def make(device: str, folder: Path, only: list[str]) -> None:
    """Writes both sides of each program, and what was measured of them."""
    if device != "tpu":  # on more cores an op's event covers only its launch
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    faults, run = suite(device)
    results = []
    for fault in faults:
        name = fault.build.__name__
        if not only or name in only:
            sides = {side: run(fault, SIDES[side], folder / name / side) for side in SIDES}
            results.append({"name": name, "code": fault.code, "module": fault.module, **sides})
    (folder / "measured.json").write_text(json.dumps(results))


def suite(device: str) -> tuple[Sequence[Any], Callable[[Any, bool, Path], Measured]]:
    """The faults, and how to measure one side of each."""
    if device == "torch":
        import planted_torch

        return planted_torch.FAULTS, lambda fault, fix, to: record_torch(fault.build(fix), to)
    import jax

    import planted

    def run(fault: Any, is_fixed: bool, folder: Path) -> Measured:
        with jax.enable_x64(fault.needs_x64):
            return (record if device == "cpu" else compile_for_tpu)(fault.build(is_fixed), folder)

    return planted.ON_CPU if device == "cpu" else planted.ON_TPU, run


def judge(device: str, folder: Path, result: dict[str, Any]) -> list[list[str]]:
    """A row for each saving that is predicted: of time, of memory, or both."""
    import xtrace
    from xtrace.base.byte_sizes import size_text
    from xtrace.base.wording import duration

    before, after = (xtrace.load(folder / result["name"] / side).advice() for side in SIDES)
    lead = [f"`{result['name']}`", DEVICES[device], f"`{result['code']}`"]
    found = before[before["code"] == result["code"]]
    if found.empty:
        return [[*lead, "", "", "", "", "", "", "**missed**"]]
    piece, rank = found.iloc[0], found.index[0] + 1
    module = found["module"].fillna("").iloc[0]
    is_gone = result["code"] not in set(after["code"])
    is_found = rank <= TOP and module.rpartition("/")[2] == result["module"] and is_gone
    lead += [str(rank), module and f"`{module}`", "yes" if is_gone else "no"]
    old, new = (Measured(*result[side]) for side in SIDES)
    predicted = found[["saving_us", "saving_bytes"]].astype(float).iloc[0]
    is_bound, rows = piece["saving_kind"] == "upper bound", []
    for saving, was, now, text in zip(predicted, old, new, (duration, size_text), strict=True):
        if saving > 0:
            ratio = saving / (was - now) if was > now else 0
            verdict = "hit" if is_found and 0.5 <= ratio <= 2 else "**miss**"
            stated = f"{'up to' if is_bound else 'about'} {text(saving)}"
            rows.append([*lead, stated, text(was - now), f"{ratio:.2f}" if ratio else "", verdict])
    return rows or [[*lead, "", "", "", "found" if is_found else "**miss**"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="names of programs; all by default")
    parser.add_argument("--tpu", metavar="PYTHON", help="an interpreter that has jax[tpu]")
    parser.add_argument("--torch", metavar="PYTHON", help="one that has torch-xla and xtrace")
    parser.add_argument("--keep", type=Path, help="a new folder for the captures and dumps")
    parser.add_argument("--make", choices=DEVICES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.make:
        make(options.make, options.keep, options.only)
        return
    rows = [list(HEADS), ["---"] * len(HEADS)]
    with tempfile.TemporaryDirectory() as temporary:
        for device, python in zip(
            DEVICES, (sys.executable, options.tpu, options.torch), strict=True
        ):
            if python:
                folder = (options.keep or Path(temporary)) / device
                folder.mkdir(parents=True)
                command = [python, __file__, "--make", device, "--keep", folder, *options.only]
                subprocess.run(command, env=os.environ | ENVIRONMENT, check=True)
                for result in json.loads((folder / "measured.json").read_text()):
                    rows += judge(device, folder, result)
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


if __name__ == "__main__":
    main()
