"""Runs the programs in `programs/`. A framework's profiler and runtime are process-wide."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest

import xtrace

PROGRAMS = Path(__file__).parent / "programs"
TIMEOUT_S = 600
INHERITED_SETTINGS = ("XLA_", "JAX_", "PJRT_", "RANK", "WORLD_SIZE")


@dataclass
class Results:
    """What a program left: a logdir for each scenario, and what each rank observed in it."""

    folder: Path

    def logdir(self, scenario: str, rank: int = 0) -> Path:
        self.facts(scenario, rank)
        return self.folder / scenario

    def facts(self, scenario: str, rank: int = 0) -> dict:
        facts = json.loads((self.folder / f"{scenario}.{rank}.json").read_text())
        if "traceback" in facts:
            pytest.fail(facts["traceback"], pytrace=False)
        return facts

    def manifests(self, scenario: str) -> list[dict]:
        paths = sorted(self.logdir(scenario).rglob("*.xtrace.json"))
        return [json.loads(path.read_text()) for path in paths]

    def trace(self, scenario: str):
        return xtrace.load(self.logdir(scenario))

    def modules(self, scenario: str):
        return self.trace(scenario).modules().set_index("module")


def environment(**variables: str) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(INHERITED_SETTINGS)}
    # torch-xla links libpython, which a pyenv or uv Python keeps off the loader's path.
    libraries = [sysconfig.get_config_var("LIBDIR"), os.environ.get("LD_LIBRARY_PATH")]
    return {
        **inherited,
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
        "JAX_PLATFORMS": "cpu",
        "PJRT_DEVICE": "CPU",
        "TPU_SKIP_MDS_QUERY": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        **variables,
    }


@pytest.fixture(scope="session")
def launch(tmp_path_factory):
    def run(program: str, ranks: int = 1, **variables: str) -> Results:
        folder = tmp_path_factory.mktemp(program)
        logs = [folder / f"rank{rank}.log" for rank in range(ranks)]
        processes = []
        try:
            for rank, log in enumerate(logs):
                with log.open("w") as output:
                    process = subprocess.Popen(
                        [sys.executable, PROGRAMS / f"{program}.py", folder],
                        env=environment(RANK=str(rank), WORLD_SIZE=str(ranks), **variables),
                        stdout=output,
                        stderr=subprocess.STDOUT,
                    )
                processes.append(process)
            for process, log in zip(processes, logs, strict=True):
                assert process.wait(TIMEOUT_S) == 0, log.read_text()
        finally:
            for process in processes:
                process.kill()
                process.wait()
        return Results(folder)

    return run


@pytest.fixture(scope="session")
def run_isolated():
    """Runs a program in a network namespace of its own, and returns the JSON that it prints."""
    if not shutil.which("unshare"):
        pytest.skip("there is no `unshare`, and real profiler servers listen on every interface")
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    trial = subprocess.run([*unshare, "true"], capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"no private network namespace can be had: {trial.stderr.strip()}")

    def run(program: str, *arguments: object):
        result = subprocess.run(
            [*unshare, sys.executable, PROGRAMS / f"{program}.py", *arguments],
            env=environment(OUTER_NETWORK=os.readlink("/proc/self/ns/net")),
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        )
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run
