"""The dashboard over HTTP: what it serves, what it refuses, and the command that starts it."""

import gzip
import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from dashboard_kit import get, logdir, page, token_of, training

import xtrace
import xtrace_dash
from xspace_builder import Space
from xtrace_dash import guard, server, timeline_replies
from xtrace_dash.query import VIEWS

WINDOW = {"from": 0, "to": 1000, "columns": 800, "groups": "core-0"}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    new = training(cores=(0, 1), mlp=35, start_ns=2 * 10**18)
    return logdir(tmp_path_factory.mktemp("logs"), old=training(), new=new)


@pytest.fixture(scope="module")
def dashboard(logs):
    with xtrace_dash.show(logs, port=0) as running:
        yield running


@pytest.mark.parametrize("view", VIEWS)
def test_findings_are_on_every_view(dashboard, view):
    assert "error: missing-cores" in page(dashboard, view=view)
    assert "error: missing-cores" in page(dashboard, view=view, module="nothing")


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({"core": "7"}, "Its cores are 0-1"),
        ({"step": "70"}, "Its steps are 0-4"),
        ({"phase": "recompute"}, "Nothing in this run has phase recompute"),
        ({"module": "("}, "no regular expression"),
        ({"core": "x"}, "numbers or ranges"),
        ({"step": "0-99999999999"}, "numbers or ranges"),
        ({"phase": "sideways"}, "is no phase"),
        ({"node": "Net/gone"}, "No op of Net/gone"),
    ],
)
def test_a_view_without_data_says_why(dashboard, state, reason):
    assert reason in page(dashboard, **state)


@pytest.mark.parametrize("view", VIEWS)
def test_a_host_only_capture_has_no_table_of_zeros(view):
    space = Space()
    space.host().step(0, 0, 100)
    with xtrace_dash.show(space.to_bytes(), port=0) as running:
        text = page(running, view=view)
    assert "error: host-only" in text
    assert "tile" not in text and "icicle" not in text


def test_compare_starts_with_the_run_before(dashboard):
    text = page(dashboard, view="compare")
    assert '"children": "2026_01_01_00_00_00"' in text
    assert "+15.0 us" in text
    assert "-15.0 us" in page(dashboard, view="compare", run="2026_01_01_00_00_00")


def test_two_paths_that_are_two_runs_are_compared(tmp_path):
    old = logdir(tmp_path / "old", run=training())
    new = logdir(tmp_path / "new", run=training(mlp=35, start_ns=2 * 10**18))
    for arguments in (([old, new],), (new, old), (xtrace.load(new), xtrace.load(old))):
        with xtrace_dash.show(*arguments, port=0) as running:
            assert "+15.0 us" in page(running, view="compare")
    with xtrace_dash.show(new, port=0) as running:
        assert "no other run to compare with" in page(running, view="compare")


@pytest.mark.parametrize("host", ["localhost:9999", "127.0.0.1", "[::1]:80", "LOCALHOST."])
def test_a_tunnel_may_change_the_port(dashboard, host):
    assert get(dashboard, "/", {"Host": host}).status == 200


@pytest.mark.parametrize("host", ["other.test", "localhost.other.test", "a@localhost", ""])
@pytest.mark.parametrize("path", ["/", "/_dash-layout", "/api/table/ops.csv"])
def test_a_foreign_host_header_is_refused(dashboard, host, path):
    reply = get(dashboard, path, {"Host": host})
    assert reply.status == 403
    assert b"--allow-host" in reply.body


def test_addresses_pass_only_where_the_server_listens_beyond_the_machine():
    def status(host, any_address):
        seen = ["200"]
        app = guard.guarded(lambda *_: [], "/", [], any_address)
        app({"HTTP_HOST": host}, lambda line, _: seen.append(line[:3]))
        return seen[-1]

    assert [status("192.0.2.1:80", False), status("192.0.2.1:80", True)] == ["403", "200"]
    assert status("other.test", True) == "403"


def test_a_prefix_works_whether_or_not_the_proxy_strips_it(logs):
    with xtrace_dash.show(logs, url_prefix="p/{port}", allow_hosts=["hub.test"]) as running:
        prefix = f"/p/{running.port}/"
        for path in (prefix, prefix[:-1], "/"):
            index = get(running, path, {"Host": "hub.test"}).body.decode()
            assert f'src="{prefix}assets/tree.js' in index
    with pytest.raises(xtrace.XtraceError, match="no URL prefix"):
        xtrace_dash.show(logs, url_prefix='/a"b/')


def test_only_the_given_paths_are_served(dashboard, logs, tmp_path):
    other = logdir(tmp_path, run=training())
    for name in ("run", "base"):
        assert "has no run" in page(dashboard, view="compare", **{name: str(other)})
        assert get(dashboard, "/api/table/diff.csv", **{name: str(other)}).status == 400
    for path in (str(next(logs.rglob("*.pb"))), "/assets/../app.py", "/assets/%2e%2e/app.py"):
        assert get(dashboard, path).status == 404


def test_the_environment_turns_on_no_debugging_and_no_other_server(logs, monkeypatch):
    for name in ("DASH_DEBUG", "DASH_UI", "FLASK_DEBUG", "DASH_MCP_ENABLED"):
        monkeypatch.setenv(name, "true")
    monkeypatch.setenv("DASH_ASSETS_EXTERNAL_PATH", "http://other.test/")
    with xtrace_dash.show(logs, port=0) as running:
        reply = get(running, "/")
        assert get(running, "/_mcp").status == 404
    assert b'"ui":false' in reply.body and b"other.test" not in reply.body
    assert reply.getheader("Content-Security-Policy").startswith("default-src 'self';")


