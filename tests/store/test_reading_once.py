"""Files, downloads and archives are gone through once, however often their captures are read."""

import builtins
import gc
import pickle
import shutil
import tarfile
import tempfile
import threading
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import xtrace
from builders import job
from xtrace.inputs import readers
from xtrace.inputs.sources import remote


@pytest.fixture
def pod(tmp_path):
    for host in range(3):
        space = job([host], f"h{host}", steps=40)
        space.write(tmp_path / f"logs/plugins/profile/run/h{host}.xplane.pb")
    return tmp_path / "logs"


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return tmp_path / "temporary"


@pytest.mark.parametrize("path", ["logs", "logs/", "logs/plugins/profile/run/h0.xplane.pb"])
def test_a_web_server_sends_each_capture_once(pod, served, temporary, monkeypatch, path):
    monkeypatch.setattr(remote, "BLOCK_BYTES", 100)
    address, sent = served
    trace = xtrace.load(f"{address}/{path}")
    hosts = 1 if path.endswith(".pb") else 3
    assert len(trace.events()) == len(trace.select(step=range(40)).events()) == 80 * hosts
    captures = [name for name in sent if name.endswith(".pb")]
    assert len(captures) == len(set(captures)) == hosts
    del trace
    gc.collect()
    assert list(temporary.iterdir()) == []


def test_a_web_page_is_called_one(tmp_path, served):
    (tmp_path / "login.html").write_text("<!DOCTYPE html><p>Sign in")
    with pytest.raises(xtrace.XtraceError, match="it is a web page"):
        xtrace.load(f"{served[0]}/login.html")


@pytest.mark.parametrize(
    ("kind", "owner", "opener"), [("gztar", tarfile, "open"), ("zip", zipfile, "ZipFile")]
)
def test_an_archive_is_gone_through_once(pod, tmp_path, monkeypatch, kind, owner, opener):
    archive = shutil.make_archive(str(tmp_path / "packed"), kind, pod)
    calls, original = [], getattr(owner, opener)
    monkeypatch.setattr(owner, opener, lambda *a, **k: calls.append(a) or original(*a, **k))
    assert (len(xtrace.load(archive).events()), len(calls)) == (240, 1)


def test_a_worker_without_the_copy_reads_the_archive(pod, tmp_path, temporary):
    from xtrace.inputs.sources.listing import list_source

    blobs = list_source(shutil.make_archive(str(tmp_path / "packed"), "gztar", pod)).blobs
    sent = pickle.dumps(blobs[0])
    returned = pickle.loads(sent)
    del blobs
    gc.collect()
    assert returned.copy.is_filled
    del returned
    gc.collect()
    assert list(temporary.iterdir()) == []
    assert pickle.loads(sent).open().data == (pod / "plugins/profile/run/h0.xplane.pb").read_bytes()


@pytest.mark.parametrize(
    "command",
    [
        "summarize jax-cuda",
        "summarize built-tpu-8core --step 1",
        "advise built-tpu-compiled",
        "memory jax-cuda",
        "diff jax-cuda jax-cuda-graphs",
    ],
)
def test_a_command_opens_each_file_once(samples, cli, monkeypatch, command):
    opened, original = Counter(), open

    def counting(file, *arguments, **options):
        if ".xplane.pb" in str(file):
            opened[file] += 1
        return original(file, *arguments, **options)

    monkeypatch.chdir(samples)
    monkeypatch.setattr(builtins, "open", counting)
    assert cli(*command.split()).exit_code == 0
    assert list(opened.values()) == [1] * (2 if command.startswith("diff") else 1)


def test_whatever_goes_back_to_the_events_does_so_on_the_workers(pod, monkeypatch):
    def tables(trace):
        chosen = [trace.select(step=[3, 4]), trace.select(series=trace.series().series[0])]
        return [*(t.modules() for t in chosen), trace.step_modules(), trace.events()]

    expected, threads, read = tables(xtrace.load(pod)), [], readers.read
    with ThreadPoolExecutor(1, "worker") as pool:
        trace = xtrace.load(pod, executor=pool)
        monkeypatch.setattr(
            readers, "read", lambda b: threads.append(threading.current_thread().name) or read(b)
        )
        found = tables(trace)
    assert set(threads) == {"worker_0"} and len(threads) == 3 * len(expected)
    assert all(table.equals(other) for table, other in zip(found, expected, strict=True))
