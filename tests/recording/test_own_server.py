"""`capture` against the service of `start_server`, on 127.0.0.1 and with a stand-in profiler."""

import http.client
import json
import socket
import tempfile
import threading
from pathlib import Path

import pytest

import xtrace
from builders import codes, finding, job
from xspace_builder import Space
from xtrace.recording import exchange
from xtrace.recording.framework import Process
from xtrace.recording.service import Service

pytest.importorskip("grpc")
import stand_in


class Profiler:
    name = "jax"

    def __init__(self, files):
        self.files, self.options, self.error = files, None, None
        self.started, self.stopped = threading.Event(), threading.Event()

    def with_options(self, options):
        self.options = options
        return self

    def process(self):
        return Process(0, 1, [0], {"jax": "1.0"})

    def start(self, folder):
        if self.error:
            raise self.error
        self.folder = Path(folder)
        self.started.set()

    def stop(self):
        for name, data in self.files.items():
            (self.folder / name).write_bytes(data)
        self.stopped.set()


@pytest.fixture
def serve(monkeypatch, tmp_path_factory):
    """Afterwards, neither side has left a temporary file."""
    temporary, services = tmp_path_factory.mktemp("tmp"), []
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.delenv("XTRACE_TOKEN", raising=False)

    def start(space=None, token="", **others):
        profiler = Profiler({"h.xplane.pb": (space or job()).to_bytes(), **others})
        with monkeypatch.context() as patch:
            patch.setenv("XTRACE_TOKEN", token)
            authorization = exchange.authorization()
        listener = socket.create_server(("127.0.0.1", 0))
        services.append(Service(listener, authorization, profiler.with_options))
        profiler.address = f"127.0.0.1:{listener.getsockname()[1]}"
        return profiler

    yield start
    for service in services:
        service.close()
    assert not list(temporary.iterdir())


def post(profiler, headers=(), **fields):
    order = {"run_id": "", "start_ns": 0, "duration_s": 0.001, "options": {}, **fields}
    connection = http.client.HTTPConnection(profiler.address, timeout=30)
    connection.request("POST", "/capture", json.dumps(order), dict(headers))
    return connection


def status(connection):
    with connection.getresponse() as reply:
        reply.read()
        return reply.status


def test_both_kinds_of_server_make_one_run_and_get_the_options(serve, tmp_path, cli):
    spaces = [job([2 * n, 2 * n + 1], groups="{{0,1,2,3}}") for n in range(2)]
    ours, theirs = (
        serve(spaces[0], **{"notes.txt": b"n"}),
        stand_in.StandIn(stand_in.sends(spaces[1])),
    )
    settings = ["python_tracer_level=1", "gpu_max_activity_api_events=8_000_000"]
    settings += ["tpu_trace_mode=TRACE_COMPUTE", "gpu_enable_nvtx_tracking=true"]
    options = [f"--profiler-option={setting}" for setting in settings]
    result = cli(
        "capture", ours.address, theirs.address, "-o", tmp_path, "--duration=1ms", *options
    )
    theirs.stop()
    assert result.exit_code == 0, result.stderr
    assert xtrace.load(tmp_path).cores().core.tolist() == [0, 1, 2, 3]
    stem = ours.address.replace(":", "_")
    saved = {
        path.name.removeprefix(stem): path.read_bytes() for path in tmp_path.rglob(f"{stem}.*")
    }
    assert json.loads(saved.pop(".xtrace.json"))["versions"] == {"jax": "1.0"}
    assert saved == {".xplane.pb": spaces[0].to_bytes(), ".notes.txt": b"n"}

    assert ours.options == {
        "python_tracer_level": 1,
        "gpu_max_activity_api_events": 8_000_000,
        "tpu_trace_mode": "TRACE_COMPUTE",
        "gpu_enable_nvtx_tracking": True,
    }
    sent = theirs.request.opts
    assert (sent.python_tracer_level, sent.host_tracer_level) == (1, 2)
    assert sent.advanced_configuration["gpu_max_activity_api_events"].int64_value == 8_000_000
    assert sent.advanced_configuration["tpu_trace_mode"].string_value == "TRACE_COMPUTE"
    assert sent.advanced_configuration["gpu_enable_nvtx_tracking"].bool_value


