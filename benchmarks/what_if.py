"""Replayed steps beside measured ones, as a Markdown table: `python benchmarks/what_if.py`.

Each job of `what_if_jobs.py` is recorded before and after its change, in turns, with one CPU core
for each process. A row is the round with the median error. It needs Linux and two cores.
"""

from __future__ import annotations

import argparse
import functools
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import xtrace
from xtrace.base.wording import duration

ROUNDS = 5
ADDRESS = "127.0.0.1:29400"
ENVIRONMENT = {"JAX_PLATFORMS": "cpu", "TPU_SKIP_MDS_QUERY": "1", "XTRACE_CACHE": "0"}
# The coordinator of `jax.distributed` gets a network of its own.
IN_NAMESPACE = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up; "$@"', "sh"]


def chosen(only: list[str]) -> dict[int, str]:
    from what_if_jobs import JOBS

    return {n: name for n, name in enumerate(JOBS) if not only or any(w in name for w in only)}


def make(folder: Path, rank: int, processes: int, only: list[str]) -> None:
    os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[rank]})
    import jax
    from jax._src.lib import _jax

    from what_if_jobs import JOBS, run

    if processes > 1:
        # Gloo would listen on whatever address the host's name has.
        on_loopback = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
        _jax.make_gloo_tcp_collectives = on_loopback
        jax.distributed.initialize(ADDRESS, processes, rank, cluster_detection_method="deactivate")
    for number, name in chosen(only).items():
        job = JOBS[name]
        sides = {"before": job.before, "after": replace(job.before, **job.change)}
        for turn in range(ROUNDS if job.processes == processes else 0):
            for side, loop in sides.items():
                run(loop, steps=2)
                with xtrace.record(folder / f"{number}" / f"{turn}" / side):
                    run(loop)


def record_all(folder: Path, only: list[str]) -> None:
    for processes in (1, 2):
        command = [sys.executable, __file__, "--keep", str(folder), *only, "--make"]
        ranks = [subprocess.Popen([*command, str(n), str(processes)]) for n in range(processes)]
        if any([rank.wait() for rank in ranks]):  # noqa: C419  # waits for all of them
            sys.exit("A job failed.")


def judge(folder: Path, name: str) -> tuple[float, float, float, float]:
    """The error, and the step before, as replayed and as measured."""
    from what_if_jobs import JOBS

    job, rounds = JOBS[name], []
    for turn in folder.iterdir():
        replayed = xtrace.load(turn / "before").what_if(**job.what_if)
        after = xtrace.load(turn / "after").metrics()
        times = replayed.baseline_us, replayed.step_us, after["step_us"]
        if job.by_mean:
            times = replayed.baseline_mean_us, replayed.mean_us, after["step_mean_us"]
        rounds.append((times[1] / times[2] - 1, *times))
    return sorted(rounds)[len(rounds) // 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="words in the names of jobs; all by default")
    parser.add_argument("--keep", type=Path, help="a folder for the captures, made if it is new")
    parser.add_argument("--record", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--make", nargs=2, type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ.update(ENVIRONMENT)
    if options.make:
        return make(options.keep, *options.make, options.only)
    if options.record:
        return record_all(options.keep, options.only)
    with tempfile.TemporaryDirectory() as temporary:
        folder, errors = options.keep or Path(temporary, "captures"), []
        if not folder.exists():
            command = [sys.executable, __file__, "--record", "--keep", str(folder), *options.only]
            subprocess.run([*IN_NAMESPACE, *command], check=True)
        print("| Job and change | Before | Replayed | Measured | Error |\n|---|--:|--:|--:|--:|")
        for number, name in chosen(options.only).items():
            error, *times = judge(folder / str(number), name)
            print(f"| {name} | {' | '.join(map(duration, times))} | {error:+.1%} |", flush=True)
            errors.append(abs(error))
    print(
        f"\nThe median error is {statistics.median(errors):.1%}, and the worst {max(errors):.1%}."
    )


if __name__ == "__main__":
    main()
