import codecs
import gzip
import json
import shutil
import socket
import tarfile
import zipfile

import pytest

import xtrace
from builders import codes, column, finding, job, load
from xtrace.inputs.readers import chrome_json
from xtrace.inputs.readers.messages import message_class

EXPECTED = {"Net": 240, "Net/mlp": 160, "Net/attn": 80}


def totals(source):
    return column(xtrace.load(source).modules(), "module", "total_us")


def chrome_events():
    """What the profiler writes as JSON for `job()`."""
    events = [{"ph": "M", "pid": 3, "name": "process_name", "args": {"name": "/device:TPU:0"}}]
    for tid, name in ((2, "XLA Modules"), (3, "XLA Ops")):
        events.append(
            {"ph": "M", "pid": 3, "tid": tid, "name": "thread_name", "args": {"name": name}}
        )
    for at in range(0, 400, 100):
        for tid, name, start, duration, scope in (
            (2, "jit_step(7)", 0, 60, None),
            (3, "fusion.1", 0, 20, "jvp(Net)/attn"),
            (3, "fusion.2", 20, 40, "transpose(jvp(Net))/mlp"),
        ):
            args = {"tf_op": f"jit(step)/{scope}/dot_general:"} if scope else {"run_id": "1"}
            events.append(
                {
                    "ph": "X",
                    "pid": 3,
                    "tid": tid,
                    "name": name,
                    "ts": at + start,
                    "dur": duration,
                    "args": args,
                }
            )
    return events


def chrome(events=None, **style):
    return json.dumps(
        {"displayTimeUnit": "ns", "traceEvents": [*(events or chrome_events()), {}]}, **style
    )


@pytest.mark.parametrize(
    "data",
    [
        chrome().encode(),
        gzip.compress(chrome().encode()),
        codecs.BOM_UTF8 + chrome().encode(),
        chrome(indent=2).replace("\n", "\r\n").encode(),
        b"\n" + chrome(sort_keys=True).encode(),
        chrome().encode("utf-16"),
        json.dumps(chrome_events()).encode(),
    ],
    ids=["plain", "gzip", "bom", "pretty-crlf", "sorted", "utf-16", "bare-array"],
)
@pytest.mark.parametrize("batch_bytes", [100, 10**6])
def test_json_as_people_save_it(data, batch_bytes, monkeypatch):
    monkeypatch.setattr(chrome_json, "_BATCH_BYTES", batch_bytes)
    trace = xtrace.load(data)
    assert column(trace.modules(), "module", "total_us") == EXPECTED
    assert (trace.programs().program.tolist(), trace.step_us, codes(trace)) == (
        ["jit_step(7)"],
        100,
        [],
    )
    assert any("JSON has no HLO" in note for note in trace.notes)


def test_json_nesting_is_tested_on_whole_picoseconds():
    events = chrome_events()[:3]
    for name, start, duration in (("while", 0.1, 0.7), ("body", 0.6, 0.2)):  # 0.1 + 0.7 < 0.6 + 0.2
        events.append({"ph": "X", "pid": 3, "tid": 3, "name": name, "ts": start, "dur": duration})
    assert column(xtrace.load(chrome(events).encode()).ops(), "op", "self_us") == {
        "while": 0.5,
        "body": 0.2,
    }


def test_json_whose_text_looks_like_the_end_of_an_event(monkeypatch):
    monkeypatch.setattr(chrome_json, "_BATCH_BYTES", 10)
    events = chrome_events()
    events[5]["args"]["extra"] = [{"a": 1}, {"b": "}, {"}]
    assert totals(chrome(events).encode()) == EXPECTED


def test_a_field_of_the_wrong_type_costs_one_event():
    events = chrome_events()
    events[4]["ts"] = None
    trace = xtrace.load(chrome(events).encode())
    assert (codes(trace), trace.ops().self_us.sum()) == (["damaged-capture"], 220)


