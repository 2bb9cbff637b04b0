"""Writes `released-0.1.0/`: a recording, and all that xtrace 0.1.0 reports and exports of it.

Run it on Linux, in an environment that has jax and that release of xtrace:

    python tests/api/make_released.py
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import xtrace

FOLDER = Path(__file__).resolve().with_name("released-0.1.0")
EXPORTS = {
    "csv": "csv",
    "parquet": "parquet",
    "xplane": "xplane",
    "html": "report.html",
    "perfetto": "timeline.json.gz",
}


def loss_of(weights, x):
    for name, weight in weights.items():
        with jax.named_scope(name):
            x = jnp.tanh(x @ weight)
    return x.sum()


@jax.jit
def train_step(weights, x):
    grads = jax.grad(loss_of)(weights, x)
    with jax.named_scope("optimizer"):
        return {name: weights[name] - 0.01 * grads[name] for name in weights}


def record(logdir):
    x = np.ones((128, 128), np.float32)
    weights = jax.block_until_ready(train_step({"encoder": x, "head": x}, x))
    weights = jax.block_until_ready(train_step(weights, x))
    with xtrace.record(logdir):
        for step in range(4):
            with jax.profiler.StepTraceAnnotation("train", step_num=step):
                weights = jax.block_until_ready(train_step(weights, x))


def command(*arguments):
    run = [sys.executable, "-m", "xtrace_cli", *arguments]
    return subprocess.run(run, cwd=FOLDER, check=True, stdout=subprocess.PIPE).stdout


if __name__ == "__main__":
    assert xtrace.__version__ == "0.1.0", "these files must come from the release"
    # Source locations lose this machine's folders. On one core, matmuls are timed whole.
    jax.config.update("jax_hlo_source_file_canonicalization_regex", r"^.*/")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    shutil.rmtree(FOLDER, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        record(scratch)
        shutil.copytree(scratch, FOLDER / "logs")
    (FOLDER / "reports").mkdir()
    for name, paths in {"summarize": ["logs"], "check": ["logs"], "diff": ["logs", "logs"]}.items():
        (FOLDER / f"reports/{name}.json").write_bytes(command(name, *paths, "--format", "json"))
    for to, name in EXPORTS.items():
        command("export", "logs", "--to", to, "-o", f"exports/{name}")
