"""Only whoever has the token can read a dashboard."""

# ruff: noqa: F811
import os
import socket
import stat
import threading
import webbrowser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue
from types import SimpleNamespace

import platformdirs
import pytest
from dashboard_kit import get, token_of, training
from test_dashboard_browser import browser, in_url  # noqa: F401

import xtrace
import xtrace_dash
from xtrace_dash import access
from xtrace_dash.app import create_app
from xtrace_dash.library import Library
from xtrace_dash.server import Dashboard, listen

expect = pytest.importorskip("playwright.sync_api").expect
TIME = ".module-heading b"


@pytest.fixture(autouse=True)
def key(tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_state_path", lambda *_, **__: tmp_path / "xtrace")
    return tmp_path / "xtrace/dashboard-key"


def library(**options):
    return Library("run", xtrace.load(training(**options).to_bytes()))


def view(port=0, **options):
    """As the command starts it."""
    return Dashboard(library(**options), listen(port=port))


def cookie_of(dashboard):
    return {"Cookie": get(dashboard, "/").getheader("Set-Cookie").partition(";")[0]}


def test_every_route_needs_the_token():
    rules = create_app(library()).server.url_map.iter_rules()
    paths = [rule.rule for rule in rules] + ["/api/table/ops.csv", "/assets/tree.js"]
    assert "/api/window" in paths and "/_dash-layout" in paths
    with view() as running:
        for path in paths:
            for body in (None, "{}"):
                reply = get(running, path, body=body, token="")
                assert (reply.status, reply.getheader("Set-Cookie")) == (403, None)
                assert b"needs its token" in reply.body


def test_only_the_whole_token_will_do():
    with view() as running:
        token, name = token_of(running), cookie_of(running)["Cookie"].partition("=")[0]
        for wrong in ("", token[:-1], f"{token}0", "0" * len(token), "é"):
            headers = {"Cookie": f"{name}={wrong}", "Referer": f"http://localhost/?token={wrong}"}
            assert get(running, "/", headers, token=wrong).status == 403
        assert get(running, "/api/table/ops.csv", cookie_of(running), token="old").status == 200


def test_the_cookie_is_hidden_from_scripts_and_keeps_to_the_prefix():
    with xtrace_dash.show(training().to_bytes(), port=0, url_prefix="/me/") as running:
        parts = get(running, "/me/").getheader("Set-Cookie").split("; ")
    assert {"HttpOnly", "SameSite=Lax", "Path=/me/"} <= set(parts)


def test_a_token_outlasts_a_restart_but_opens_no_other_port_or_user(key):
    with view() as first, view() as second:
        cookie = cookie_of(first)
        assert get(second, "/", cookie, token=token_of(first)).status == 403
    with view(first.port) as again:
        assert again.url == first.url
        assert get(again, "/", cookie, token="").status == 200
    key.unlink()
    with view(first.port) as other:
        assert get(other, "/", cookie, token=token_of(first)).status == 403


def test_the_token_that_a_notebook_saves_ends_with_its_dashboard():
    with xtrace_dash.show(training().to_bytes(), port=0) as first:
        cookie = cookie_of(first)
    with xtrace_dash.show(training().to_bytes(), port=first.port) as again:
        assert get(again, "/", token=token_of(first)).status == 403
        assert get(again, "/", cookie, token=token_of(first)).status == 200


@pytest.mark.parametrize("spoil", [lambda key: key.chmod(0o644), lambda key: key.write_bytes(b"")])
def test_the_key_is_private_and_a_spoilt_one_is_replaced(key, spoil):
    before = access.Access(1, "/").token
    spoil(key)
    after = access.Access(1, "/").token
    assert before != after == access.Access(1, "/").token
    assert [stat.S_IMODE(path.stat().st_mode) for path in (key, key.parent)] == [0o600, 0o700]
    assert list(key.parent.iterdir()) == [key]


def test_without_a_place_for_the_key_there_is_still_a_token(key, caplog):
    key.parent.write_text("no folder")
    with view() as running:
        assert (get(running, "/").status, get(running, "/", token="").status) == (200, 403)
    assert "Set XDG_STATE_HOME" in caplog.text


def test_the_browser_is_started_with_an_address_that_works_once(monkeypatch):
    opened = Queue()
    monkeypatch.setattr(webbrowser, "open", opened.put)
    with view() as running:
        running.open_in_browser()
        tab = SimpleNamespace(port=running.port, url=opened.get(timeout=30))
        assert token_of(running) not in tab.url
        with monkeypatch.context() as patched:
            patched.setattr(access, "_is_another_users", lambda port: True)
            assert get(tab, "/").status == 403
        assert cookie_of(tab) == cookie_of(running)
        assert get(tab, "/").status == 403


@pytest.mark.skipif(
    not os.path.exists("/proc/net/tcp") or os.geteuid(),
    reason="needs Linux, and root to change user",
)
def test_the_owner_of_a_connection_is_told():
    with socket.create_server(("127.0.0.1", 0)) as server:
        os.seteuid(12345)
        try:
            foreign = socket.socket()
        finally:
            os.seteuid(0)
        with foreign, socket.create_connection(server.getsockname()) as own:
            foreign.connect(server.getsockname())
            ports = [client.getsockname()[1] for client in (foreign, own)]
            assert list(map(access._is_another_users, ports)) == [True, False]


def test_links_reloads_and_two_dashboards_in_one_browser(browser):
    with view() as first, view(mlp=35) as second, browser.new_context() as context:
        page = context.new_page()
        for running in (first, second):
            page.goto(f"{running.url}&node=Net/mlp")
            in_url(page, "run", "run")
            assert "token" not in page.url
        link = page.url
        for running, time in ((first, "20.0 us"), (second, "35.0 us")):
            page.goto(link.replace(f":{second.port}", f":{running.port}"))
            expect(page.locator(TIME)).to_have_text(time)
        context.clear_cookies()
        page.click("[data-phase=forward]")
        expect(page.get_by_role("alert")).to_contain_text("Open the address that xtrace printed")
        expect(page.locator("#page")).to_be_hidden()
        context.new_page().goto(second.url)
        expect(page.locator(TIME)).to_be_visible()


def test_a_frame_in_another_sites_page_works_without_cookies(browser):
    class Notebook(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'<iframe src="{running.url}" width=1200 height=700>'.encode())

        def log_message(self, *_):
            pass

    with (
        xtrace_dash.show(training().to_bytes(), port=0) as running,
        ThreadingHTTPServer(("127.0.0.1", 0), Notebook) as notebook,
        browser.new_context() as context,
    ):
        threading.Thread(target=notebook.serve_forever, daemon=True).start()
        try:
            page = context.new_page()
            page.goto(f"http://localhost:{notebook.server_port}/")
        finally:
            notebook.shutdown()
        frame = page.frames[1]
        frame.get_by_text("Modules", exact=True).first.click()
        frame.click("#tree .name >> text=mlp")
        expect(frame.locator(TIME)).to_have_text("20.0 us")
        with page.expect_download() as download:
            frame.click(".ops .download")
        assert "fusion.2" in download.value.path().read_text()
        frame.click("[data-view=cores]")
        frame.wait_for_selector(".heat-map .hm image")
        with frame.expect_navigation():
            frame.evaluate("location.reload()")
        frame.click("[data-view=timeline]")
        frame.wait_for_selector(".page-timeline[data-settled=true]")
        assert context.cookies() == []
