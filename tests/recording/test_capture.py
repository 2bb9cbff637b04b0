"""`capture` against stand-in servers, which can fail in every way."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import xtrace
from builders import codes, finding, job
from xtrace.inputs.manifest import Manifest, Request
from xtrace.recording.servers.addresses import expand

pytest.importorskip("grpc")
import stand_in

ROOT = Path(__file__).parents[2]


@pytest.fixture
def serve():
    servers = []

    def start(answer):
        servers.append(stand_in.StandIn(answer))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def closed_address():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_ranges_and_files_are_spelled_out(tmp_path):
    (tmp_path / "hosts").write_text("# the pod\nw-{08..10}:1\n\n[::1]:7, a:2  # again\n")
    assert expand(["A:1-2,b{0..1}:{5..6}", f"@{tmp_path}/hosts"]) == [
        *("a:1", "a:2", "b0:5", "b0:6", "b1:5", "b1:6"),
        *("w-08:1", "w-09:1", "w-10:1", "[::1]:7"),
    ]


@pytest.mark.parametrize(
    "wrong",
    ["", "a", "a:0", "a:70000", "a:3-2", "a{2..1}:1", "../a:1", "a%s:1", "a{0..999999999}:1", "@/"],
)
def test_a_wrong_address_is_refused(wrong):
    with pytest.raises(xtrace.XtraceError):
        expand(wrong)


def test_all_servers_start_together_and_land_as_one_run(serve, tmp_path, cli):
    spaces = [job([2 * n, 2 * n + 1], groups="{{0,1,2,3}}") for n in range(2)]
    servers = [serve(stand_in.sends(space)) for space in spaces]
    addresses = [server.address for server in servers]
    result = cli("capture", *addresses, "-o", tmp_path, "--duration", "250ms", "--format", "json")
    assert result.exit_code == 0, result.stderr
    assert "Recording for 0.25 s" in result.stderr
    assert json.loads(result.stdout) == json.loads(
        cli("summarize", tmp_path, "--format", "json").stdout
    )
    assert xtrace.load(tmp_path).cores().core.tolist() == [0, 1, 2, 3]
    first, second = (server.request.opts for server in servers)
    assert first == second
    assert (first.duration_ms, first.version, first.enable_hlo_proto) == (250, 1, True)
    (run,) = tmp_path.glob("plugins/profile/*")
    assert len(list(run.iterdir())) == 4
    assert (run / f"127.0.0.1_{servers[1].port}.xplane.pb").read_bytes() == spaces[1].to_bytes()

    (run / f"127.0.0.1_{servers[0].port}.xplane.pb").unlink()
    assert f"{addresses[0]}: its file" in finding(xtrace.load(tmp_path), "missing-cores").message


def test_each_failure_is_named_later_and_the_rest_is_kept(serve, closed_address, tmp_path, cli):
    busy = stand_in.refuses("INTERNAL", "Another profiling session active.")
    causes = {
        closed_address: "nothing listens there",
        serve(busy).address: "it is busy",
        serve(stand_in.hangs).address: "it did not deliver within 2 s",
        serve(stand_in.records_nothing).address: "it recorded nothing",
        serve(stand_in.dies).address: "the connection broke off",
        serve(None).address: "what listens there is no profiler server",
        serve(stand_in.refuses("RESOURCE_EXHAUSTED", "")).address: "its capture is too large",
        serve(stand_in.refuses("INTERNAL", "CUPTI")).address: "it answered INTERNAL: CUPTI",
    }
    good = serve(stand_in.sends(job([0, 1]))).address
    result = cli("capture", *causes, good, "-o", tmp_path, "--duration", "1ms", "--timeout", "2")
    assert result.exit_code == 1
    trace = xtrace.load(tmp_path)
    missing = finding(trace, "missing-cores")
    for address, cause in causes.items():
        assert f"{address}: {cause}" in result.stderr
        assert f"{address}: {cause}" in missing.message
    assert "timeout_s=" in missing.remedy
    assert "Only" not in missing.message  # a dead address proves no core
    assert len(trace.cores()) == 2


def test_without_any_capture_the_error_has_the_remedies(serve, closed_address, tmp_path):
    garbled = serve(lambda *_: b"\xff").address
    with pytest.raises(xtrace.XtraceError, match="start_server") as raised:
        xtrace.capture([closed_address, garbled], tmp_path, 0.01)
    assert f"{garbled}: what listens there is no profiler" in str(raised.value)
    assert not list(tmp_path.glob("plugins/profile/*"))


def test_an_old_server_writes_into_the_run(serve, tmp_path):
    servers = serve(stand_in.writes(job([0]))), serve(stand_in.sends(job([1])))
    trace = xtrace.capture([server.address for server in servers], tmp_path, 0.01)
    assert (len(trace.cores()), codes(trace)) == (2, [])


def test_files_left_on_a_server_complete_the_run_when_copied(serve, tmp_path):
    server = serve(stand_in.writes(job([0])))
    with pytest.raises(xtrace.XtraceError, match=f"{tmp_path}/there/plugins/profile"):
        xtrace.capture(server.address, tmp_path / "here", 0.01, server_logdir=tmp_path / "there")
    assert not server.request.emit_xspace
    shutil.copytree(tmp_path / "there", tmp_path / "here", dirs_exist_ok=True)
    assert codes(xtrace.load(tmp_path / "here")) == []


def test_ctrl_c_stops_the_servers_and_a_second_one_stops_waiting(serve, tmp_path):
    good, stuck = serve(stand_in.sends_when_terminated(job([0]))), serve(stand_in.hangs)

    moments = [("recording", 600, True), ("saving", 2, True)]

    def press(progress):
        if moments[:1] == [(progress.stage, progress.total, progress.done > 0)]:
            del moments[0]
            os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    try:
        trace = xtrace.capture([good.address, stuck.address], tmp_path, 600, progress=press)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(trace.cores()) == 1
    message = finding(trace, "missing-cores").message
    assert f"{stuck.address}: the capture was interrupted" in message


@pytest.mark.parametrize(
    ("asked", "cores", "guess"),
    [
        ({"a:9012": [0, 1]}, 8, "a:9013-9015."),
        ({"a:7002": [4, 5]}, 8, "a:7000-7001, 7003."),
        ({"a:9012": [0, 1], "b:9012": [8, 9]}, 16, "9013-9015 on each of a, b."),
        ({"a:9012": [0, 1]}, 16, "a:9013-9015 and 4 processes on other hosts."),
        ({"a:9012": [0, 1, 2, 3]}, 8, "1 process on other hosts."),
    ],
)
def test_the_ports_that_were_left_out_are_guessed(asked, cores, guess, tmp_path):
    for rank, own in enumerate(asked.values()):
        manifest = Manifest(rank, len(asked), "", "id", request=Request(list(asked), 2))
        (tmp_path / f"{rank}.xtrace.json").write_bytes(manifest.to_bytes())
        (tmp_path / f"{rank}.xplane.pb").write_bytes(job(own).to_bytes())
    remedy = finding(xtrace.load(tmp_path, expect_cores=cores), "missing-cores").remedy
    assert f"Probably left out: {guess}" in remedy


def test_without_grpcio_the_extra_is_named(monkeypatch, closed_address, tmp_path):
    monkeypatch.setitem(sys.modules, "grpc", None)
    for module in ("calls", "xla_server"):
        monkeypatch.delitem(sys.modules, f"xtrace.recording.servers.{module}", raising=False)
    with pytest.raises(xtrace.XtraceError, match="extra `capture`"):
        xtrace.capture(closed_address, tmp_path)


def test_the_descriptor_set_matches_the_proto_file(tmp_path):
    pytest.importorskip("grpc_tools")
    built = tmp_path / "service.binpb"
    options = ["-Iproto/service", f"--descriptor_set_out={built}", "profiler_service.proto"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options], cwd=ROOT, check=True)
    assert built.read_bytes() == (ROOT / "xtrace/recording/servers/service.binpb").read_bytes()
