"""How ranks agree on a run, and what `record()` does before it needs a framework."""

from __future__ import annotations

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import pytest
from test_record_saving import Profiler

import xtrace
from xtrace.inputs.manifest import Manifest
from xtrace.recording import boards, runs
from xtrace.recording.framework import Process
from xtrace.recording.logdir import Logdir
from xtrace.recording.session import Session


@pytest.fixture
def board(tmp_path):
    return Logdir(tmp_path).board()


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=time.time())
    monkeypatch.setattr(runs, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


def test_ranks_that_race_agree(board):
    with ThreadPoolExecutor(16) as pool:
        rounds = [set(pool.map(lambda rank: runs.join(board, rank), range(16))) for _ in range(3)]
    assert [len(joined) for joined in rounds] == [1, 1, 1]
    assert len({run.name for joined in rounds for run in joined}) == 3


def test_rank_that_is_behind_joins_runs_in_order(board):
    ahead = [runs.join(board, 0), runs.join(board, 0)]
    assert [runs.join(board, 1), runs.join(board, 1)] == ahead


@pytest.mark.parametrize(
    ("ended", "delay", "joins"),
    [(True, 9, True), (True, 11, False), (False, 299, True), (False, 301, False)],
)
def test_old_run_is_not_joined(board, clock, ended, delay, joins):
    first = runs.join(board, 0)
    if ended:
        runs.end(board, first)
    clock.now += delay
    assert (runs.join(board, 1) == first) == joins


@pytest.mark.parametrize("text", ["", "2026_01"])
def test_half_written_announcement_is_passed_over(board, tmp_path, monkeypatch, text):
    monkeypatch.setattr(boards, "_CLAIM_WRITE_S", 0)
    (tmp_path / ".xtrace-runs").mkdir()
    (tmp_path / ".xtrace-runs" / "0").write_text(text)
    assert runs.join(board, 0) == runs.join(board, 1)


def test_ranks_on_one_host_keep_their_own_files(tmp_path):
    logdir = Logdir(tmp_path / "logs[1]::a")
    for rank in (0, 1):
        assert not logdir.await_captures("run", 2, deadline=0)
        profiler = Profiler({"a.xplane.pb": bytes([rank])})
        profiler.process = partial(Process, rank, 2, [rank], {})
        session = Session(profiler, logdir, with_peers=False)
        session.run = runs.RunFolder("run", "id", 0)
        session.finish()
    assert logdir.await_captures("run", 2, deadline=0)
    files = sorted((tmp_path / "logs[1]::a/plugins/profile/run").iterdir())
    assert [path.read_bytes() for path in files[::2]] == [b"\0", b"\1"]
    assert [Manifest.from_bytes(path.read_bytes(), "").rank for path in files[1::2]] == [0, 1]


def test_no_framework_is_imported_or_guessed(tmp_path):
    program = (
        "import sys, xtrace\n"
        "for call in (lambda: xtrace.record('logs'), lambda: xtrace.annotate(None)):\n"
        "    try: call()\n"
        "    except xtrace.XtraceError as error: print(error)\n"
        "print({'jax', 'torch', 'torch_xla'} & set(sys.modules))\n"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    record, annotate, imported = done.stdout.splitlines()
    assert "neither jax nor torch_xla" in record
    assert "has not imported torch_xla" in annotate
    assert imported == "set()"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("both_run", [False, True])
def test_two_frameworks_need_a_choice(tmp_path, monkeypatch, both_run):
    for name, module in {
        "jax": SimpleNamespace(),
        "jax._src.xla_bridge": SimpleNamespace(backends_are_initialized=lambda: both_run),
        "torch_xla": SimpleNamespace(
            _XLAC=SimpleNamespace(_xla_runtime_is_initialized=lambda: both_run)
        ),
    }.items():
        monkeypatch.setitem(sys.modules, name, module)
    with pytest.raises(xtrace.XtraceError, match="framework='jax'"):
        xtrace.record(tmp_path)
    with pytest.raises(xtrace.XtraceError, match="Unknown framework 'tf'"):
        xtrace.record(tmp_path, framework="tf")
