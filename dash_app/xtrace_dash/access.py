"""Who may read a dashboard: whoever has its token, in the address or in a cookie.

A port's token comes from a key that only this user can read, so it outlasts a restart, and it
opens no dashboard on another port.
"""

from __future__ import annotations

import hashlib
import hmac
import logging
import os
import re
import secrets
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs
from werkzeug.http import dump_cookie

from xtrace_dash.guard import Wsgi, refuse

_log = logging.getLogger(__name__)
_KEY_BYTES = 32
_TOKEN_LETTERS = 32
_COOKIE_SECONDS = 30 * 24 * 3600
_REFUSAL = (
    "This dashboard needs its token. Open the whole address that xtrace printed, with its token=."
)


class Access:
    def __init__(self, port: int, prefix: str) -> None:
        digest = hmac.new(_user_key(), str(port).encode(), hashlib.sha256).hexdigest()
        self.token = digest[:_TOKEN_LETTERS]
        # A host's ports share their cookies, and tunnels make the port's number no safe name.
        self._cookie_name = f"xtrace-{digest[-8:]}"
        self._prefix = prefix
        self._tokens = [self.token]
        self._tickets: set[str] = set()

    def temporary_token(self) -> str:
        """A token that ends with the server, for an address that is saved in a notebook."""
        self._tokens.append(token := secrets.token_hex(_TOKEN_LETTERS // 2))
        return token

    def ticket(self) -> str:
        """A token for one request by this user, since others can read a browser's command line."""
        self._tickets.add(ticket := secrets.token_hex(_TOKEN_LETTERS // 2))
        return ticket

    def required(self, app: Wsgi) -> Wsgi:
        def serve(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
            given = _value_of("token", environ.get("QUERY_STRING", ""))
            if self._is_token(given) or self._spends_ticket(given, environ):
                cookie = dump_cookie(
                    self._cookie_name,
                    self.token,
                    _COOKIE_SECONDS,
                    path=self._prefix,
                    httponly=True,
                    samesite="Lax",
                )

                def start_with_cookie(status: str, headers: list[Any], *error: Any) -> Any:
                    return start_response(status, [*headers, ("Set-Cookie", cookie)], *error)

                return app(environ, start_with_cookie)
            # A frame in another site's page gets no cookies, but each request names its address.
            of_page = _value_of("token", environ.get("HTTP_REFERER", ""))
            of_cookie = _value_of(self._cookie_name, environ.get("HTTP_COOKIE", ""))
            if self._is_token(of_page) or self._is_token(of_cookie):
                return app(environ, start_response)
            return refuse(start_response, _REFUSAL)

        return serve

    def _is_token(self, given: str) -> bool:
        return any(hmac.compare_digest(given, own) for own in self._tokens)

    def _spends_ticket(self, given: str, environ: dict[str, Any]) -> bool:
        if given not in self._tickets or _is_another_users(int(environ["REMOTE_PORT"])):
            return False
        self._tickets.discard(given)
        return True


def _value_of(name: str, pairs: str) -> str:
    """Werkzeug's parser fails on any cookie that is not UTF-8, even that of another port."""
    found = re.search(rf"(?:^|[?&; ]){name}=([0-9a-f]+)", pairs)
    return found[1] if found else ""


def _is_another_users(client_port: int) -> bool:
    """Linux lists the owner of every socket. Root's can be a relay, as on WSL."""
    owners = set()
    for table in Path("/proc/net").glob("tcp*"):
        rows = map(str.split, table.read_text("ascii").splitlines()[1:])
        owners |= {int(row[7]) for row in rows if row[1].endswith(f":{client_port:04X}")}
    return any(owner not in (0, os.geteuid()) for owner in owners)


def _user_key() -> bytes:
    """A key that others could have read or written is replaced."""
    path = platformdirs.user_state_path("xtrace", appauthor=False) / "dashboard-key"
    with suppress(OSError), path.open("rb") as file:
        key = file.read()
        if len(key) == _KEY_BYTES and _is_private(os.fstat(file.fileno())):
            return key
    key = secrets.token_bytes(_KEY_BYTES)
    try:
        _store(key, path)
    except OSError as error:
        _log.warning(
            "xtrace cannot keep a private key in %s (%s), so after a restart the dashboard needs "
            "its new address. Set XDG_STATE_HOME to a folder of your own.",
            path.parent,
            error.strerror or error,
        )
    return key


def _store(key: bytes, path: Path) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            if not _is_private(os.fstat(descriptor)):
                raise OSError("its file system has no permissions")
            file.write(key)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _is_private(status: os.stat_result) -> bool:
    """On Windows the folder's access list does this."""
    return os.name != "posix" or (status.st_uid == os.geteuid() and not status.st_mode & 0o077)
