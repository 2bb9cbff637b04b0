"""Shows that time grows in step with the input: each case at a usual size and at ten times that.

    python benchmarks/growth.py [WORD...]

Words choose cases by their titles. A ratio near 10 is linear, and one near 100 is quadratic.
To add a case, write a function that builds its input and returns the work to time.
"""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

import xtrace

sys.path.insert(0, str(Path(__file__).parents[1] / "sample_traces"))
from xspace_builder import START_NS, Space

Work = Callable[[], object]
Builder = Callable[[Path, int], Work]
CASES: list[tuple[str, int, Builder]] = []
_REPEATS = 3


def case(title: str, usual: int) -> Callable[[Builder], Builder]:
    def register(build: Builder) -> Builder:
        CASES.append((title, usual, build))
        return build

    return register


def _capture(host: int = 0, start_ns: int = START_NS, steps: int = 4) -> Space:
    space = Space(f"worker-{host}", start_ns)
    core = space.tpu(0, host)
    for step in range(steps):
        core.launch(100 * step, 60, run_id=step)
        core.op("fusion.1", 100 * step, 60, "jit(step)/Net/mlp/dot_general:")
    return space


@case("Hosts in a .tar.gz", usual=32)
def hosts_in_a_tar(folder: Path, hosts: int) -> Work:
    for host in range(hosts):
        _capture(host, steps=2000).write(folder / f"logs/worker-{host}.xplane.pb")
    archive = shutil.make_archive(str(folder / "logs"), "gztar", folder / "logs")
    return lambda: xtrace.load(archive)


@case("Runs in a logdir", usual=1000)
def runs_in_a_logdir(folder: Path, runs: int) -> Work:
    for run in range(runs):
        start_ns = START_NS + run * 60 * 10**9
        stamp = time.strftime("%Y_%m_%d_%H_%M_%S", time.gmtime(start_ns // 10**9))
        _capture(start_ns=start_ns).write(folder / f"plugins/profile/{stamp}/host.xplane.pb")
    return lambda: (xtrace.load(folder), xtrace.runs(folder))


@case("Runs as files in one folder", usual=100)
def runs_in_a_folder(folder: Path, runs: int) -> Work:
    for run in range(runs):
        _capture(start_ns=START_NS + run * 60 * 10**9).write(folder / f"{run}.xplane.pb")
    return lambda: xtrace.load(folder)


def _many_modules(folder: Path, modules: int) -> xtrace.Trace:
    """Four times as many steps as modules, each of which runs one of them."""
    space = Space()
    core = space.tpu()
    for step in range(4 * modules):
        core.launch(100 * step, 60)
        name = f"jit(step)/Net/expert_{step % modules}/dot_general:"
        core.op(f"fusion.{step % modules}", 100 * step, 60, name)
    return xtrace.load(space.write(folder / "host.xplane.pb"))


@case("Modules and steps in a diff", usual=500)
def modules_in_a_diff(folder: Path, modules: int) -> Work:
    trace = _many_modules(folder, modules)
    return lambda: xtrace.diff(trace, trace)


@case("Modules and steps in the Parquet export", usual=500)
def modules_in_an_export(folder: Path, modules: int) -> Work:
    trace = _many_modules(folder, modules)
    return lambda: xtrace.export(trace, "parquet", folder / "tables", force=True)


@case("Other files in a zip", usual=1000)
def others_in_a_zip(folder: Path, files: int) -> Work:
    with zipfile.ZipFile(folder / "logs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("host.xplane.pb", _capture().to_bytes())
        for file in range(files):
            archive.writestr(f"{file}.txt", "loss 2.31\n")
    return lambda: xtrace.load(folder / "logs.zip")


def seconds(build: Builder, size: int) -> float:
    """The best of a few runs, so that imports and a busy machine count for little."""
    with tempfile.TemporaryDirectory() as folder:
        work, times = build(Path(folder), size), []
        for _ in range(_REPEATS):
            began = time.perf_counter()
            work()
            times.append(time.perf_counter() - began)
        return min(times)


def main(words: list[str]) -> None:
    os.environ["XTRACE_CACHE"] = "0"
    print("| Input | Usual size | Ten times that | Ratio |\n|---|---|---|---|")
    for title, usual, build in CASES:
        if not words or any(word.lower() in title.lower() for word in words):
            small, large = seconds(build, usual), seconds(build, 10 * usual)
            cells = f"{usual:,}: {small:.2f} s | {10 * usual:,}: {large:.2f} s"
            print(f"| {title} | {cells} | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