def test_ops_of_a_process_without_a_name_are_not_dropped_in_silence():
    nameless = [{**event, "pid": 4} for event in chrome_events()[1:]]
    trace = xtrace.load(chrome(chrome_events() + nameless).encode())
    assert "process has no name" in finding(trace, "damaged-capture").message


def test_json_at_its_cap_has_dropped_events(monkeypatch):
    monkeypatch.setattr(chrome_json, "EVENT_CAPS", (12,))
    assert "exactly 12 events" in finding(xtrace.load(chrome().encode()), "dropped-events").message


def test_json_that_breaks_off_gives_its_whole_events():
    trace = xtrace.load(chrome().encode()[:-60])
    assert (codes(trace), trace.ops().self_us.sum()) == (["damaged-capture"], 200)


def test_legacy_trace():
    resources = [
        {"key": 2, "value": {"name": b"XLA Modules"}},
        {"key": 3, "value": {"name": b"XLA Ops"}},
    ]
    trace = message_class("LegacyTrace")(
        devices=[{"key": 3, "value": {"name": b"/device:TPU:0", "resources": resources}}]
    )
    for event in chrome_events()[3:]:
        trace.trace_events.add(
            device_id=3,
            resource_id=event["tid"],
            name=event["name"].encode(),
            timestamp_ps=event["ts"] * 10**6,
            duration_ps=event["dur"] * 10**6,
            args=[
                {"key": key.encode(), "value": value.encode()}
                for key, value in event["args"].items()
            ],
        )
    assert totals(trace.SerializeToString()) == EXPECTED


@pytest.fixture
def logdir(tmp_path):
    """With everything that gathers beside a capture."""
    run = tmp_path / "my löğs [1]/plugins/profile/run"
    job().write(run / "HOST.XPLANE.PB")
    for name in ("HOST.trace.json.gz", "perfetto_trace.json.gz", "renamed.bin"):
        (run / name).write_bytes(gzip.compress(chrome().encode()))
    for name in (
        ".DS_Store",
        "._HOST.XPLANE.PB",
        "jit_f(1).hlo_proto.pb",
        "ALL_HOSTS.op_stats_v2.pb",
        "notes.txt",
    ):
        (run / name).write_bytes(b"\x00\x05stray")
    return run.parents[2]


def test_a_messy_read_only_logdir_counts_its_capture_once(logdir):
    for path in [logdir, *logdir.rglob("*")]:
        path.chmod(0o555)
    for source in (logdir, sorted(logdir.rglob("HOST*"))):
        assert totals(source) == EXPECTED
        assert codes(xtrace.load(source)) == []


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_archives_are_read_in_place(logdir, tmp_path, kind):
    archive = shutil.make_archive(str(tmp_path / "out/packed"), kind, logdir)
    shutil.rmtree(logdir)
    assert totals(archive) == totals(tmp_path / "out") == EXPECTED
    with open(archive, "rb") as file:
        assert len(xtrace.load(file.read()).events()) == 8


def test_member_paths_are_only_names(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("../../escaped.xplane.pb", job().to_bytes())
    assert totals(tmp_path / "a.zip") == EXPECTED
    assert not list(tmp_path.parent.parent.glob("escaped*"))


def test_a_cut_off_archive_gives_its_whole_members(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w", format=tarfile.GNU_FORMAT) as archive:
        for core in (0, 1):
            archive.add(
                job([core], f"h{core}", steps=90).write(tmp_path / f"h{core}"), f"h{core}.xplane.pb"
            )
    data = (tmp_path / "a.tar").read_bytes().rstrip(b"\0")
    trace = xtrace.load(data[:-3000])
    assert (trace.cores_found, set(codes(trace))) == (1, {"damaged-capture"})


def test_content_decides_not_the_name(tmp_path):
    (tmp_path / "download").write_bytes(gzip.compress(job().to_bytes()))
    assert (
        totals(tmp_path)
        == totals(tmp_path / "download")
        == totals(f"file://{tmp_path}")
        == EXPECTED
    )


def test_an_empty_protobuf_is_reported_and_its_json_used(tmp_path):
    (tmp_path / "host.xplane.pb").touch()
    (tmp_path / "host.trace.json").write_text(chrome())
    assert "rests on host.trace.json" in finding(xtrace.load(tmp_path), "damaged-capture").message
    assert totals(tmp_path) == EXPECTED


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 0)])
def test_the_whole_planes_of_a_cut_off_file_are_reported(pack):
    trace = xtrace.load(pack(job([0, 1, 2]).to_bytes())[:-200])
    assert trace.cores().core.tolist() == [0, 1]
    assert "inside plane /device:TPU:2" in finding(trace, "damaged-capture").message


