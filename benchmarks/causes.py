"""Scores the first advice on the jobs of `cause_jobs/`: `python benchmarks/causes.py [NAME...]`.

Each job is recorded with the defaults of `record()`, as it is and with its fix. It passes if the
first piece has the right code, points at a line that is marked as the cause, and gives a remedy that
mends it. The predicted and the measured gain are those of a step, or of the run for what happens once.
"""

from __future__ import annotations

import argparse
import inspect
import os
import re
import tempfile
import time
from pathlib import Path
from statistics import median

os.environ.update(JAX_PLATFORMS="cpu", TPU_SKIP_MDS_QUERY="1", JAX_NUM_CPU_DEVICES="2")

import jax

import xtrace
from cause_jobs import JOBS
from cause_jobs.job import Job
from xtrace.base.wording import duration

STEPS = 12


def recorded(job: Job, is_fixed: bool, folder: Path) -> float:
    """The time of all steps in microseconds, by the job's own clock."""
    step = job.make(is_fixed)
    if job.is_compiled_first:
        jax.block_until_ready(step(0))
    with xtrace.record(folder):
        start = time.perf_counter()
        for number in range(1, STEPS + 1):
            with jax.profiler.StepTraceAnnotation("step", step_num=number):
                jax.block_until_ready(step(number))
        seconds = time.perf_counter() - start
    return seconds * 1e6


def cause_lines(job: Job) -> set[str]:
    lines, first = inspect.getsourcelines(job.make)
    file = inspect.getfile(job.make)
    return {f"{file}:{n}" for n, line in enumerate(lines, first) if "# cause" in line}


def scored(job: Job, folder: Path) -> tuple[bool, str, float]:
    """With the ratio of the predicted gain to the measured one."""
    gain = recorded(job, False, folder / "slow") - recorded(job, True, folder / "fixed")
    pieces = xtrace.load(folder / "slow").advice_report().record()["advice"]
    if not pieces:
        return False, f"none | | {duration(gain)}", 0
    first = pieces[0]
    gain /= 1 if first["total_saving_us"] == first["saving_us"] else STEPS
    is_right = (
        first["code"] in job.codes
        and first["source"] in cause_lines(job)
        and re.search(job.remedy, first["remedy"]) is not None
    )
    saving = first["saving_us"] or 0
    return is_right, f"`{first['code']}` | {duration(saving)} | {duration(gain)}", saving / gain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="names of jobs; all by default")
    parser.add_argument("--keep", type=Path, help="a folder for the captures")
    options, passed, ratios = parser.parse_args(), [], []
    print(
        "| Job | After | First advice | Predicted | Measured | Verdict |\n|---|---|---|--:|--:|---|"
    )
    with tempfile.TemporaryDirectory() as temporary:
        for job in JOBS:
            name = job.make.__name__
            if not options.only or name in options.only:
                is_right, cells, ratio = scored(job, Path(options.keep or temporary, name))
                verdict = "pass" if is_right else "**fail**"
                print(f"| `{name}` | {job.report} | {cells} | {verdict} |", flush=True)
                passed.append(is_right)
                ratios.append(ratio)
    near = sum(0.5 <= ratio <= 2 for ratio in ratios)
    print(
        f"\n{near} predictions are within a factor of two. The median ratio is {median(ratios):.2f}."
    )
    print(f"{sum(passed)} of {len(passed)} pass.")


if __name__ == "__main__":
    main()
