"""Answers `capture` from inside the job: records for a while, and sends the files."""

from __future__ import annotations

import contextlib
import hmac
import socket
import socketserver
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

from xtrace.recording import exchange
from xtrace.recording.errors import RecordingError
from xtrace.recording.exchange import Delivery, Order
from xtrace.recording.flags import compiler_flags
from xtrace.recording.framework import Framework
from xtrace.recording.logdir import Logdir
from xtrace.recording.options import Options
from xtrace.recording.session import BusyError, Session

_POLL_S = 0.05
_REQUEST_S = 10.0
_MOST_REQUEST_BYTES = 1 << 16
_LAST_DELIVERY_S = 60.0


class Service(socketserver.ThreadingTCPServer):
    """Serves on a socket that listens already, from a thread that does not keep the job alive."""

    daemon_threads = True
    block_on_close = False

    def __init__(
        self, listener: socket.socket, authorization: str, framework: Callable[[Options], Framework]
    ) -> None:
        socketserver.BaseServer.__init__(self, listener.getsockname()[:2], _Handler)
        self.socket = listener
        self.authorization = authorization
        self.framework = framework
        self.profiler = threading.Lock()
        self.stopped_run: str | None = None
        self.is_closing = False
        self._orders = 0
        self._changed = threading.Condition()
        threading.Thread(target=self.serve_forever, name="xtrace-server", daemon=True).start()

    def close(self) -> None:
        """Ends a recording early, and gives it time to be delivered."""
        with self._changed:
            self.is_closing = True
        self.shutdown()
        self.server_close()
        with self._changed:
            self._changed.wait_for(lambda: not self._orders, _LAST_DELIVERY_S)

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        with self._changed:
            if self.is_closing:
                raise ConnectionAbortedError
            self._orders += 1
        try:
            yield
        finally:
            with self._changed:
                self._orders -= 1
                self._changed.notify_all()


class _Handler(BaseHTTPRequestHandler):
    server: Service
    timeout = _REQUEST_S

    def version_string(self) -> str:
        return exchange.SERVER_NAME

    def log_message(self, *_: Any, **__: Any) -> None:
        """The job's log is not ours."""

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError, TimeoutError):  # the client has gone
            super().handle()

    def do_GET(self) -> None:
        self._answer(HTTPStatus.OK, "Use `xtrace capture`.")

    def do_POST(self) -> None:
        stated = self.headers.get("Content-Length", "")
        is_small = stated.isdecimal() and len(stated) < 10 and int(stated) <= _MOST_REQUEST_BYTES
        body = self.rfile.read(int(stated)) if is_small else b""
        given, wanted = self.headers.get("Authorization", ""), self.server.authorization
        if wanted and not hmac.compare_digest(given.encode(), wanted.encode()):
            return self._answer(HTTPStatus.UNAUTHORIZED, f"{exchange.TOKEN_VARIABLE} is needed.")
        if "Origin" in self.headers:  # any web page can make a browser post to loopback
            return self._answer(HTTPStatus.FORBIDDEN, "Browsers are not served.")
        try:
            order = Order.from_bytes(body)
            framework = self.server.framework(order.options)
        except RecordingError as error:
            return self._answer(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))
        except exchange.MALFORMED:
            return self._answer(HTTPStatus.BAD_REQUEST, "The request is not one of xtrace's.")
        if self.path == exchange.CAPTURE:
            return self._capture(order, framework)
        if self.path == exchange.STOP:
            self.server.stopped_run = order.run_id
            return self._answer(HTTPStatus.OK, "")
        return self._answer(HTTPStatus.NOT_FOUND, "There is no such request.")

    def _capture(self, order: Order, framework: Framework) -> None:
        with self.server.working(), contextlib.ExitStack() as cleanup:
            try:
                folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="xtrace-"))
                session = self._record(order, framework, Logdir(folder))
            except BusyError as error:
                return self._answer(HTTPStatus.CONFLICT, str(error))
            except Exception as error:  # It is for the client to report, and must not end the job.
                return self._answer(HTTPStatus.INTERNAL_SERVER_ERROR, str(error))
            self._deliver(session)

    def _record(self, order: Order, framework: Framework, logdir: Logdir) -> Session:
        """Unlike `record()`, it neither launches nor waits: the job's threads own the device."""
        if not self.server.profiler.acquire(blocking=False):
            raise BusyError("Another request is being served.")
        try:
            self._wait(order, order.start_ns / 1e9 - time.time())
            session = Session(framework, logdir, with_peers=False)
            try:
                self._wait(order, order.duration_s)
            finally:
                session.finish()
            return session
        finally:
            self.server.profiler.release()

    def _wait(self, order: Order, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if self.server.is_closing or self.server.stopped_run == order.run_id:
                return
            self.connection.settimeout(min(left, _POLL_S))
            with contextlib.suppress(TimeoutError):
                if not self.connection.recv(1):
                    raise ConnectionAbortedError("the client has gone")

    def _deliver(self, session: Session) -> None:
        folder, process = Path(session.logdir.run_location(session.run.name)), session.process
        files = {ending: folder / (session.stem + ending) for ending in session.endings}
        sizes = {ending: path.stat().st_size for ending, path in files.items()}
        head = Delivery(
            session.framework.name, process.devices, process.versions, sizes, compiler_flags()
        ).to_bytes()
        # The client takes a few replies at a time, so this one may have to wait long.
        self.connection.settimeout(None)
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._begin(HTTPStatus.OK, "application/octet-stream", len(head) + sum(sizes.values()))
        self.wfile.write(head)
        for path in files.values():
            with path.open("rb") as file:
                self.connection.sendfile(file)

    def _answer(self, status: HTTPStatus, text: str) -> None:
        self.connection.settimeout(_REQUEST_S)
        body = text.encode(errors="replace")
        self._begin(status, "text/plain; charset=utf-8", len(body))
        self.wfile.write(body)

    def _begin(self, status: HTTPStatus, kind: str, length: int) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(length))
        self.end_headers()