def test_a_broken_plane_costs_only_itself():
    space = job([0, 1])
    space.tpu(0).message.lines[1].events[3].offset_ps = 0x0102030405
    data = space.to_bytes().replace(b"\x10\x85\x88\x8c\x90\x10", b"\x07" * 6)
    trace = xtrace.load(data)
    assert (trace.cores().core.tolist(), codes(trace)[0]) == ([1], "damaged-capture")


def test_impossible_times_are_left_out_and_said():
    space = job()
    space.tpu().event("XLA Ops", "backwards", 500, -1)
    assert (
        "/device:TPU:0 has 1 event with impossible times"
        in finding(load(space), "damaged-capture").message
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"hello", "not an XLA profiler capture"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (job([0, 1]).to_bytes().decode(errors="replace").encode(), "text decoder"),
        (b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f" + bytes(60), "Riegeli"),
        (b'{"schemaVersion": 1, "traceEvents": []}', "Kineto"),
        (b'{"traceEvents": [{"ph": "X", "name": "paint"}]}', "not one from XLA"),
        (job().to_bytes()[:300], "cut off"),
    ],
)
def test_an_unusable_file_gives_one_line_and_exit_2(tmp_path, cli, data, cause):
    path = tmp_path / "host.xplane.pb"
    path.write_bytes(data)
    for command in ("summarize", "check"):
        result = cli(command, path)
        (line,) = result.stderr.splitlines()
        assert (result.exit_code, result.stdout) == (2, "")
        assert str(path) in line
        assert cause in line


def test_a_neuron_profile_is_named_and_its_cores_are_checked(tmp_path, cli):
    for name in ("ntrace.pb", "neff_12.neff", "12_instid_0_vnc_0.ntff", "12_instid_0_vnc_1.ntff"):
        (tmp_path / name).write_bytes(b"\x01\x02")
    result = cli("summarize", tmp_path)
    assert (
        result.exit_code,
        "2 NeuronCores" in result.stderr,
        "neuron-profile" in result.stderr,
    ) == (2, True, True)
    assert cli("check", tmp_path, "--expect-cores", 2).exit_code == 2
    result = cli("check", tmp_path, "--expect-cores", 32, "--format", "json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["cores_found"], report["findings"][0]["code"]) == (
        1,
        2,
        "missing-cores",
    )


def test_a_bucket(logdir, monkeypatch):
    s3fs, moto = pytest.importorskip("s3fs"), pytest.importorskip("moto.server")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    for variable in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(variable, "dummy")
    server = moto.ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    try:
        store = s3fs.S3FileSystem(
            endpoint_url=f"http://127.0.0.1:{port}", key="dummy", secret="dummy"
        )
        store.mkdir("bucket")
        for path in filter(lambda path: path.is_file(), logdir.rglob("*")):
            store.pipe(f"bucket/logs/{path.relative_to(logdir).as_posix()}", path.read_bytes())
        assert (
            totals("s3://bucket/logs")
            == totals("s3://bucket/logs/plugins/profile/run/HOST.XPLANE.PB")
            == EXPECTED
        )
        assert len(xtrace.load("s3://bucket/logs/").events()) == 8
        with pytest.raises(xtrace.XtraceError, match="s3://bucket/other: there is no such"):
            xtrace.load("s3://bucket/other")
    finally:
        server.stop()
