"""`start_server()`: one line in the job, after which `xtrace capture` can reach this process."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import socket
import threading
from typing import Any

from xtrace.inputs.manifest import FIRST_PORT
from xtrace.recording import exchange
from xtrace.recording.annotator import Annotator
from xtrace.recording.errors import RecordingError, say
from xtrace.recording.jax_framework import Jax
from xtrace.recording.pytorch import naming
from xtrace.recording.recorder import framework_called, framework_name
from xtrace.recording.service import Service

# Where launchers put a process's number on its host.
_LOCAL_RANKS = (
    "PJRT_LOCAL_PROCESS_RANK",
    "LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "SLURM_LOCALID",
)
_PORTS_TRIED = 64
_PORT_COUNT = 1 << 16
_LOOPBACK = "127.0.0.1"

_lock = threading.Lock()
_running: list[Server] = []  # at most one
_inherited: list[contextlib.ExitStack] = []  # from a parent process; kept, so that it never runs


def start_server(
    port: int = FIRST_PORT, *, model: Any = None, framework: str | None = None
) -> Server:
    """Lets `xtrace capture` record this process, through a port that it has to itself.

    Call it in every process of the job. It listens on loopback, or with `XTRACE_TOKEN` in the
    environment on every interface, and then serves only those who send that token. A second call
    in a process returns the same server.

    Args:
        port: That of the host's first process. The others take the ports after it.
        model: As for `record`. Its layers name the ops from now on.
        framework: `"jax"` or `"torch_xla"`. Needed only by a program that runs both.
    """
    if not isinstance(port, int) or not 0 < port < _PORT_COUNT:
        raise RecordingError(f"{port!r} is not a port. Give a number from 1 to 65535.")
    name = framework_name(framework, model)
    with _lock, contextlib.ExitStack() as undo:
        if model is not None:
            undo.enter_context(Annotator(model, name))
        elif name != Jax.name and not naming.cached_programs_have_names():
            undo.enter_context(naming.fresh_names())
        if not _running:
            _running.append(_serve(name, port, undo))
        _running[0].undo.enter_context(undo.pop_all())
        return _running[0]


class Server:
    """It runs until `stop()`, or until the process ends."""

    def __init__(self, listener: socket.socket) -> None:
        self.port: int = listener.getsockname()[1]
        self.undo = contextlib.ExitStack()
        self._listener = listener

    def stop(self) -> None:
        """Closes the port, and removes the layers' names."""
        with _lock:
            self.undo.close()
            if self in _running:
                _running.remove(self)


def _serve(framework: str, first_port: int, undo: contextlib.ExitStack) -> Server:
    framework_called(framework, None)  # fails now if this version cannot be recorded
    authorization = exchange.authorization()
    listener = undo.enter_context(_listen(first_port + _local_rank(), bool(authorization)))
    service = Service(listener, authorization, functools.partial(framework_called, framework))
    undo.callback(service.close)
    server = Server(listener)
    if authorization:
        host, reach = socket.gethostname(), f"for those who have {exchange.TOKEN_VARIABLE}"
    else:
        host, reach = _LOOPBACK, f"for this host only; set {exchange.TOKEN_VARIABLE} for others"
    say(f"profiler server on {host}:{server.port} ({reach})")
    # The profiler must not be running when Python ends. This comes before the framework's cleanup.
    atexit.register(server.stop)
    undo.callback(atexit.unregister, server.stop)
    return server


def _local_rank() -> int:
    stated = (os.environ.get(name, "") for name in _LOCAL_RANKS)
    return next((int(text) for text in stated if text.isdecimal()), 0)


def _listen(first: int, everywhere: bool) -> socket.socket:
    for port in range(first, min(first + _PORTS_TRIED, _PORT_COUNT)):
        with contextlib.suppress(OSError):
            if everywhere and socket.has_dualstack_ipv6():
                return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
            return socket.create_server(("" if everywhere else _LOOPBACK, port))
    raise RecordingError(f"No port from {first} on is free. Give start_server() another.")


def _forget_in_child() -> None:
    """A forked process, such as a data loader's, has no server, and must not keep the port open."""
    global _lock
    _lock = threading.Lock()
    for server in _running:
        server._listener.close()
        _inherited.append(server.undo.pop_all())
    _running.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
