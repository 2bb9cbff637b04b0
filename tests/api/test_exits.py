"""Status 1 means a failed gate and nothing else."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest

import xtrace
from builders import job
from xtrace.exports import FORMATS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices and paths")
COMMAND = [sys.executable, "-m", "xtrace_cli"]


@pytest.fixture
def capture(tmp_path):
    return job().write(tmp_path / "host.xplane.pb")


@pytest.mark.parametrize("arguments", [["--help"], ["check", "--log", os.devnull, "--format=json"]])
def test_a_full_disk_and_a_closed_pipe(arguments):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, *arguments], stdout=full, stderr=subprocess.PIPE)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, b"No space left" in line) == (2, True)
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_bug_is_no_failed_gate(cli, capture, monkeypatch):
    monkeypatch.setattr("xtrace.api.loading.combine", lambda captures: {}["slip"])
    result = cli("check", capture)
    assert (result.exit_code, "KeyError: 'slip'" in result.stderr) == (70, True)


@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9"), "~x"])
def test_odd_paths_can_be_read_and_written(cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    job().write(tmp_path / name / f"{name}.xplane.pb")
    assert xtrace.load(f"./{name}", run=name).cores_found == 1
    for command in (["summarize"], ["check", "--format=json"], ["table", "cores"]):
        assert cli(*command, f"./{name}").exit_code == 0
    for to in FORMATS:
        result = cli("export", f"./{name}", "--to", to, "-o", f"./{name}-out/{name}-{to}")
        assert result.exit_code == 0, result.stderr
        assert (tmp_path / f"{name}-out/{name}-{to}").exists()


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_hidden_folder(cli, capture, tmp_path, monkeypatch, ending):
    def write(trace, about, folder):
        (folder / "ops.csv").write_text("half")
        assert callable(signal.getsignal(number))  # or the next line would end the tests
        signal.raise_signal(number)

    number = getattr(signal, ending)
    before = signal.signal(number, signal.SIG_DFL)
    monkeypatch.setattr("xtrace.exports.csv.write", write)
    result = cli("export", capture, "--to", "csv", "-o", tmp_path / "out")
    assert signal.signal(number, before) == signal.SIG_DFL
    assert (result.exit_code, list(tmp_path.iterdir())) == (128 + number, [capture])


def test_a_scheduler_without_workers(cli, capture, monkeypatch):
    class Client:
        def __init__(self, *_, **__):
            pass

        def wait_for_workers(self, *_, **__):
            raise asyncio.TimeoutError

        def close(self):
            pass

    monkeypatch.setattr(pytest.importorskip("distributed"), "Client", Client)
    monkeypatch.setattr(asyncio, "TimeoutError", type("As in Python 3.10", (Exception,), {}))
    result = cli("check", capture, "--scheduler", "tcp://127.0.0.1:1")
    assert (result.exit_code, "has no workers" in result.stderr) == (2, True)
