"""A capture outlives Ctrl-C and SIGTERM, and a failed save leaves the logdir as it was."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import pytest
from test_record_saving import Profiler, record

import xtrace
from builders import job
from xtrace.recording import RecordingError

PROGRAM = Path(__file__).parent / "programs/terminated.py"
KILLED = -signal.SIGTERM


@pytest.fixture(autouse=True)
def as_in_a_terminal(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize(
    ("way", "status", "printed"),
    [
        ("by_default", KILLED, ""),
        ("twice", KILLED, ""),
        ("while_stopping", KILLED, ""),
        ("on_another_thread", KILLED, ""),
        ("stuck_in_native_code", KILLED, ""),
        ("with_a_handler", 0, "saved on"),
        ("with_a_handler_that_stops_and_exits", 3, "saved"),
        ("with_a_handler_in_c", signal.SIGTERM, ""),
        ("with_a_handler_in_c_and_afterwards", signal.SIGTERM, ""),
        ("with_a_handler_that_is_set_inside", 0, "saved"),
        ("with_a_handler_that_calls_ours", 0, "saved"),
        ("with_a_dump_of_the_stacks", 0, "saved"),
        ("with_an_event_loop", 0, "saved"),
        ("ignored", 0, "unsaved"),
        ("in_a_child", 0, "-15 unsaved"),
    ],
)
def test_sigterm_saves_the_capture_and_then_acts_as_it_would_have(way, status, printed, tmp_path):
    result = subprocess.run(
        [sys.executable, PROGRAM, tmp_path / "logs", way],
        env={**os.environ, "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=50,
    )
    assert (result.returncode, result.stdout.split()) == (status, printed.split()), result.stderr
    (capture,) = tmp_path.rglob("*.xplane.pb")
    assert capture.is_relative_to(tmp_path / "logs")
    assert ("most recent call" in result.stderr) == (way == "with_a_dump_of_the_stacks")
    if status == KILLED:
        assert f"the capture is in {capture.parent}" in result.stderr


def pressing_ctrl_c_in(monkeypatch, owner, name, times):
    original = getattr(owner, name)

    def interrupted(*arguments):
        for _ in range(times):
            signal.raise_signal(signal.SIGINT)
        return original(*arguments)

    monkeypatch.setattr(owner, name, interrupted)


@pytest.mark.parametrize("place", [(Profiler, "stop"), (shutil, "copyfile")])
def test_ctrl_c_waits_until_the_capture_is_saved(place, monkeypatch, tmp_path, capsys):
    pressing_ctrl_c_in(monkeypatch, *place, times=1)
    with pytest.raises(KeyboardInterrupt):
        record(tmp_path / "logs", Profiler({"a.xplane.pb": b"x"}))
    (capture,) = tmp_path.rglob("*.xplane.pb")
    assert capture.is_relative_to(tmp_path / "logs")
    assert f"the capture is in {capture.parent}" in capsys.readouterr().err
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_second_ctrl_c_says_where_the_capture_is(monkeypatch, tmp_path, capsys):
    pressing_ctrl_c_in(monkeypatch, shutil, "copyfile", times=2)
    profiler = Profiler({"a.xplane.pb": b"x"})
    with pytest.raises(KeyboardInterrupt):
        record(tmp_path / "logs", profiler)
    assert f"Copy it from {profiler.folder}" in capsys.readouterr().err
    assert [path.read_bytes() for path in profiler.folder.rglob("*.pb")] == [b"x"]
    assert not list(tmp_path.glob("logs/plugins/profile/*"))


def test_a_full_disk_leaves_the_logdir_as_it_was(monkeypatch, tmp_path):
    logdir, files = tmp_path / "logs", {"a.xplane.pb": job().to_bytes()}
    record(logdir, Profiler(files))
    before = set(logdir.rglob("*"))

    def copy_half(source, target):
        Path(target).write_bytes(source.read_bytes()[:200])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", copy_half)
    with pytest.raises(RecordingError, match=r"No space.*Copy it from"):
        record(logdir, Profiler(files))
    assert set(logdir.rglob("*")) == before


def test_what_a_killed_writer_left_hides_no_run(tmp_path):
    logdir, data = tmp_path / "logs", job().to_bytes()
    record(logdir, Profiler({"a.xplane.pb": data}))
    (whole,) = logdir.glob("plugins/profile/*")
    later = shutil.copytree(whole, whole.with_name("2999_01_01_00_00_00"))
    shutil.copytree(later, logdir / ".xtrace-k1ll3d_0/new/out/plugins/profile" / later.name)
    next(later.glob("*.pb")).unlink()
    (later / ".host.part").write_bytes(data[: len(data) // 2])
    trace = xtrace.load(logdir)
    assert xtrace.runs(logdir) == [trace.run] == [whole.name]
    assert trace.findings().empty
    assert any(f"Passed over {later}: there is no capture" in note for note in trace.notes)


def test_no_error_holds_the_password_of_a_logdir(monkeypatch):
    from fsspec.implementations.memory import MemoryFileSystem

    def fail(_, *paths, **__):
        raise OSError(f"cannot write {paths}")

    monkeypatch.setattr(MemoryFileSystem, "put_file", fail)
    password = "hunter2"
    for scheme in ("nosuch", "memory"):
        with pytest.raises(RecordingError, match=f"{scheme}://host/logs: ") as raised:
            record(f"{scheme}://me:{password}@host/logs", Profiler({"a.xplane.pb": b"x"}))
        assert password not in "".join(traceback.format_exception(raised.value))
