"""What stands between the network and the app: the Host check, the URL prefix and compression."""

from __future__ import annotations

import gzip
import ipaddress
import re
from collections.abc import Callable, Iterable
from typing import Any

from flask import Response, request

from xtrace.base.errors import XtraceError

Wsgi = Callable[[dict[str, Any], Callable[..., Any]], Iterable[bytes]]

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d{1,5})?")
_PREFIX = re.compile(r"(/(?!\.+/)[\w.~@:+-]+)*/", re.ASCII)
_REFUSAL = (
    "xtrace does not answer to this host name. Open it as localhost, through an SSH tunnel if it "
    "runs elsewhere, or start it with --allow-host NAME."
)
_LEAST_COMPRESSED_BYTES = 16_384


def normal_prefix(prefix: str) -> str:
    normal = f"/{prefix.strip('/')}/" if prefix.strip("/") else "/"
    if not _PREFIX.fullmatch(normal):
        raise XtraceError(f"{prefix!r} is no URL prefix. Give a plain path such as /xtrace/.")
    return normal


def host_name(header: str) -> str:
    found = _HOST.fullmatch(header.strip().lower())
    return (found[1] or found[2]) if found else ""


def is_loopback(host: str) -> bool:
    address = _address(host)
    return host == "localhost" or (address is not None and address.is_loopback)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def refuse(start_response: Callable[..., Any], reason: str) -> Iterable[bytes]:
    start_response("403 Forbidden", [("Content-Type", "text/plain; charset=utf-8")])
    return [f"{reason}\n".encode()]


def guarded(app: Wsgi, prefix: str, hosts: Iterable[str], any_address: bool) -> Wsgi:
    """A foreign Host header is how another site's page would reach this server, by DNS rebinding.

    The port is not compared, because a tunnel changes it. An address in place of a name cannot be
    rebound, so `any_address` is safe for a server that listens beyond this machine.
    """
    allowed = {host_name(host) or host.lower() for host in hosts}

    def serve(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        host = host_name(environ.get("HTTP_HOST", ""))
        if not (is_loopback(host) or host in allowed or (any_address and _address(host))):
            return refuse(start_response, _REFUSAL)
        # Some proxies strip the prefix and some do not, so both forms are served.
        path = environ.get("PATH_INFO", "")
        if f"{path}/".startswith(prefix):
            environ["PATH_INFO"] = "/" + path[len(prefix) :]
        return app(environ, start_response)

    return serve


def finisher(script_hashes: Iterable[str], serial: str) -> Callable[[Response], Response]:
    """Has the browser refuse any other server, and keeps replies small for a slow tunnel."""
    policy = (
        f"default-src 'self'; script-src 'self' {' '.join(script_hashes)}; "
        "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; font-src 'self' data:; "
        "base-uri 'none'; form-action 'none'; object-src 'none'"
    )

    def finish(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = policy
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Referrer-Policy"] = "same-origin"  # which carries a frame's token
        response.headers["X-Xtrace-Serial"] = serial
        is_whole = response.status_code == 200 and not response.is_streamed
        if is_whole and (response.content_length or 0) >= _LEAST_COMPRESSED_BYTES:
            response.vary.add("Accept-Encoding")
            if request.accept_encodings["gzip"]:
                response.set_data(gzip.compress(response.get_data(), 1))
                response.headers["Content-Encoding"] = "gzip"
        return response

    return finish
