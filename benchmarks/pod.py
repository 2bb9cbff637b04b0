"""Measures the peak memory of `summarize` on a pod, without the disk or the time that one takes.

    python benchmarks/pod.py [--data FOLDER] [--shape tpu-uneven] [--megabytes 1000] [--hosts 64 256]

The hosts are hard links to one capture. The first and the last are really read, so the peak holds
a scan on top of all the others' tables. Each host gets its own copy of the reduced tables, through
pickle as from a worker, so no times are shared between hosts. It also gets its own name and core
ids, and lists its ops in its own order. Everything after that runs as usual.
"""

from __future__ import annotations

import argparse
import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from compare import Capture, build

CORES = 8


class Pod:
    """Stands in for the reduction of each host."""

    def __init__(self, hosts: int, reduce) -> None:
        self.hosts, self.reduce, self.done, self.reply = hosts, reduce, 0, b""

    def __call__(self, files, threads, names):
        import numpy as np

        if self.done in (0, self.hosts - 1):
            self.reply = pickle.dumps(self.reduce(files, threads, names)._replace(opened=None))
        outcome = pickle.loads(self.reply)
        summary, ops = outcome.summary, outcome.summary.ops
        summary.blob, summary.hostname = files.blobs[0], f"worker-{self.done}"
        summary.digest = (*summary.digest[:2], self.done)
        summary.base_ops = ops.take(np.roll(np.arange(len(ops)), self.done))
        planes = {}
        for core in summary.cores:
            core.device = core.device._replace(global_id=self.done * CORES + core.device.ordinal)
            core.op_rows = (core.op_rows + self.done) % len(ops)
            core.pack(planes)
        self.done += 1
        return outcome


def measure(capture: Path, hosts: int) -> None:
    import xtrace
    from xtrace.store import reading

    pod = Pod(hosts, reading._reduce_and_pack)
    with tempfile.TemporaryDirectory(dir=capture.parents[1]) as folder:
        os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
        for host in range(hosts):
            os.link(capture, Path(folder, f"worker-{host}.xplane.pb"))
        time.sleep(0.1)  # a file that has only just changed is not cached
        with mock.patch.object(reading, "_reduce_and_pack", pod):
            trace = xtrace.load(folder)
        began = time.process_time()
        str(trace.summary())
        seconds = time.process_time() - began
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        if len(trace.cores()) != hosts * CORES:
            raise SystemExit(f"{len(trace.cores())} cores were found, not {hosts * CORES}")
    size, reply = capture.stat().st_size / 1e6, len(pod.reply) / 1e6
    print(f"| {hosts} | {size:.0f} | {reply:.2f} | {peak:.0f} | {seconds:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=Path(__file__).with_name("data"))
    parser.add_argument("--shape", choices=["tpu", "tpu-uneven", "tpu-wide"], default="tpu-uneven")
    parser.add_argument("--megabytes", type=int, default=1000, help="of each host's capture")
    parser.add_argument("--hosts", type=int, nargs="+", default=[64, 256])
    parser.add_argument("--capture", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.capture:
        measure(options.capture, options.hosts[0])
        return
    (capture,) = build(Capture(options.shape, options.megabytes), options.data)
    print("| Hosts | MB of capture each | MB of tables each | Peak MB | CPU seconds of analysis |")
    print("|---:|---:|---:|---:|---:|", flush=True)
    for hosts in options.hosts:  # a process for each, since a peak never falls
        own = ["--capture", str(capture), "--hosts", str(hosts)]
        subprocess.run([sys.executable, __file__, *sys.argv[1:], *own], check=True)


if __name__ == "__main__":
    main()
