"""Whatever the profiler writes reaches the logdir, and a bad logdir is found before it starts."""

from __future__ import annotations

import json
import socket
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from xtrace.recording import Recording, RecordingError, RecordingWarning, boards, runs
from xtrace.recording.framework import Process
from xtrace.recording.logdir import Logdir


class Profiler:
    """Writes the given files when it stops, and then raises `error`."""

    name = "jax"

    def __init__(self, files, error=None):
        self.files, self.error, self.folder = files, error, None

    def process(self):
        return Process(0, 1, [0], {})

    def launch_pending(self):
        pass

    def wait(self):
        pass

    def start(self, folder):
        self.folder = Path(folder)

    def stop(self):
        for name, data in self.files.items():
            path = self.folder / "plugins/profile" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        if self.error:
            raise self.error


@pytest.fixture(autouse=True)
def one_host(monkeypatch, tmp_path):
    monkeypatch.setattr(socket, "gethostname", lambda: "host")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def record(location, profiler):
    Recording(profiler, Logdir(location)).start().stop()


def saved(logdir):
    files = [path for path in logdir.rglob("*") if path.is_file()]
    return {path.name: path.read_bytes() for path in files if path.name != "host.xtrace.json"}


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ({"a.b.xplane.pb": b"x", "a.b.trace.json.gz": b"j"}, {"host.xplane.pb": b"x"}),
        ({"a.xplane.riegeli": b"r"}, {"host.xplane.riegeli": b"r"}),
        ({"a.trace.json.gz": b"j"}, {"host.trace.json.gz": b"j"}),
        ({"a.new": b"n"}, {"host.a.new": b"n"}),
        (
            {"a.xplane.pb": b"", "a.trace.json.gz": b"j"},
            {"host.xplane.pb": b"", "host.trace.json.gz": b"j"},
        ),
        (
            {"a.xplane.pb": b"x", "b.trace.json.gz": b"j", "dump/log": b"l"},
            {"host.xplane.pb": b"x", "host.trace.json.gz": b"j", "host.log": b"l"},
        ),
        (
            {"1/a.xplane.pb": b"1", "2/a.xplane.pb": b"2"},
            {"host.xplane.pb": b"1", "host.2.xplane.pb": b"2"},
        ),
    ],
)
def test_every_file_is_kept(tmp_path, written, kept):
    profiler = Profiler(written)
    record(tmp_path / "logs", profiler)
    assert saved(tmp_path / "logs") == kept
    assert not profiler.folder.exists()


def test_empty_capture_is_kept_with_a_warning(tmp_path):
    with pytest.warns(RecordingWarning, match="empty"):
        record(tmp_path / "logs", Profiler({"a.xplane.pb": b""}))
    assert saved(tmp_path / "logs") == {"host.xplane.pb": b""}


@pytest.mark.parametrize("error", [RuntimeError("no space"), OSError("no space")])
def test_files_outlive_a_failed_stop(tmp_path, error):
    with pytest.raises(RecordingError, match=r"no space.*logs/plugins/profile"):
        record(tmp_path / "logs", Profiler({"a.xplane.pb": b"x", "a.trace.json.gz": b"j"}, error))
    assert saved(tmp_path / "logs") == {"host.xplane.pb": b"x", "host.trace.json.gz": b"j"}


def test_files_outlive_a_failed_save(tmp_path):
    profiler = Profiler({"a.xplane.riegeli": b"r"})
    recording = Recording(profiler, Logdir(tmp_path / "logs")).start()
    Path(recording.path).touch()
    with pytest.raises(RecordingError, match=f"Copy it from {profiler.folder}"):
        recording.stop()
    assert saved(profiler.folder) == {"a.xplane.riegeli": b"r"}


def test_url_of_a_file_system_with_folders(tmp_path):
    record(f"local://{tmp_path}/new/logs", Profiler({"a.xplane.pb": b"x"}))
    assert saved(tmp_path / "new/logs") == {"host.xplane.pb": b"x"}


@pytest.fixture(scope="module")
def s3():
    s3fs, moto = pytest.importorskip("s3fs"), pytest.importorskip("moto.server")
    import fsspec

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = {"endpoint_url": f"http://127.0.0.1:{port}", "key": "dummy", "secret": "dummy"}
    server = moto.ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(fsspec.config.conf, "s3", options)
            patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
            yield s3fs.S3FileSystem(**options)
    finally:
        server.stop()


@pytest.fixture
def bucket(s3):
    name = uuid.uuid4().hex
    s3.mkdir(name)
    return name


def test_bucket_gets_the_capture_and_nothing_else(s3, bucket):
    record(f"s3://{bucket}/logs", Profiler({"a.xplane.riegeli": b"r"}))
    capture, manifest = s3.find(bucket)
    assert (s3.cat_file(capture), Path(manifest).name) == (b"r", "host.xtrace.json")


@pytest.mark.parametrize("url", ["s3://mistyped/logs", "s3://mistyped", "s3:///mistyped/logs"])
def test_no_bucket_is_created(s3, url):
    profiler = Profiler({})
    with pytest.raises(RecordingError, match="cannot write there"):
        record(url, profiler)
    assert "mistyped" not in s3.ls("", refresh=True)
    assert profiler.folder is None


def test_missing_permission_is_found_before_the_profiler_starts(s3, bucket):
    denial = {
        "Effect": "Deny",
        "Principal": "*",
        "Action": "s3:PutObject",
        "Resource": f"arn:aws:s3:::{bucket}/*",
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [denial]})
    s3.call_s3("put_bucket_policy", Bucket=bucket, Policy=policy)
    profiler = Profiler({})
    with pytest.raises(RecordingError, match="cannot write there"):
        record(f"s3://{bucket}/logs", profiler)
    assert profiler.folder is None


def test_ranks_that_race_agree_through_a_bucket(bucket):
    def join(rank):
        return runs.join(Logdir(f"s3://{bucket}/logs").board(), rank)

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(join, range(3)))) == 1


def test_rank_that_is_behind_joins_runs_in_order_through_a_url(monkeypatch):
    monkeypatch.setattr(boards, "_RIVALS_ARRIVE_S", 0)
    board = Logdir(f"memory://{uuid.uuid4().hex}").board()
    ahead = [runs.join(board, 0), runs.join(board, 0)]
    assert ahead[0] != ahead[1]
    assert [runs.join(board, 1), runs.join(board, 1)] == ahead


def test_a_folder_that_appears_while_it_is_listed_is_no_claim(monkeypatch):
    monkeypatch.setattr(boards, "_RIVALS_ARRIVE_S", 0)
    board = Logdir(f"memory://{uuid.uuid4().hex}").board()
    # What s3fs gives if a rival writes between its listing and its look at the path.
    find = board._fs.find
    monkeypatch.setattr(board._fs, "find", lambda folder: find(folder) or [folder])
    assert [board.claim("run", "first"), board.claim("run", "second")] == ["first", "first"]
