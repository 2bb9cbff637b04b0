"""`start_server()`: one line in the job, after which `xtrace capture` can reach this process."""

from __future__ import annotations

import contextlib
import importlib
import os
import socket
import sys
import threading
from typing import Any

from xtrace.manifest import FIRST_PORT
from xtrace.recording.annotator import Annotator
from xtrace.recording.errors import RecordingError
from xtrace.recording.jax_framework import Jax
from xtrace.recording.pytorch import naming
from xtrace.recording.pytorch.runtime import module
from xtrace.recording.recorder import framework_name

# Where launchers put a process's number on its host.
_LOCAL_RANKS = (
    "PJRT_LOCAL_PROCESS_RANK",
    "LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "SLURM_LOCALID",
)
_PORTS_TRIED = 64
_PORT_COUNT = 1 << 16

_lock = threading.Lock()
_running: list[Server] = []  # at most one; torch-xla stops a server that nothing refers to


def start_server(
    port: int = FIRST_PORT, *, model: Any = None, framework: str | None = None
) -> Server:
    """Starts the framework's profiler server on a port that this process has to itself.

    Call it in every process of the job. The server has no authentication, and listens on every
    interface. A second call in a process returns the same server.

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
            _running.append(Server(_serve(name, port, undo)))
        _running[0].undo.enter_context(undo.pop_all())
        return _running[0]


class Server:
    """It runs until `stop()`, or until the process ends."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.undo = contextlib.ExitStack()

    def stop(self) -> None:
        """Closes the port, and removes the layers' names."""
        with _lock:
            self.undo.close()
            if self in _running:
                _running.remove(self)


def _serve(framework: str, first_port: int, undo: contextlib.ExitStack) -> int:
    port = _claim_port(first_port + _local_rank(), undo)
    if framework == Jax.name:
        profiler = importlib.import_module("jax.profiler")
        try:
            profiler.start_server(port)
        except ValueError as error:
            raise RecordingError(
                f"JAX cannot start a profiler server ({error}). Remove the program's own call of "
                "jax.profiler.start_server."
            ) from error
        undo.callback(profiler.stop_server)
    else:
        held = [module("torch_xla.debug.profiler").start_server(port, only_on_master=False)]
        undo.callback(held.clear)
    print(f"xtrace: profiler server on {socket.gethostname()}:{port}", file=sys.stderr, flush=True)
    return port


def _local_rank() -> int:
    stated = (os.environ.get(name, "") for name in _LOCAL_RANKS)
    return next((int(text) for text in stated if text.isdecimal()), 0)


def _claim_port(first: int, undo: contextlib.ExitStack) -> int:
    """gRPC servers share a port without complaint, and a capture would then reach only one.

    So the UDP port of the same number serves as a lock between the processes of a host.
    """
    for port in range(first, min(first + _PORTS_TRIED, _PORT_COUNT)):
        with contextlib.ExitStack() as held, contextlib.suppress(OSError), socket.socket() as probe:
            held.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(("127.0.0.1", port))  # fails if some other server listens there
            undo.enter_context(held.pop_all())
            return port
    raise RecordingError(f"No port from {first} on is free. Give start_server() another.")