@pytest.mark.parametrize(
    ("setting", "remedy"),
    [
        ("python_tracer_level", "has no value"),
        ("python_tracer_level=on", "a level from 0 to 3"),
        ("python_trace_level=1", "Did you mean python_tracer_level"),
        ("enable_hlo_proto=maybe", "true or false"),
        ("repository_path=logs", "could name a file"),
        ("session_id=../x", "could name a file"),
    ],
)
def test_a_wrong_option_is_refused_by_both_sides(setting, remedy, serve, tmp_path, cli):
    server = serve()
    result = cli("capture", server.address, "-o", tmp_path, "--profiler-option", setting)
    assert (result.exit_code, remedy in result.stderr) == (2, True)
    name, _, value = setting.partition("=")
    assert status(post(server, options={name: value})) == 422
    assert not server.started.is_set()


def test_the_token_is_required(serve, monkeypatch, tmp_path):
    server = serve(token="sésame\n")  # as from a file
    for given, cause in (("", "it wants a token"), ("barley", "it refuses this token")):
        monkeypatch.setenv("XTRACE_TOKEN", given)
        with pytest.raises(xtrace.XtraceError, match=f"{cause}. Set XTRACE_TOKEN"):
            xtrace.capture(server.address, tmp_path, 0.001)
    assert not server.started.is_set()
    monkeypatch.setenv("XTRACE_TOKEN", "sésame")
    assert codes(xtrace.capture(server.address, tmp_path, 0.001)) == []


def test_a_browser_or_a_malformed_request_starts_nothing(serve):
    server = serve()
    assert status(post(server, {"Origin": "http://localhost"})) == 403
    for wrong in ({"duration_s": float("nan")}, {"start_ns": 10**400}, {"duration_s": None}):
        assert status(post(server, **wrong)) == 400
    assert not server.started.is_set()


def test_no_request_chooses_where_the_job_writes(serve, tmp_path):
    server = serve()
    trace = xtrace.capture(server.address, tmp_path / "here", 0.001, server_logdir=tmp_path / "a")
    assert status(post(server, run_id=f"{tmp_path}/b", logdir=f"{tmp_path}/c")) == 200
    assert (len(trace.cores()), [path.name for path in tmp_path.iterdir()]) == (1, ["here"])


def test_no_reply_chooses_where_the_client_writes():
    delivery = exchange.Delivery("jax", [], {}, {"/../../x.xplane.pb": 1})
    with pytest.raises(exchange.MALFORMED):
        exchange.Delivery.from_bytes(delivery.to_bytes())


def test_each_failure_is_named_and_the_rest_is_kept(serve, tmp_path):
    good, idle, taken, failing, asked = serve(), serve(Space("h")), serve(), serve(), serve()
    taken.error, failing.error = RuntimeError("already started"), OSError("no room")
    other_client = post(asked, duration_s=600)
    assert asked.started.wait(30)
    causes = {
        idle.address: "it recorded nothing",
        failing.address: "it answered: no room",
        f"{taken.address}, {asked.address}": "it is busy",
    }
    trace = xtrace.capture([good.address, *causes], tmp_path, 0.001)
    for addresses, cause in causes.items():
        assert f"{addresses}: {cause}" in finding(trace, "missing-cores").message
    other_client.close()
    assert asked.stopped.wait(30)


def test_ctrl_c_ends_the_recording_and_keeps_it(serve, tmp_path):
    server, presses = serve(), [KeyboardInterrupt]

    def press(_):
        if server.started.is_set() and presses:
            raise presses.pop()

    assert len(xtrace.capture(server.address, tmp_path, 600, progress=press).cores()) == 1