def test_csv_follows_the_filters_and_defuses_formulas():
    with xtrace_dash.show(training(name="x").to_bytes(), port=0) as running:
        text = get(running, "/api/table/module_ops.csv", node="Net/attn", phase="backward").body
        assert [line.split(b",")[1] for line in text.splitlines()] == [b"op", b"fusion.3"]
        for name in (*xtrace.TABLES, "source_lines"):
            assert get(running, f"/api/table/{name}.csv").status == 200
        assert get(running, "/api/table/secrets.csv").status == 400
    space = Space()
    space.tpu().op("fusion.1", 0, 5, "jit(f)/=cmd/add:")
    with xtrace_dash.show(space.to_bytes(), port=0) as running:
        assert b"\n'=cmd," in get(running, "/api/table/modules.csv").body


@pytest.mark.parametrize(
    "wrong", [{"from": "nan"}, {"to": "-1"}, {"groups": "core-9"}, {"columns": "x"}, {"core": "x"}]
)
def test_a_wrong_window_is_explained(dashboard, wrong):
    reply = get(dashboard, "/api/window", **WINDOW | wrong)
    assert reply.status == 400
    assert json.loads(reply.body)["error"].endswith(".")


def test_extreme_windows_and_spans(dashboard):
    for window in ({"from": -1e300, "to": 1e300, "columns": 1}, {"to": 1e-6, "columns": 10**9}):
        assert get(dashboard, "/api/window", **WINDOW | window).status == 200
    assert get(dashboard, "/api/span", group="core-0", lane=0, row=10**12).status == 400


def test_a_reply_gives_up_resolution_to_stay_small(samples, monkeypatch):
    window = WINDOW | {"to": 1e9, "groups": ",".join(f"core-{core}" for core in range(8))}
    with xtrace_dash.show(samples / "built-tpu-8core", port=0) as running:
        frame = json.loads(
            json.loads(page(running, view="timeline"))["response"]["page"]["children"]["props"][
                "data-timeline"
            ]
        )
        window["from"], window["to"] = frame["home"]
        whole = gzip.decompress(
            get(running, "/api/window", {"Accept-Encoding": "gzip"}, **window).body
        )
        monkeypatch.setattr(timeline_replies, "MOST_BYTES", len(whole) // 5)
        small = get(running, "/api/window", **window).body
    assert len(small) <= len(whole) // 5
    assert json.loads(small)["groups"].keys() == json.loads(whole)["groups"].keys()


def test_thousands_of_modules_fit_a_reply():
    space = Space()
    for number in range(6000):
        name = f"jit(f)/{'long_name_' * 12}/block_{number // 50}/part_{number}/add:"
        space.tpu().op(f"fusion.{number}", 10 * number, 5, name)
    with xtrace_dash.show(space.to_bytes(), space.to_bytes(), port=0) as running:
        pages = {view: page(running, view=view) for view in VIEWS}
    assert "of 6,121; the CSV has all" in pages["modules"]


def test_tabs_do_not_affect_each_other(logs):
    states = [{"view": "cores", "core": "0"}, {"step": "2"}, {"view": "compare", "module": "mlp"}]

    def pages(mapper):
        with xtrace_dash.show(logs, port=0) as running:
            get(running, "/api/window", **WINDOW)
            return list(mapper(lambda state: page(running, **state), states * 3))

    with ThreadPoolExecutor(6) as pool:
        assert pages(pool.map) == pages(map)


def test_a_capture_that_changed_is_reported(tmp_path):
    with xtrace_dash.show(logdir(tmp_path, run=training()), port=0) as running:
        logdir(tmp_path, run=training(steps=9))
        assert b"has changed" in get(running, "/api/window", **WINDOW).body
        assert "Net/mlp" in page(running)


def test_a_busy_port(cli, logs, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = cli("view", logs, "--port", port, "--no-browser")
        assert result.exit_code == 2
        assert f"Port {port} is in use" in result.stderr
        monkeypatch.setattr(server, "FIRST_PORT", port)
        with xtrace_dash.show(logs) as running:
            assert running.port != port
            assert get(running, "/").status == 200
    server.listen(port=running.port).close()  # closing gave it back


def test_the_command_fails_before_it_serves(cli, logs, tmp_path):
    for arguments in ([tmp_path], [logs, "--compare", tmp_path], [logs, "--module", "("]):
        result = cli("view", *arguments, "--port", 0, "--no-browser")
        assert (result.exit_code, result.stdout) == (2, "")


def test_the_command_serves_until_ctrl_c(logs):
    options = ["--port", "0", "--no-browser", "--core", "0,1", "--phase", "forward"]
    with subprocess.Popen(
        [sys.executable, "-m", "xtrace_cli", "view", logs, *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # CI may ignore it
    ) as process:
        try:
            url = urlsplit(process.stdout.readline().strip())
            assert url.netloc, process.stderr.read()
            served = SimpleNamespace(port=url.port, url=url.geturl())
            assert (url.hostname, url.query) == (
                "127.0.0.1",
                f"core=0-1&phase=forward&token={token_of(served)}",
            )
            assert "Net/mlp" in page(served)
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 0
    assert "missing-cores" in errors and "Traceback" not in errors


def test_closing_after_ctrl_c_waits_for_the_server_to_stop(logs):
    running = xtrace_dash.show(logs, port=0)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            running.wait()
    finally:
        signal.signal(signal.SIGALRM, before)
    running.close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", running.port)).close()


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from xtrace_cli.main import main; "
        "main(['view', '--help'], standalone_mode=False); "
        "sys.exit(bool({'dash', 'pandas', 'plotly'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
