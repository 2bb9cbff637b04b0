"""Predicted savings beside measured ones, as a Markdown table: `python benchmarks/advice.py`.

Each program in `planted.py` is recorded with its fault and with its fix, on one core of a Linux
machine. Time is measured by the program's own clock, and memory by the compiler's own total.

`--tpu PYTHON` adds programs that the TPU compiler compiles for a v5e. That interpreter needs
`jax[tpu]`, but no TPU. Nothing runs there, so those rows have only memory.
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
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

STEPS, WARM_UP, TOP = 12, 2, 3
SIDES = {"fault": False, "fix": True}
# Without the last three, the TPU library asks the cloud's metadata server what it runs on.
ENVIRONMENT = {
    "JAX_PLATFORMS": "cpu",
    "XLA_FLAGS": "--xla_force_host_platform_device_count=2",
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
}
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


def make(device: str, folder: Path, only: list[str]) -> None:
    """Writes both sides of each program, and what was measured of them."""
    if device == "cpu":  # on more cores an op's event covers only its launch
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    import jax

    import planted

    faults, run = (planted.ON_CPU, record) if device == "cpu" else (planted.ON_TPU, compile_for_tpu)
    results = []
    for fault in faults:
        if not only or fault.name in only:
            with jax.enable_x64(fault.needs_x64):
                sides = {
                    side: run(fault.build(is_fixed), folder / fault.name / side)
                    for side, is_fixed in SIDES.items()
                }
            results.append(
                {"name": fault.name, "code": fault.code, "module": fault.module, **sides}
            )
    (folder / "measured.json").write_text(json.dumps(results))


def judge(device: str, folder: Path, result: dict[str, Any]) -> list[list[str]]:
    """A row for each saving that is predicted: of time, of memory, or both."""
    import xtrace
    from xtrace.byte_sizes import size_text
    from xtrace.wording import duration

    before, after = (xtrace.load(folder / result["name"] / side).advice() for side in SIDES)
    lead = [f"`{result['name']}`", device.upper(), f"`{result['code']}`"]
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
    parser.add_argument("--keep", type=Path, help="a new folder for the captures and dumps")
    parser.add_argument("--make", choices=("cpu", "tpu"), help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.make:
        make(options.make, options.keep, options.only)
        return
    rows = [list(HEADS), ["---"] * len(HEADS)]
    with tempfile.TemporaryDirectory() as temporary:
        for device, python in (("cpu", sys.executable), ("tpu", options.tpu)):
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
