import http.server
import threading
from functools import partial

import pytest


@pytest.fixture
def served(tmp_path):
    """The address of a web server for `tmp_path`, and the files that it has sent."""
    pytest.importorskip("aiohttp")
    sent = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            sent.append(self.path)
            super().do_GET()

        def log_message(self, *_):
            pass

    handler = partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", sent
        server.shutdown()
