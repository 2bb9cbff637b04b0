"""The cache changes no figure, serves nothing stale, and is never needed."""

import errno
import os
import pickle
import shutil
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import xtrace
from builders import codes, job
from xtrace.base import cache_folder, packed
from xtrace.base.cache_folder import CacheFolder
from xtrace.base.shelf import Shelved
from xtrace.inputs import readers
from xtrace.inputs.sources import blob, remote
from xtrace.store import cache, reading

MB = 1 << 20


@pytest.fixture
def folder(tmp_path_factory, monkeypatch):
    """The cache's own, with every reading slow enough to be kept."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    monkeypatch.delenv("XTRACE_CACHE")
    monkeypatch.setattr(cache, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(cache, "_LEAST_LOCAL_BYTES", 0)
    monkeypatch.setattr(cache_folder, "_CLOCK_TICK_NS", -1)
    return home / "xtrace"


@pytest.fixture
def reads(monkeypatch):
    names, read = [], readers.read
    monkeypatch.setattr(readers, "read", lambda blob: names.append(blob.file_name) or read(blob))
    return names


def write_pod(path, times=(30, 31, 32)):
    for host, mlp in enumerate(times):
        space = job([host], f"h{host}", mlp=mlp, groups=f"[1,{len(times)}]<=[{len(times)}]")
        space.write(path / f"h{host}.xplane.pb")
    return path


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def assert_same(trace, expected, selection=None):
    trace, expected = (each.select(**selection or {}) for each in (trace, expected))
    assert repr(trace.summary().record()) == repr(expected.summary().record())
    for name in xtrace.TABLES:
        pd.testing.assert_frame_equal(trace.table(name), expected.table(name), check_exact=True)


def uncached(*arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XTRACE_CACHE", "0")
        return xtrace.load(*arguments, **options)


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.integers(1, 59), min_size=1, max_size=3),
    st.sampled_from([{}, {"step": 1}, {"module": "mlp", "core": 0}]),
    st.integers(1, 3),
)
def test_no_figure_depends_on_the_cache_or_on_who_filled_it(
    folder, reads, tmp_path_factory, times, selection, workers
):
    pod = write_pod(tmp_path_factory.mktemp("pod"), times)
    with ThreadPoolExecutor(workers) as pool:
        xtrace.load(pod, executor=pool if workers > 1 else None)
    reads.clear()
    trace = xtrace.load(pod)
    assert reads == []
    assert_same(trace, uncached(pod), selection)


@pytest.mark.parametrize("name", ["jax-cuda", "torch-annotated"])
def test_real_captures_come_back_whole(folder, reads, samples, name):
    first = xtrace.load(samples / name)
    second = xtrace.load(samples / name)
    assert len(reads) == 1
    assert_same(second, first)


def test_processes_fill_it_at_once_and_another_finds_it(folder, reads, tmp_path):
    pod = write_pod(tmp_path)
    script = (
        "import sys, xtrace; from xtrace.store import cache\n"
        "cache._LEAST_SECONDS = cache._LEAST_LOCAL_BYTES = 0\n"
        "xtrace.load(sys.argv[1], jobs=int(sys.argv[2]))"
    )
    started = [subprocess.Popen([sys.executable, "-c", script, pod, jobs]) for jobs in "12"]
    assert [process.wait(120) for process in started] == [0, 0]
    trace = xtrace.load(pod)
    assert (reads, len(files_in(folder))) == ([], 1)
    assert_same(trace, uncached(pod))


def test_a_file_that_changed_under_its_old_size_and_time_is_read_again(folder, tmp_path):
    path = job(mlp=40).write(tmp_path / "h.xplane.pb")
    before = path.stat()
    assert xtrace.load(path).modules().total_us[0] == 240
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        job(mlp=41).write(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert xtrace.load(path).modules().total_us[0] == 244


def test_a_file_that_changes_as_it_is_read_or_just_before_is_not_kept(
    folder, tmp_path, monkeypatch
):
    path = job().write(tmp_path / "h.xplane.pb")
    xtrace.load(path, progress=lambda done, _: done and os.utime(path, (1, 1)))
    monkeypatch.setattr(cache_folder, "_CLOCK_TICK_NS", 10**12)
    xtrace.load(path)
    assert files_in(folder) == []


def test_other_options_hosts_and_source_have_their_own_entries(
    folder, reads, tmp_path, monkeypatch
):
    pod = write_pod(tmp_path, [30])
    xtrace.load(pod)
    xtrace.load(pod, names="scopes")
    monkeypatch.setattr("xtrace.api.loading._LEAST_QUICK_BYTES", 0)
    xtrace.memory_report(pod)
    assert len(reads) == 3
    assert xtrace.load(pod, expect_cores=5).cores_expected == 5 and len(reads) == 3
    monkeypatch.setattr(cache, "_source_stamp", lambda: ["another version"])
    xtrace.load(pod)
    job([1], "h1").write(pod / "h1.xplane.pb")
    assert (xtrace.load(pod).cores_found, len(reads)) == (2, 6)


def test_a_capture_that_failed_is_tried_again(folder, reads, tmp_path, monkeypatch):
    pod, read = write_pod(tmp_path), readers.read

    def failing(file):
        if file.file_name == "h1.xplane.pb":
            raise MemoryError
        return read(file)

    with monkeypatch.context() as patch:
        patch.setattr(readers, "read", failing)
        assert "damaged-capture" in codes(xtrace.load(pod))
    reads.clear()
    traces = xtrace.load(pod), xtrace.load(pod)
    assert reads == ["h1.xplane.pb"]
    assert_same(traces[1], uncached(pod))


@pytest.mark.parametrize("damage", ["cut", "flipped", "empty", "writable"])
def test_a_doubtful_entry_is_replaced_and_never_unpickled(folder, tmp_path, monkeypatch, damage):
    pod = write_pod(tmp_path)
    expected = xtrace.load(pod).modules()
    (entry,) = files_in(folder)
    whole = entry.read_bytes()
    if damage == "writable":
        entry.chmod(0o666)
    else:
        flipped = whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:]
        entry.write_bytes({"cut": whole[:999], "flipped": flipped, "empty": b""}[damage])
    with monkeypatch.context() as patch:
        patch.delattr(pickle, "load")
        assert xtrace.load(pod).modules().equals(expected)
    monkeypatch.delattr(readers, "read")
    assert xtrace.load(pod).modules().equals(expected)


def test_it_is_private_and_another_users_is_left_alone(folder, reads, tmp_path, monkeypatch):
    pod = write_pod(tmp_path, [30])
    folder.mkdir(0o755)
    xtrace.load(pod)
    modes = {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.rglob("*")]}
    assert modes == {0o700, 0o600}
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    xtrace.load(pod)
    xtrace.load(pod, names="scopes")
    assert (len(reads), len(files_in(folder))) == (3, 1)


@pytest.mark.parametrize("obstacle", ["off", "quick", "no folder", "full disk"])
def test_without_it_everything_works_and_nothing_is_left(folder, tmp_path, monkeypatch, obstacle):
    def fill(value, file):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    if obstacle == "off":
        monkeypatch.setenv("XTRACE_CACHE", "0")
    elif obstacle == "quick":
        monkeypatch.setattr(cache, "_LEAST_SECONDS", 1000)
    elif obstacle == "no folder":
        monkeypatch.setenv("XDG_CACHE_HOME", f"{os.devnull}/cache")
    else:
        monkeypatch.setattr(cache, "_write", fill)
    assert xtrace.load(write_pod(tmp_path)).cores_found == 3
    assert files_in(folder) == []


def test_the_least_recently_used_go_and_those_in_use_stay(folder):
    small = CacheFolder("small", 3 * MB)

    def keep(key, size=MB):
        return small.keep(key, lambda file: file.write(bytes(size)))

    def has(key):
        return (folder / "small" / cache_folder._file_name(key)).exists()

    assert [keep(key) for key in "abcd"] == [True, True, True, False]
    for hours, key in enumerate("cba", 2):
        then = time.time() - 3600 * hours
        os.utime(folder / "small" / cache_folder._file_name(key), (then, then))
    small.open("a").close()
    assert keep("d") and not keep("e", 4 * MB)
    assert (list(filter(has, "abcde")), len(files_in(folder))) == (["a", "c", "d"], 3)


def aged(*paths, seconds=100):
    for path in paths:
        os.utime(path, (time.time() - seconds,) * 2)


@pytest.mark.parametrize("path", ["pod", "pod/h0.xplane.pb", "pod.tar.gz"])
def test_a_remote_run_is_fetched_once_until_it_changes(folder, served, tmp_path, monkeypatch, path):
    monkeypatch.setattr(remote, "BLOCK_BYTES", 100)
    address, sent = served

    def publish(times, seconds):
        archive = shutil.make_archive(tmp_path / "pod", "gztar", write_pod(tmp_path / "pod", times))
        aged(archive, *(tmp_path / "pod").iterdir(), seconds=seconds)

    def look():
        sent.clear()
        trace = xtrace.load(f"{address}/{path}").select(step=1, core=0, module="mlp")
        return trace.modules().total_us[0], any(name.endswith((".pb", ".gz")) for name in sent)

    publish([30, 31], 100)
    assert [look(), look()] == [(30, True), (30, False)]
    publish([35, 31], 50)
    assert [look(), look()] == [(35, True), (35, False)]
    for file in files_in(folder):
        file.write_bytes(file.read_bytes()[:50])
    assert look() == (35, True)


def test_a_remote_file_without_a_trustworthy_version_is_not_kept():
    now = time.time()
    assert remote._version({"ETag": "1", "mtime": now}) != remote._version({"ETag": "2"})
    assert remote._version({"ETag": "1", "mtime": now}) and remote._version({"mtime": now - 9})
    assert not any(map(remote._version, ({}, {"Last-Modified": "soon"}, {"mtime": now + 9})))


def test_a_urls_secret_is_not_stored_and_a_large_file_is_still_read(
    folder, served, tmp_path, monkeypatch
):
    aged(job().write(tmp_path / "h.xplane.pb"))
    address, sent = served
    monkeypatch.setattr(blob, "DOWNLOADS", CacheFolder("downloads", 10))
    assert len(xtrace.load(f"{address}/h.xplane.pb?signature=sesame").events()) == 8
    (entry,) = files_in(folder)
    assert len(sent) == 1 and b"sesame" not in entry.read_bytes() + bytes(entry)


@pytest.mark.parametrize("is_disk_full", [False, True])
def test_columns_on_disk_give_the_same_figures(folder, reads, tmp_path, monkeypatch, is_disk_full):
    expected = uncached(write_pod(tmp_path))
    for name in ("_SHORTEST_COLUMN", "_LEAST_SHELVED"):
        monkeypatch.setattr(packed, name, 1)
    monkeypatch.setattr(reading, "_MOST_IN_MEMORY", 1)
    if is_disk_full:
        monkeypatch.setattr(os, "pwrite", lambda *_: 0)
    first, count = xtrace.load(tmp_path), len(reads)
    again = xtrace.load(tmp_path)
    assert len(reads) == count
    shutil.rmtree(folder)
    for trace in (first, again):
        assert_same(trace, expected)
        core = trace._view.merged.captures[1].cores[0]
        planes = [plane for column in core.packed_columns() for plane in column._planes]
        assert any(isinstance(plane, Shelved) for plane in planes) != is_disk_full
        assert pickle.loads(pickle.dumps(planes)) == list(map(bytes, planes))
