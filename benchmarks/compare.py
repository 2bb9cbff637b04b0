"""Times whole cold processes of xtrace beside XProf and xprof-rs, and prints a Markdown table.

    python benchmarks/compare.py [--data FOLDER] [--only REGEX] [--xprof-rs PATH]

The captures are built on first use and take about 10 GB. Runs of the tools alternate, each
tool's cache is removed before every run, and the median of the repeats is reported.
`xtrace again` is a second command, with another filter, on the cache that the first one left.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

XTRACE = str(Path(sys.executable).with_name("xtrace"))
XPROF = (
    "import glob, sys; from xprof.convert.raw_to_tool_data import xspace_to_tool_data as run;"
    "assert run(glob.glob(sys.argv[1] + '/*.xplane.pb'), 'hlo_stats', {'use_saved_result': False})[0]"
)


class Capture(NamedTuple):
    shape: str
    size: int
    hosts: int = 1


CAPTURES = {
    "TPU, 1 MB": Capture("tpu", 1),
    "TPU, 100 MB": Capture("tpu", 100),
    "TPU, 200 MB": Capture("tpu", 200),
    "TPU, 1 GB": Capture("tpu", 1000),
    "TPU, 2.3 GB": Capture("tpu", 2300),
    "TPU, 8 hosts of 200 MB": Capture("tpu", 200, 8),
    "TPU, 16 hosts of 200 MB": Capture("tpu", 200, 16),
    "TPU, 200 MB, 50,000 ops": Capture("tpu-wide", 200),
    "GPU, 200 MB": Capture("gpu", 200),
    "GPU, 1 GB": Capture("gpu", 1000),
    "CPU, 200 MB": Capture("cpu", 200),
    "JSON, 1M events": Capture("json", 1000),
    "Dump, 1,000 programs": Capture("dump", 1000),
}
PEERS = {
    "TPU, 1 MB": ("import pandas",),
    "TPU, 200 MB": ("XProf", "xprof-rs"),
    "TPU, 1 GB": ("xprof-rs",),
    "TPU, 8 hosts of 200 MB": ("xtrace again",),
    "GPU, 200 MB": ("xprof-rs kernels",),  # it gives no op times for the CPU, and reads no JSON
    "GPU, 1 GB": ("xprof-rs kernels",),
}


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure(command: list[str], cache: str | None = None) -> Measurement:
    """`cache` is the folder for xtrace's cache, which is otherwise off."""
    env = os.environ | {"XTRACE_CACHE": "1" if cache else "0", "XDG_CACHE_HOME": cache or ""}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    began = time.perf_counter()
    process = subprocess.Popen(command, env=env, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command[0]} failed with status {process.returncode}")
    seconds = time.perf_counter() - began
    return Measurement(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def build(capture: Capture, data: Path) -> list[Path]:
    """In another process, since a child's peak memory starts from its parent's."""
    folder = data / f"{capture.shape}-{capture.size}"
    script = Path(__file__).with_name("shapes.py")
    arguments = map(str, (script, capture.shape, capture.size, folder, capture.hosts))
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    if capture.shape == "dump":
        return sorted(folder.glob("*.hlo.pb"))
    return [next(folder.glob(f"worker-{host}.*")) for host in range(capture.hosts)]


def run_cold(command: Callable[[str], list[str]], files: list[Path]) -> Measurement:
    return run_in_order([command], files)[0]


def run_in_order(
    commands: list[Callable[[str], list[str]]], files: list[Path]
) -> list[Measurement]:
    """On a new folder of links and an empty cache, so that no tool finds what it wrote before."""
    with (
        tempfile.TemporaryDirectory(dir=files[0].parents[1]) as folder,
        tempfile.TemporaryDirectory() as cache,
    ):
        for file in files:
            os.link(file, Path(folder, file.name))
        return [measure(command(folder), cache) for command in commands]


def verify(capture: Capture, files: list[Path]) -> None:
    """A fast wrong answer is worth nothing: compare with the times that the builder wrote."""
    command = [XTRACE, "summarize", "--format", "json", *map(str, files)]
    uncached = os.environ | {"XTRACE_CACHE": "0"}
    if capture.shape == "dump":
        command[1:2] = ["table", "programs"]
    report = json.loads(
        subprocess.run(command, env=uncached, check=True, capture_output=True).stdout
    )
    if capture.shape == "dump":
        if len(report) != capture.size:
            raise SystemExit(f"{capture}: xtrace lists {len(report)} programs")
        return
    found = sum(module["self_us"] for module in report["modules"])
    expected = sum(
        float(file.with_name(f"total-{file.name.split('.')[0]}").read_text()) for file in files
    )
    if abs(found - expected) > 1e-9 * expected or report["cores_found"] != 8 * capture.hosts:
        raise SystemExit(f"{capture}: xtrace reports {found} us of op time, not {expected}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=Path(__file__).with_name("data"))
    parser.add_argument("--only", default="", help="only captures whose name has this pattern")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--xprof-rs", default=shutil.which("xprof-rs"))
    options = parser.parse_args()
    tools: dict[str, Callable[[str], list[str]]] = {
        "xtrace": lambda folder: [XTRACE, "summarize", folder],
        "xtrace again": lambda folder: [XTRACE, "summarize", folder, "--module", "mlp"],
        "XProf": lambda folder: [sys.executable, "-c", XPROF, folder],
        "import pandas": lambda folder: [sys.executable, "-c", "import pandas"],
    }
    if options.xprof_rs:
        tools["xprof-rs"] = lambda folder: [options.xprof_rs, "get_hlo_stats", folder]
        tools["xprof-rs kernels"] = lambda folder: [options.xprof_rs, "get_kernel_stats", folder]

    print("| Capture | Tool | Seconds | CPU seconds | Peak MB | xtrace's time | xtrace's memory |")
    print("|---|---|---:|---:|---:|---:|---:|")
    help_seconds = median(measure([XTRACE, "--help"]).seconds for _ in range(options.repeats))
    print(f"| `--help` | xtrace | {help_seconds:.2f} | | | | |")
    for name, capture in CAPTURES.items():
        if not re.search(options.only, name):
            continue
        files = build(capture, options.data)
        verify(capture, files)
        runs = {tool: [] for tool in ("xtrace", *PEERS.get(name, ())) if tool in tools}
        for _ in range(options.repeats):
            for tool, found in runs.items():
                first = [tools["xtrace"]] if tool == "xtrace again" else []
                found.append(run_in_order([*first, tools[tool]], files)[-1])
        results = {
            tool: Measurement(*map(median, zip(*found, strict=True)))
            for tool, found in runs.items()
        }
        ours = results["xtrace"]
        for tool, (seconds, cpu_seconds, megabytes) in results.items():
            ratios = f"{ours.seconds / seconds:.3f}x | {ours.megabytes / megabytes:.2f}x"
            cells = f"{name} | {tool} | {seconds:.2f} | {cpu_seconds:.2f} | {megabytes:.0f}"
            print(f"| {cells} | {'|' if tool == 'xtrace' else ratios} |", flush=True)


if __name__ == "__main__":
    main()
