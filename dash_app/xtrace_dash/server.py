"""Serves the app with waitress, from a thread of its own."""

from __future__ import annotations

import errno
import logging
import os
import socket
import threading
import time
from collections.abc import Sequence
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

from xtrace.base.errors import XtraceError
from xtrace.base.filters import Filters
from xtrace_dash.library import Library
from xtrace_dash.query import search_of

LOCAL = "127.0.0.1"
FIRST_PORT = 6116
_PORTS_TRIED = 20
_EVERYWHERE = ("0.0.0.0", "::")


def listen(host: str = LOCAL, port: int | None = None) -> socket.socket:
    """A given port is kept to, since a tunnel may point at it. Without one, any free port does."""
    candidates = [*range(FIRST_PORT, FIRST_PORT + _PORTS_TRIED), 0] if port is None else [port]
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in candidates:
        try:
            return socket.create_server((host, candidate), family=family)
        except (OSError, OverflowError, TypeError, UnicodeError) as error:
            number = getattr(error, "errno", None)
            if number != errno.EADDRINUSE:
                cause = os.strerror(number) if number and number > 0 else error
                raise XtraceError(
                    f"Cannot listen on {host}, port {candidate}: {cause}. "
                    "Give an address of this machine, and a port from 1024 to 65535."
                ) from error
    raise XtraceError(
        f"Port {port} is in use. Give another port, or give none and a free one is chosen."
    )


class Dashboard:
    """A running dashboard. `url`, which holds its token, opens it and `close` stops it."""

    def __init__(
        self,
        library: Library,
        listener: socket.socket,
        url_prefix: str = "/",
        allow_hosts: Sequence[str] = (),
        filters: Filters | None = None,
        *,
        is_url_saved: bool = False,
    ) -> None:
        """A `url` that is saved, as a notebook's output is, opens no later dashboard."""
        # Not before now, so that the command can read a capture while Dash is being imported.
        from xtrace_dash import guard
        from xtrace_dash.access import Access
        from xtrace_dash.app import create_app

        host, self.port = listener.getsockname()[:2]
        self.is_local = guard.is_loopback(host)
        prefix = guard.normal_prefix(url_prefix.replace("{port}", str(self.port)))
        self._access = access = Access(self.port, prefix)
        self._page = f"{prefix}?{f'{search_of(filters)}&' if filters else ''}token="
        self.path = self._page + (access.temporary_token() if is_url_saved else access.token)
        if host in _EVERYWHERE:
            host = "localhost"
        self._origin = f"http://{f'[{host}]' if ':' in host else host}:{self.port}"
        self.url = self._origin + self.path
        names = [*allow_hosts] if self.is_local else [*allow_hosts, socket.gethostname()]
        app = access.required(create_app(library, prefix).server)
        app = guard.guarded(app, prefix, names, not self.is_local)
        # A page load queues more requests than there are threads, which is no cause for a warning.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._channels: dict[int, Any] = {}
        self._server = create_server(
            app,
            self._channels,
            sockets=[listener],
            threads=6,
            ident="xtrace",
            max_request_body_size=1 << 20,
        )
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="xtrace dashboard", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        while not self._closing.is_set():
            wasyncore.loop(0.2, True, self._channels, 1)
        self._server.task_dispatcher.shutdown(timeout=1)
        wasyncore.close_all(self._channels)

    def open_in_browser(self) -> None:
        """Open a tab, with an address that works once and only for this user."""
        import webbrowser

        url = self._origin + self._page + self._access.ticket()
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    def wait(self) -> None:
        """Block until the dashboard is closed."""
        # Not `join`: once Ctrl-C interrupts that, Python before 3.13 takes the thread for ended.
        while self._thread.is_alive():
            time.sleep(0.2)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def __enter__(self) -> Dashboard:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<xtrace dashboard {'closed' if self._closing.is_set() else f'at {self.url}'}>"
